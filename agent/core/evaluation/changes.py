"""Which daemons start and stop when a node's labels or taints change."""

from collections.abc import Iterable

import msgspec

from agent.core.checks.targeting import Placement, place
from agent.core.model.daemons import Daemon
from agent.core.model.nodes import NodeView


class DaemonChanges(msgspec.Struct, frozen=True):
    # As namespace/name.
    starts: tuple[str, ...] = ()
    stops: tuple[str, ...] = ()


def daemon_changes(daemons: Iterable[Daemon], before: NodeView, after: NodeView) -> DaemonChanges:
    """A new NoSchedule taint stops nothing. A pod that such a taint has spared can still be stopped."""
    if (before.labels, before.taints) == (after.labels, after.taints):
        return DaemonChanges()
    moves = [(each.ref, place(each, before), place(each, after)) for each in daemons if not each.problem]
    return DaemonChanges(
        tuple(ref for ref, was, will in moves if will is Placement.STARTS and was is not will),
        tuple(ref for ref, was, will in moves if will is Placement.REMOVES and was is not will),
    )
