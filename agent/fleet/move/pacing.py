"""Moves nodes a few at a time, and halts at the first that does not become Ready."""

import asyncio
import contextlib
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from msgspec.structs import replace

from agent.core import keys
from agent.core.evaluation.diagnosis import FAILURES
from agent.core.membership.condition import State, own_condition, recorded_codes
from agent.core.model.nodes import offline_cause
from agent.core.model.objects import Node
from agent.core.results.reasons import Answer
from agent.core.results.verdicts import Report
from agent.fleet.move.plan import Move
from agent.fleet.move.request import (
    Progress,
    describe_overtaking,
    progress_of,
    request_move,
    said_by,
    state_of,
    withdraw,
)
from agent.fleet.move.selection import Selection
from agent.kube.api import Api
from agent.kube.errors import ApiError
from agent.kube.node_writer import read_node
from agent.kube.resources import NODES
from agent.kube.waiting import Waiter

# A pod may be unschedulable until the old pool's pods have gone, and a first pull may fail.
FAILING_SECONDS = 15.0
# A node that stays in its pool keeps its old condition until the agent has looked again.
SAME_POOL_SECONDS = 2.0


class Result(StrEnum):
    PLANNED = "planned"
    MOVED = "moved"
    ALREADY = "already there"
    SKIPPED = "skipped"
    FAILED = "failed"
    NOT_READY = "not Ready yet"
    NOT_TRIED = "not tried"


class NodeMove(Report, frozen=True):
    node: str
    result: Result
    message: str = ""
    starts: tuple[str, ...] = ()
    stops: tuple[str, ...] = ()
    # The command that takes a failed node back to where it was.
    undo: str | None = None


class PacedReport(Report, frozen=True):
    to: str
    dry_run: bool
    nodes: tuple[NodeMove, ...]


@dataclass
class _Flight:
    # None for a node that an earlier run has moved.
    move: Move | None
    requested: Node
    # The request that a node in no pool had before. Without it, that node would join some other pool.
    restored: str | None = None
    started: float = field(default_factory=time.monotonic)
    granted: float = math.inf
    failing: float = math.inf


