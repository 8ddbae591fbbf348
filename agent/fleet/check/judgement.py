"""What a summary keeps of one node's verdict."""

from collections.abc import Iterable

import msgspec

from agent.core import wording
from agent.core.evaluation.verdicts import compose_verdict
from agent.core.kinds.catalog import Catalog
from agent.core.kinds.pool import Pool
from agent.core.results.reasons import Answer
from agent.core.results.verdicts import DaemonVerdict, Overhead, PodState, PoolVerdict
from agent.fleet.model import FleetNode


class Judgement(msgspec.Struct, frozen=True):
    # By namespace/name.
    targeted: tuple[str, ...]
    troubles: tuple[DaemonVerdict, ...]
    pools: tuple[PoolVerdict, ...]
    overhead: Overhead
    unchecked: set[str]
    starting: int


def judge_alone(node: FleetNode, catalog: Catalog, pools: Iterable[Pool]) -> Judgement:
    verdict = compose_verdict(node.view, node.membership, catalog, pools, brief=True)
    return Judgement(
        tuple([each.ref for each in verdict.daemon_sets if each.targeted]),
        tuple([each for each in verdict.daemon_sets if each.outcome is not Answer.YES]),
        verdict.pools,
        verdict.overhead,
        wording.unchecked_in(verdict.daemon_sets, verdict.pools),
        sum(map(is_starting, verdict.daemon_sets)),
    )


def is_starting(verdict: DaemonVerdict) -> bool:
    state = verdict.observed and verdict.observed.state
    return verdict.runs is Answer.YES and state in (PodState.STARTING, PodState.MISSING)
