"""Runs the checks of one stage, for one daemon or for all that share a node."""

from collections.abc import Sequence

from msgspec.structs import replace

from agent.core.checks.all import CHECKS
from agent.core.checks.check import Stage
from agent.core.model.daemons import Daemon
from agent.core.model.nodes import NodeView
from agent.core.results.reasons import Answer, Finding, combine

_BY_STAGE = {stage: [check for check in CHECKS if check.stage is stage] for stage in Stage}


def judge_stage(stage: Stage, daemon: Daemon, node: NodeView) -> Finding:
    return combine(
        [
            check.judge(value, daemon, node)
            for check in _BY_STAGE[stage]
            if check.judge and (value := check.value_of(daemon))
        ]
    )


def can_run(daemon: Daemon, node: NodeView) -> Finding:
    finding = judge_stage(Stage.KUBELET, daemon, node)
    return combine((finding, Finding(Answer.UNKNOWN, daemon.doubts))) if daemon.doubts else finding


def fit_alone(daemon: Daemon, node: NodeView, *, defer_extended: bool = False) -> Finding:
    return judge_stage(
        Stage.SCHEDULER, daemon, replace(node, awaits_devices=True) if defer_extended else node
    )


def fit_together(daemons: Sequence[Daemon], node: NodeView, *, defer_extended: bool = False) -> list[Finding]:
    """One finding each. Which of two rivals the scheduler turns away is a race, so both get the no."""
    findings = [fit_alone(daemon, node, defer_extended=defer_extended) for daemon in daemons]
    for index, finding in _rivalries(daemons, findings, node):
        findings[index] = combine((findings[index], finding))
    return findings


def all_fit(daemons: Sequence[Daemon], node: NodeView) -> Finding:
    """The joint answer for a node that is yet to join, with shared causes said once."""
    alone = [fit_alone(daemon, node, defer_extended=True).about(daemon.ref) for daemon in daemons]
    return combine((*alone, *(finding for _, finding in _rivalries(daemons, alone, node))))


def _rivalries(
    daemons: Sequence[Daemon], alone: Sequence[Finding], node: NodeView
) -> list[tuple[int, Finding]]:
    # A daemon that cannot be scheduled even alone takes nothing from the others.
    rivals = {index: daemon for index, daemon in enumerate(daemons) if alone[index].answer is not Answer.NO}
    return [each for check in CHECKS if check.judge_together for each in check.judge_together(rivals, node)]