class PacedMove:
    def __init__(
        self, selection: Selection, at_once: int, timeout: float, tell: Callable[[NodeMove], None]
    ) -> None:
        self._to, self._at_once, self._timeout, self._tell = selection.to, at_once, timeout, tell
        self._source = selection.source
        self._queue = deque(selection.moves)
        self._flights = {node.metadata.name: _Flight(None, node) for node in selection.unfinished}
        self._results = [
            *(NodeMove(name, Result.SKIPPED, cause) for name, cause in selection.skipped.items()),
            *(NodeMove(name, Result.ALREADY) for name in selection.already),
        ]

    def report(self, *, dry_run: bool = False) -> PacedReport:
        waiting = (_result(name, each.move, Result.NOT_READY) for name, each in self._flights.items())
        rest = (
            _planned(move) if dry_run else _result(move.node, move, Result.NOT_TRIED) for move in self._queue
        )
        return PacedReport(self._to, dry_run, (*self._results, *waiting, *rest))

    async def run(self, api: Api, show: Callable[[str], None]) -> None:
        waiter = Waiter(api)
        informer = waiter.watch(NODES)

        async def is_done() -> bool | None:
            nodes = {node.metadata.name: node for node in informer.items}
            for name, flight in list(self._flights.items()):
                await self._follow(api, name, flight, nodes.get(name))
            while self._queue and len(self._flights) < self._at_once and not self._has_failed:
                await self._start(api, nodes.get(self._queue[0].node))
            show(f"waiting for {', '.join(self._flights)}; {len(self._queue)} to go")
            return None if self._flights else True

        try:
            # Each round has its own limit, so that an outage ends the run.
            while not await waiter.until(is_done, self._timeout, show):
                pass
        finally:
            for name, flight in list(self._flights.items()):
                await self._abandon(api, name, flight)

    @property
    def _has_failed(self) -> bool:
        return any(each.result is Result.FAILED for each in self._results)

    async def _start(self, api: Api, node: Node | None) -> None:
        move = self._queue[0]
        if node is None or (cause := offline_cause(node)):
            self._record(
                _result(move.node, None, Result.SKIPPED, f"offline: {cause}" if node else "it was deleted")
            )
        elif move.admitted is Answer.NO:
            refused = _planned(move)
            if node.metadata.annotations.get(keys.REQUESTED_POOL) == move.to != move.current:
                # Without its request, a node in no pool would join some other one.
                if move.current:
                    await withdraw(api, node, None)
                fate = "is withdrawn" if move.current else "stands, and keeps it out of other pools"
                refused = replace(refused, message=f"{refused.message}\nIts earlier request {fate}.")
            self._record(refused)
        else:
            restored = None if move.current else node.metadata.annotations.get(keys.REQUESTED_POOL)
            asking = asyncio.ensure_future(request_move(api, move))
            try:
                await asyncio.shield(asking)
            finally:
                # Also after Ctrl-C, since only a request that is known can be withdrawn.
                self._flights[move.node] = _Flight(move, await asking, restored)
                self._queue.popleft()
            return
        self._queue.popleft()

    async def _follow(self, api: Api, name: str, flight: _Flight, node: Node | None) -> None:
        if node is None:
            return self._land(name, Result.FAILED, "it was deleted")
        progress, now = progress_of(node, flight.requested), time.monotonic()
        if progress is Progress.OVERTAKEN:
            # The watch may not have shown the request yet.
            node = await read_node(api, name)
            if (progress := progress_of(node, flight.requested)) is Progress.OVERTAKEN:
                return self._land(name, Result.FAILED, describe_overtaking(node))
        is_late = now - flight.started > self._timeout
        if progress is Progress.GRANTED:
            flight.granted = min(flight.granted, now)
            return self._follow_daemons(name, flight, node, is_late)
        if progress is Progress.REFUSED or is_late:
            latest = await withdraw(api, flight.requested, flight.restored)
            if progress_of(latest, flight.requested) is not Progress.GRANTED:
                silence = f"its agent did not grant the request in {self._timeout:g} s"
                cause = said_by(node) if progress is Progress.REFUSED else f"{silence}. {said_by(node)}"
                self._land(name, Result.FAILED, f"{cause.strip()}\nThe request is withdrawn.")
        return None

    def _follow_daemons(self, name: str, flight: _Flight, node: Node, is_late: bool) -> None:
        state, condition, now, move = state_of(node), own_condition(node), time.monotonic(), flight.move
        if self._to == keys.NO_POOL or state is State.READY:
            if not (move and move.current == self._to) or now - flight.granted >= SAME_POOL_SECONDS:
                self._land(name, Result.MOVED)
            return
        is_failing = state is State.DEGRADED or bool(
            state and condition and recorded_codes(condition) & FAILURES
        )
        flight.failing = min(flight.failing, now) if is_failing else math.inf
        if is_late or now - flight.failing >= FAILING_SECONDS:
            back = (move.current or keys.NO_POOL) if move else self._source
            undo = f"nodemuster move {name} --to {back}" if back and back != self._to else None
            self._land(name, Result.FAILED, f"it is {state or 'silent'}, not Ready. {said_by(node)}", undo)

    async def _abandon(self, api: Api, name: str, flight: _Flight) -> None:
        """After Ctrl-C or an outage, no node should move later with nobody watching."""
        with contextlib.suppress(ApiError):
            latest = await withdraw(api, flight.requested, flight.restored)
            if flight.move and progress_of(latest, flight.requested) is not Progress.GRANTED:
                del self._flights[name]
                self._queue.appendleft(flight.move)

    def _land(self, name: str, result: Result, message: str = "", undo: str | None = None) -> None:
        self._record(_result(name, self._flights.pop(name).move, result, message, undo))

    def _record(self, result: NodeMove) -> None:
        self._results.append(result)
        self._tell(result)


def _planned(move: Move) -> NodeMove:
    causes = "\n".join(f"{each.code}: {each.message}" for each in move.reasons)
    if move.admitted is Answer.NO:
        return NodeMove(move.node, Result.FAILED, f"pool {move.to} refuses it.\n{causes}")
    return _result(move.node, move, Result.PLANNED, causes)


def _result(
    name: str, move: Move | None, result: Result, message: str = "", undo: str | None = None
) -> NodeMove:
    return NodeMove(name, result, message, move.starts if move else (), move.stops if move else (), undo)
