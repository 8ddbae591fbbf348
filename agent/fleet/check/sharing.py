"""Gives the answers of `judge_alone`, but shares the work between nodes that are not alike.

Nodes differ mostly in which daemons they get. Whether a daemon runs where it is targeted depends on far
less: on the *machine*, which is what the later checks read, and on the daemon's own pod. So each daemon is
judged once for each machine. A message may therefore describe another node of that machine.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from operator import attrgetter
from typing import TypeVar

from msgspec.structs import replace

from agent.core.checks.all import CHECKS
from agent.core.checks.check import Check, Reads
from agent.core.checks.targeting import taints_of
from agent.core.evaluation.grouping import (
    Conditions,
    Signer,
    reads_of_pool,
    reads_of_targeting,
    reads_past_targeting,
)
from agent.core.evaluation.pool_admission import settled
from agent.core.evaluation.pool_labels import membership_in, with_pool, without_pool
from agent.core.evaluation.stages import fit_alone
from agent.core.evaluation.verdicts import judge_daemon, judge_pool
from agent.core.kinds.catalog import Catalog
from agent.core.kinds.pool import Pool
from agent.core.model.daemons import Daemon
from agent.core.model.node_pods import OwnPod
from agent.core.model.nodes import NodeView
from agent.core.results.reasons import Answer, Finding, combine
from agent.core.results.verdicts import DaemonVerdict, Overhead, PoolVerdict
from agent.fleet.check.judgement import Judgement, is_starting, judge_alone
from agent.fleet.grouping import membership_key
from agent.fleet.indexes import Targets
from agent.fleet.model import FleetNode

R = TypeVar("R")
_JOINT_CHECKS = [check for check in CHECKS if check.judge_together]


class _Machine:
    def __init__(self) -> None:
        self.conditions = Conditions()
        self.pools: dict[Hashable, PoolVerdict] = {}
        # For each state of a daemon's own pod, and then by the daemon's position.
        self.daemons: dict[OwnPod | None, _Verdicts] = defaultdict(_Verdicts)
        # Every daemon that was targeted so far, and the checks by which those are in each other's way.
        self.met: set[int] = set()
        self.contested: list[Check[object]] = []
        self.beside_rivals: dict[Hashable, DaemonVerdict] = {}

    def share(
        self, known: dict[Hashable, R], key: Hashable, node: NodeView, judge: Callable[[NodeView], R]
    ) -> R:
        if key in known:
            return known[key]
        looks = self.conditions.looks_at_neighbours
        result = judge(self.conditions.recording(node))
        if looks == self.conditions.looks_at_neighbours:
            known[key] = result
        return result


class _Verdicts:
    """Of daemons that are each alone on a machine, by position. Sets make a node's summary cheap."""

    def __init__(self) -> None:
        self.known: dict[Hashable, tuple[DaemonVerdict, Finding]] = {}
        self.troubled: set[int] = set()
        self.starting: set[int] = set()
        self.skipping: dict[str, set[int]] = defaultdict(set)

    def note(self, position: int, verdict: DaemonVerdict) -> None:
        if verdict.outcome is not Answer.YES:
            self.troubled.add(position)
        if is_starting(verdict):
            self.starting.add(position)
        for name in verdict.unchecked:
            self.skipping[name].add(position)


