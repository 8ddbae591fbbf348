"""Which nodes would gain or lose which daemons and pools if some files were applied."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from functools import partial

import msgspec
from msgspec.structs import replace

from agent.core.checks.other_pods import OTHER_PODS_CHECK
from agent.core.checks.targeting import Placement, place
from agent.core.evaluation.changes import daemon_changes
from agent.core.evaluation.pool_admission import settled
from agent.core.evaluation.pool_labels import Membership, with_pool, without_pool
from agent.core.evaluation.verdicts import judge_daemons
from agent.core.kinds.catalog import Catalog
from agent.core.membership.choice import choose_pool, enter, stay
from agent.core.model.nodes import NodeView
from agent.core.results.reasons import Answer, Code, Reason, all_of
from agent.core.results.verdicts import DaemonVerdict, Report
from agent.fleet.grouping import fold, judge_group
from agent.fleet.model import FleetNode, fleet_nodes
from agent.fleet.reading import read_fleet
from agent.inputs.manifests import Inventory
from agent.kube.api import Api

_CERTAIN = (Code.OS_MISMATCH, Code.PLATFORM_MISMATCH, Code.NEED_NOT_MET, Code.VIRTUAL_NODE)


class Effect(StrEnum):
    """Worst first."""

    DAEMON_LOST = "DaemonLost"
    DAEMON_BROKEN = "DaemonBroken"
    POOL_DEGRADED = "PoolDegraded"
    POOL_LOST = "PoolLost"
    DAEMON_UNKNOWN = "DaemonUnknown"
    POOL_UNKNOWN = "PoolUnknown"
    DAEMON_GAINED = "DaemonGained"
    DAEMON_REPAIRED = "DaemonRepaired"
    POOL_GAINED = "PoolGained"
    POOL_RECOVERED = "PoolRecovered"

    @property
    def answer(self) -> Answer:
        if self in (Effect.DAEMON_LOST, Effect.DAEMON_BROKEN, Effect.POOL_DEGRADED, Effect.POOL_LOST):
            return Answer.NO
        return Answer.UNKNOWN if self in (Effect.DAEMON_UNKNOWN, Effect.POOL_UNKNOWN) else Answer.YES


class Change(Report, frozen=True):
    effect: Effect
    # A DaemonSet's namespace/name, or a pool's name.
    subject: str
    nodes: tuple[str, ...] = ()
    # Those of the first node.
    reasons: tuple[Reason, ...] = ()


class Diff(Report, frozen=True):
    changes: tuple[Change, ...]
    # What could not be read, so that a change may be missing.
    gaps: tuple[Reason, ...] = ()
    # The checks that were skipped for some daemon.
    unchecked: tuple[str, ...] = ()

    @property
    def answer(self) -> Answer:
        return all_of((*(each.effect.answer for each in self.changes), *(Answer.UNKNOWN for _ in self.gaps)))


async def diff_with_cluster(
    api: Api,
    files: Inventory,
    transient_taints: tuple[str, ...],
    *,
    dry_run: bool = False,
    reads_secrets: bool = False,
) -> Diff:
    asked = {daemon.ref for daemon in files.daemons} if dry_run else False
    read = partial(
        read_fleet, api, transient_taints=transient_taints, dry_run=asked, reads_secrets=reads_secrets
    )
    now = await read(files.built_in)
    then = await read(files, node_names=(), known=now.readings)
    reports = replace(now.reports, items=[*now.reports.items, *then.reports.items])
    return diff(fleet_nodes(now.nodes, now.catalog, reports), now.catalog, then.catalog)


def diff(nodes: Sequence[FleetNode], before: Catalog, after: Catalog) -> Diff:
    compare = partial(_compare, before=before, after=after)
    found: dict[tuple[Effect, str], tuple[list[str], tuple[Reason, ...]]] = {}
    for alike in fold(nodes, before, after):
        for part, changed in judge_group(alike, compare):
            for change in changed:
                names, _ = found.setdefault((change.effect, change.subject), ([], change.reasons))
                names += [node.name for node in part]
    changes = (
        Change(effect, subject, (names[0], *sorted(names[1:])), reasons)
        for (effect, subject), (names, reasons) in found.items()
    )
    ordered = sorted(changes, key=lambda each: (list(Effect).index(each.effect), each.subject))
    reviews = (each for daemon in after.daemons for each in msgspec.structs.astuple(daemon.reviews))
    unchecked = sorted({OTHER_PODS_CHECK.name, *(name for each in reviews for name in each.unchecked)})
    return Diff(tuple(ordered), tuple(dict.fromkeys((*before.gaps, *after.gaps))), tuple(unchecked))


def _compare(node: FleetNode, before: Catalog, after: Catalog) -> list[Change]:
    membership, pool_changes = _compare_pools(node, before, after)
    # An offline node still has its daemons, so temporary taints are left out.
    now = settled(node.view, before)
    then = settled(with_pool(without_pool(node.view, node.membership), membership), after)
    old = {verdict.ref: verdict for verdict in judge_daemons(now, before.daemons)}
    new = judge_daemons(then, after.daemons)
    stopped = daemon_changes(after.daemons, now, then).stops
    changes = []
    for daemon, verdict in zip(after.daemons, new, strict=True):
        # A pool's new NoSchedule taint leaves pods running. A new template rolls them away.
        spared = (
            verdict.targeted is False and daemon.ref not in stopped and place(daemon, now) is Placement.STARTS
        )
        if not spared and (effect := _effect(old.get(verdict.ref), verdict)):
            changes.append(Change(effect, verdict.ref, reasons=verdict.reasons))
    return [*changes, *pool_changes]


def _effect(old: DaemonVerdict | None, new: DaemonVerdict) -> Effect | None:
    was = None if old is None or old.targeted is False else old.outcome
    if new.targeted is False:
        # Keeping a daemon off a node where it could not run is the cure, not a loss.
        return None if was is None else Effect.DAEMON_REPAIRED if _never_ran(old) else Effect.DAEMON_LOST
    if new.outcome is was:
        return None
    if new.outcome is Answer.YES:
        return Effect.DAEMON_GAINED if was is None else Effect.DAEMON_REPAIRED
    return Effect.DAEMON_BROKEN if new.outcome is Answer.NO else Effect.DAEMON_UNKNOWN


def _never_ran(old: DaemonVerdict | None) -> bool:
    """No pods are read here, so only what no Ready pod could overrule counts."""
    return old is not None and any(each.code in _CERTAIN for each in old.reasons) and old.outcome is Answer.NO


def _compare_pools(
    node: FleetNode, before: Catalog, after: Catalog
) -> tuple[Membership | None, list[Change]]:
    """The membership that the node's agent would settle on, and what that changes."""
    view, member = node.view, node.membership
    if member is None:
        old, new = (choose_pool(view, catalog, node.request, {}).membership for catalog in (before, after))
        # A node that could have joined before, and has not, has no agent.
        return None if old else new, list(_outsider_changes(view, old, new, after))
    was, choice = stay(view, member, before, {}).finding.answer, stay(view, member, after, {})
    answer = choice.finding.answer
    effects = {Answer.YES: Effect.POOL_RECOVERED, Answer.NO: Effect.POOL_DEGRADED}
    change = Change(effects.get(answer, Effect.POOL_UNKNOWN), member.name, reasons=choice.finding.reasons)
    return choice.membership, [] if answer is was else [change]


def _outsider_changes(
    view: NodeView, old: Membership | None, new: Membership | None, after: Catalog
) -> Iterator[Change]:
    if new and not (old and old.name == new.name):
        yield Change(Effect.POOL_GAINED, new.name)
    if old and (finding := enter(old.name, view, None, after, {}).finding).answer is not Answer.YES:
        effect = Effect.POOL_LOST if finding.answer is Answer.NO else Effect.POOL_UNKNOWN
        yield Change(effect, old.name, reasons=finding.reasons)
