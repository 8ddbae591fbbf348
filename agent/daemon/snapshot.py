"""What the loop publishes. Readers take the whole of one snapshot, and never wait."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from agent.core.membership.condition import State
from agent.core.model.objects import Json
from agent.core.results.reasons import Reason
from agent.core.results.verdicts import DaemonVerdict, Overhead, PoolVerdict

STUCK_AFTER_SECONDS = 60.0


class Status(msgspec.Struct, frozen=True, rename="camel"):
    node: str
    state: State
    pool: str | None = None
    stale: bool = False
    reasons: tuple[Reason, ...] = ()
    warnings: tuple[Reason, ...] = ()
    facts: Json = {}
    daemon_sets: tuple[DaemonVerdict, ...] = ()
    overhead: Overhead = Overhead()
    pools: tuple[PoolVerdict, ...] = ()
    # Read from disk or from the Node's condition, and not yet confirmed.
    restored: bool = False

    @property
    def gate_is_open(self) -> bool:
        """What is on disk is for display: after a reboot, the daemons may not be running."""
        return self.state is State.READY and not self.restored


class Counters(msgspec.Struct, frozen=True):
    passes: int = 0
    # By method and HTTP status.
    requests: Mapping[tuple[str, str], int] = {}
    resident_bytes: int = 0
    cpu_seconds: float = 0.0


@dataclass
class Board:
    """The one place that the loop writes and the routes read."""

    status: Status
    counters: Counters = field(default_factory=Counters)
    first_pass_done: bool = False
    last_turn: float = field(default_factory=time.monotonic)

    @property
    def is_turning(self) -> bool:
        return time.monotonic() - self.last_turn < STUCK_AFTER_SECONDS