class SharedJudge:
    def __init__(self, catalog: Catalog) -> None:
        daemons = catalog.daemons
        self._catalog, self._targets = catalog, Targets(daemons)
        always = Reads(traits=(taints_of, attrgetter("os")))
        self._signer = Signer((*reads_past_targeting(daemons), always), exact=False)
        self._machines: dict[Hashable, list[_Machine]] = defaultdict(list)
        self._pools: dict[str, tuple[Signer, list[str]]] = {}
        self._refs, self._uids = [each.ref for each in daemons], [each.uid for each in daemons]
        self._loads = [[each.requests.get(name, 0) for each in daemons] for name in ("cpu", "memory")]
        self._unreadable = [position for position, each in enumerate(daemons) if each.problem]

    def judge(self, node: FleetNode, pools: Sequence[Pool]) -> Judgement:
        view = node.view
        if view.pods and view.pods.occupants:
            return judge_alone(node, self._catalog, pools)
        machine, positions = self._machine_of(view), self._targets.positions_at(view)
        by_pod = self._by_own_pod(view, positions)
        # These verdicts hold for this node only.
        own = self._judge_each_alone(machine, view, by_pod)
        joint = self._judge_together(machine, view, positions, by_pod, own)
        special = {position: verdict for position, (verdict, _) in own.items()} | joint
        special |= self._judge_untargeted(view, positions)
        verdicts = tuple([self._judge_pool(machine, pool, node) for pool in pools])

        troubles = {position: each for position, each in special.items() if each.outcome is not Answer.YES}
        unchecked = {name for each in (*special.values(), *verdicts) for name in each.unchecked}  # type: ignore[attr-defined]
        starting = sum(map(is_starting, special.values()))
        for pod, group in by_pod.items():
            shared, plain = machine.daemons[pod], group - special.keys() if special else group
            troubles |= {position: shared.known[position][0] for position in shared.troubled & plain}
            unchecked.update(name for name, some in shared.skipping.items() if not some.isdisjoint(plain))
            starting += len(shared.starting & plain)
        # Whoever records what this node's result rests on must learn of the machine's comparisons too.
        machine.conditions.hold_for(view)
        return Judgement(
            tuple(map(self._refs.__getitem__, positions)),
            tuple([troubles[position] for position in sorted(troubles)]),
            verdicts,
            self._overhead(positions),
            unchecked,
            starting,
        )

    def _overhead(self, positions: list[int]) -> Overhead:
        cpu, memory = (sum(map(each.__getitem__, positions)) for each in self._loads)
        return Overhead(cpu, memory, len(positions))

    def _machine_of(self, node: NodeView) -> _Machine:
        pods = node.pods
        circumstances = pods and (pods.occupants, pods.searched, pods.is_offline, pods.gap)
        machines = self._machines[self._signer.sign(replace(node, pods=None)), circumstances]
        for machine in machines:
            if machine.conditions.hold_for(node):
                return machine
        machines.append(_Machine())
        return machines[-1]

    def _by_own_pod(self, node: NodeView, positions: list[int]) -> dict[OwnPod | None, set[int]]:
        if not (node.pods and node.pods.own):
            return {None: set(positions)}
        pods = list(map(node.pods.own.get, map(self._uids.__getitem__, positions)))
        if pods and pods.count(pods[0]) == len(pods):
            return {_nameless(pods[0]): set(positions)}
        found = defaultdict(set)
        for position, pod in zip(positions, pods, strict=True):
            found[_nameless(pod)].add(position)
        return found

    def _judge_each_alone(
        self, machine: _Machine, node: NodeView, by_pod: dict[OwnPod | None, set[int]]
    ) -> dict[int, tuple[DaemonVerdict, Finding]]:
        """Teaches the machine what it does not know yet. Returns what cannot be shared."""
        unshared = {}
        for pod, positions in by_pod.items():
            shared = machine.daemons[pod]
            for position in positions.difference(shared.known):
                judge = partial(_alone, self._catalog.daemons[position])
                result = machine.share(shared.known, position, node, judge)
                if position in shared.known:
                    shared.note(position, result[0])
                else:
                    unshared[position] = result
        return unshared

    def _judge_together(
        self,
        machine: _Machine,
        node: NodeView,
        positions: list[int],
        by_pod: dict[OwnPod | None, set[int]],
        unshared: dict[int, tuple[DaemonVerdict, Finding]],
    ) -> dict[int, DaemonVerdict]:
        """The verdicts that rivals change. Checks that find nothing among all daemons at once are skipped."""
        daemons = self._catalog.daemons
        if not machine.met.issuperset(positions):
            machine.met.update(positions)
            podless = node.pods and replace(node.pods, own={}, searched=None)
            worst = machine.conditions.recording(replace(node, pods=podless))
            everyone = {position: daemons[position] for position in machine.met}
            machine.contested = [each for each in _JOINT_CHECKS if any(_run(each, everyone, worst))]
        if not machine.contested or (node.pods and node.pods.gap):
            return {}
        pod_of = {position: pod for pod, group in by_pod.items() for position in group}
        alone = {each: unshared.get(each) or machine.daemons[pod_of[each]].known[each] for each in positions}
        rivals = {
            position: daemons[position]
            for position, (verdict, fit) in alone.items()
            if Answer.NO not in (fit.answer, verdict.creatable)
        }
        findings = defaultdict(list)
        for check in machine.contested:
            for position, finding in _run(check, rivals, node):
                findings[position].append(finding)
        verdicts = {}
        for position, found in findings.items():
            fit = combine((alone[position][1], *found))
            key = position, pod_of[position], fit.answer, tuple([each.code for each in fit.reasons])
            known = {} if position in unshared else machine.beside_rivals
            verdicts[position] = machine.share(
                known, key, node, partial(judge_daemon, daemons[position], fit=fit)
            )
        return verdicts

    def _judge_untargeted(self, node: NodeView, positions: list[int]) -> dict[int, DaemonVerdict]:
        """Those that could not be read, and those that still have a pod on the node."""
        kept = (
            node.pods.own.keys() - map(self._uids.__getitem__, positions)
            if node.pods and node.pods.own
            else ()
        )
        others = [position for position, uid in enumerate(self._uids) if uid in kept] if kept else []
        return {
            each: judge_daemon(self._catalog.daemons[each], node, None)
            for each in (*self._unreadable, *others)
        }

    def _judge_pool(self, machine: _Machine, pool: Pool, node: FleetNode) -> PoolVerdict:
        view, current, catalog = node.view, node.membership, self._catalog
        judge = partial(judge_pool, pool, current=current, catalog=catalog, brief=True)
        if pool.yurt_pool:
            return judge(view)
        signer, uids = self._pools.get(pool.name) or self._prepare(pool)
        pods = tuple([_nameless(view.pods.own.get(uid)) for uid in uids]) if view.pods else None
        key = pool.name, membership_key(current), signer.sign(replace(view, pods=None)), pods
        verdict = machine.share(machine.pools, key, view, judge)
        if verdict.admitted is not Answer.YES or (current and current.name == pool.name):
            return verdict
        bare = without_pool(view, current)
        future = settled(with_pool(bare, membership_in(pool, bare)[0]), catalog)
        return replace(verdict, overhead=self._overhead(self._targets.positions_at(future)))

    def _prepare(self, pool: Pool) -> tuple[Signer, list[str]]:
        required = [
            daemon for each in pool.required for daemon in self._catalog.daemons if each.picks(daemon)
        ]
        signer = Signer((*reads_of_pool(pool), *map(reads_of_targeting, required)), exact=False)
        self._pools[pool.name] = signer, [each.uid for each in required]
        return self._pools[pool.name]


def _alone(daemon: Daemon, node: NodeView) -> tuple[DaemonVerdict, Finding]:
    fit = fit_alone(daemon, node)
    return judge_daemon(daemon, node, fit), fit


def _run(check: Check[object], rivals: dict[int, Daemon], node: NodeView) -> Iterable[tuple[int, Finding]]:
    return check.judge_together(rivals, node) if check.judge_together else ()


def _nameless(pod: OwnPod | None) -> OwnPod | None:
    return replace(pod, name=None) if pod and pod.name else pod
