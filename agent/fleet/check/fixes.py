"""Changes of DaemonSets that would end what `check` found. Each is tried on every node first."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from agent.core import keys
from agent.core.checks.targeting import untolerated_taints
from agent.core.evaluation.changes import has_pod, loses_pod
from agent.core.evaluation.deciding import ways_to_keep_off
from agent.core.evaluation.forecast import Landing, matching
from agent.core.evaluation.pool_admission import match_terms, settled
from agent.core.evaluation.pool_labels import membership_in, with_pool
from agent.core.evaluation.possible_machines import PossibleMachine, possible_machines
from agent.core.evaluation.stages import can_be_created
from agent.core.evaluation.verdicts import judge_daemons, targeted_at
from agent.core.membership.fleet_node import FleetNode
from agent.core.membership.next_node import StartupTaints, as_new, can_have_agent, gate_suppliers
from agent.core.model.daemons import Daemon
from agent.core.model.machine import Machine
from agent.core.model.pool_names import PoolRef
from agent.core.model.selectors import Requirement, Term, selects
from agent.core.model.taints import waits_for_gate
from agent.core.model.wire import Taint, Toleration
from agent.core.objects.catalog import Catalog
from agent.core.objects.pool import Pool
from agent.core.results.reasons import Answer, Code, Reason, name_some
from agent.core.results.verdicts import DaemonVerdict, PodState
from agent.fleet.alike.groups import fold, judge_group
from agent.fleet.check.question import Question

_ON_THE_HOST = frozenset(
    {
        *(Code.HOST_PATH_MISSING, Code.HOST_PATH_WRONG_TYPE, Code.HOST_PORT_IN_USE, Code.KERNEL_MISMATCH),
        *(Code.KERNEL_CONFIG_MISSING, Code.MODULE_MISSING, Code.MODULE_NOT_LOADED, Code.BTF_MISSING),
        *(Code.CGROUP_MISMATCH, Code.SYSCTL_MISMATCH, Code.PROGRAM_MISSING, Code.RUNTIME_HANDLER_MISSING),
        *(Code.APP_ARMOR_MISSING, Code.NODE_FEATURE_MISSING),
    }
)


class Fix(msgspec.Struct):
    daemon: Daemon
    tolerations: list[Toleration] = []
    # For each of its required node affinity terms.
    requirements: list[Requirement] = []
    # What the patch does, and what it cannot do.
    remarks: list[str] = []

    @property
    def is_patch(self) -> bool:
        return bool(self.tolerations or self.requirements)


class _Place(msgspec.Struct, frozen=True):
    """Alike nodes, or a machine that is still to come."""

    names: Sequence[str]
    view: Machine
    verdicts: dict[str, DaemonVerdict]
    exists: bool


def fixes_for(question: Question, others: Iterable[Machine]) -> list[Fix]:
    """The `others` are not asked about, but must keep their pods too."""
    catalog, asked = question.catalog, question.every_node
    fixes = {each.ref: Fix(each) for each in catalog.daemons if not each.problem}
    for daemon, pool, taint in dict.fromkeys(_lacking(asked, catalog, question.starts, question.only)):
        _tolerate(fixes[daemon], pool, taint)
    catalog = replace(catalog, daemons=tuple(_patched(each) for each in fixes.values()))
    places = [*_places(asked, catalog), *_possible(question)]
    everywhere = [*places, *_places([FleetNode(each) for each in others], catalog)]
    for fix in fixes.values():
        _keep_off(fix, places, everywhere, catalog)
        if fix.is_patch and (cost := _cost(fix, everywhere)):
            fix.tolerations, fix.requirements = [], []
            fix.remarks.append(f"It gets no patch, since {cost}")
    return [each for each in fixes.values() if each.remarks]


def _patched(fix: Fix) -> Daemon:
    daemon, added = fix.daemon, fix.requirements
    terms = (Term(),) if daemon.terms is None else daemon.terms
    narrowed = (
        tuple(replace(each, labels=(*each.labels, *added)) for each in terms) if added else daemon.terms
    )
    return replace(daemon, terms=narrowed, tolerations=(*fix.tolerations, *daemon.tolerations))


def _lacking(
    nodes: Sequence[FleetNode], catalog: Catalog, starts: StartupTaints, only: PoolRef | None
) -> Iterator[tuple[str, str, Taint]]:
    """Each required daemon, its pool, and a taint that keeps it off a node which that pool is meant for."""
    kinds, possible = [alike[0] for alike in fold(nodes, catalog)], list(possible_machines(catalog))
    for pool in (each for each in catalog.pools if not each.problem and only in (None, PoolRef(each.name))):
        for view in _future_members(pool, kinds, possible, catalog, starts.get(pool.name, ())):
            untainted = replace(view, taints=())
            needed = [targeted_at(untainted, each.among(catalog.daemons)) for each in pool.required]
            for selected in (*needed, *(daemons for _, daemons in gate_suppliers(pool, untainted, catalog))):
                if selected and all(untolerated_taints(each, view) for each in selected):
                    yield from (
                        (selected[0].ref, pool.name, replace(each, time_added=None))
                        for each in untolerated_taints(selected[0], view)
                    )


def _future_members(
    pool: Pool,
    kinds: Sequence[FleetNode],
    possible: Sequence[PossibleMachine],
    catalog: Catalog,
    startup: Sequence[Taint],
) -> Iterator[Machine]:
    def is_meant(node: FleetNode) -> bool:
        if node.membership:
            return node.membership.name == pool.name
        return match_terms(pool, node.view).answer is Answer.YES and not node.next_choice(catalog).membership

    views = [
        (as_new(node.view, node.membership, catalog), node.view.taints)
        for node in kinds
        if can_have_agent(node.view) and is_meant(node)
    ]
    views += [
        (settled(each.machine, catalog), each.machine.taints)
        for each in possible
        if matching(each.pool, pool.terms) is Landing.MUST and each.pool.startup_taints
    ]
    for view, taints in views:
        member = with_pool(view, membership_in(pool, view)[0])
        yield replace(member, taints=(*member.taints, *startup, *filter(waits_for_gate, taints)))


def _tolerate(fix: Fix, pool: str, taint: Taint) -> None:
    toleration = Toleration(
        key=taint.key, operator="Equal" if taint.value else "Exists", value=taint.value, effect=taint.effect
    )
    if toleration not in fix.tolerations:
        fix.tolerations.append(toleration)
        fix.remarks.append(f"It tolerates {taint}, so that pool {pool}, which needs it, can take new nodes")


def _places(nodes: Sequence[FleetNode], catalog: Catalog) -> list[_Place]:
    def judge(node: FleetNode) -> dict[str, DaemonVerdict]:
        return {each.ref: each for each in judge_daemons(settled(node.view, catalog), catalog.daemons)}

    return [
        _Place([each.name for each in part], settled(part[0].view, catalog), verdicts, not part[0].is_new)
        for alike in fold(nodes, catalog, exact=True)
        for part, verdicts in judge_group(alike, judge)
    ]


def _possible(question: Question) -> Iterator[_Place]:
    for each in question.possible:
        yield _Place([each.node.name], each.node.view, {one.ref: one for one in each.daemons}, False)


def _runs_at(place_: _Place, daemon: Daemon) -> bool:
    """A pod of an earlier template counts too, since the patch would remove it."""
    verdict, pods = place_.verdicts.get(daemon.ref), place_.view.pods
    own = pods.own.get(daemon.uid) if pods else None
    is_ready = own is not None and own.state is PodState.READY
    return is_ready or bool(verdict and has_pod(daemon, place_.view) and verdict.runnable is not Answer.NO)


def _keep_off(fix: Fix, places: Sequence[_Place], everywhere: Sequence[_Place], catalog: Catalog) -> None:
    daemon = _patched(fix)
    healthy = [each.view for each in everywhere if _runs_at(each, daemon)]
    unfixed: dict[tuple[str, Code], tuple[Reason, list[str]]] = {}
    kept_off: dict[Code, tuple[Reason, list[str]]] = {}
    for where in places:
        verdict = where.verdicts.get(daemon.ref)
        if not (verdict and verdict.answer is Answer.NO):
            continue
        ways, reason = ways_to_keep_off(daemon, where.view, verdict), verdict.reasons[0]
        is_covered = not selects(tuple(fix.requirements), where.view.labels)
        safe = next((way for way in ways if all(_spares(way, each) for each in healthy)), None)
        if safe and not is_covered:
            fix.requirements = _merged(fix.requirements, safe)
        if is_covered or safe:
            kept_off.setdefault(reason.code, (reason, []))[1].extend(where.names)
            continue
        if ways:
            why = "No label tells them from the nodes where it runs"
        else:
            why = (
                "Only a change on the host fixes that"
                if reason.code in _ON_THE_HOST
                else "No affinity fixes that"
            )
        unfixed.setdefault((why, reason.code), (reason, []))[1].extend(where.names)
    for reason, names in kept_off.values():
        fix.remarks.append(f"It stays off {_some(names)}. {reason.code}: {reason.message}")
    pools = [pool.name for pool in catalog.pools if any(each.picks(daemon) for each in pool.required)]
    if kept_off and pools:
        fix.remarks.append(f"Pool {name_some(pools)} requires it, so such nodes need a Pool that does not")
    for (why, _), (reason, names) in unfixed.items():
        fix.remarks.append(f"It still fails on {_some(names)}. {why}. {reason.code}: {reason.message}")


def _spares(requirement: Requirement, node: Machine) -> bool:
    """Also once an agent has given the node the label for its architecture."""
    return requirement.holds(node.arch if requirement.key == keys.ARCH else node.labels.get(requirement.key))


def _merged(requirements: list[Requirement], new: Requirement) -> list[Requirement]:
    same = [
        each
        for each in requirements
        if (each.key, each.operator) == (new.key, "NotIn") == (each.key, new.operator)
    ]
    values = tuple(sorted({*new.values, *(value for each in same for value in each.values)}))
    return [*(each for each in requirements if each not in same), replace(new, values=values)]


def _cost(fix: Fix, places: Sequence[_Place]) -> str:
    """Any patch starts a rollout, which replaces every pod."""
    daemon, patched = fix.daemon, _patched(fix)
    for where in (each for each in places if each.exists and daemon.rolls_out and _runs_at(each, daemon)):
        if has_pod(daemon, where.view) and loses_pod(patched, where.view, is_rolling=True):
            return f"the rollout would end its pod on {name_some(where.names)}, and a taint bars the next"
        if not (where.view.pods and daemon.uid in where.view.pods.own):
            continue
        created = can_be_created(daemon, replace(where.view, pods=None))
        # The pod that goes leaves its share of a quota to the next.
        refusal = next((each for each in created.reasons if each.code is not Code.QUOTA_EXCEEDED), None)
        if refusal and created.answer is Answer.NO:
            return f"the rollout would replace its pods, and no new one can be created: {refusal.message}"
    return ""


def _some(names: Sequence[str]) -> str:
    return name_some(sorted(names))
