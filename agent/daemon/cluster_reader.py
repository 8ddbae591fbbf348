"""What an agent reads from the cluster, and when. Its load does not grow with the number of nodes."""

import asyncio
import math
import time
from collections.abc import Callable, Collection, Iterable
from functools import partial

from msgspec.structs import replace

from agent.core import keys
from agent.core.kinds.catalog import Catalog, build_catalog, failures_in
from agent.core.kinds.daemon_set import DAEMON_SET_KIND
from agent.core.kinds.kind import Reading, Readings, Scope
from agent.core.kinds.pool import POOL_KIND, Pool
from agent.core.membership.condition import State
from agent.core.membership.decision import Decision
from agent.core.model.daemons import Daemon
from agent.core.model.objects import Node, Pod
from agent.core.results.reasons import Code, Reason
from agent.daemon.pacing import Damper
from agent.daemon.symptoms import Symptoms, read_symptoms
from agent.inputs.manifests import Inventory
from agent.inputs.settings import Settings
from agent.kube.api import Api
from agent.kube.backoff import Backoff, jittered
from agent.kube.catalog import read_catalog
from agent.kube.errors import ApiError
from agent.kube.informer import Informer
from agent.kube.pods import from_cache, pods_on
from agent.kube.resources import NODES, POOLS, list_all

FIRST_RETRY_SECONDS = 2.0
LONGEST_PENDING_SECONDS = 120.0
# While a node is Pending for one of these reasons, no change to a DaemonSet can help it.
_AT_REST = (Code.NO_POOLS, Code.LEFT_ON_REQUEST)


class ClusterReader:
    def __init__(
        self, api: Api, node_name: str, tasks: asyncio.TaskGroup, on_change: Callable[[], None]
    ) -> None:
        self._api, self._tasks, self._on_change = api, tasks, on_change
        self._name, self._own_pods = node_name, pods_on(node_name)
        self.nodes = Informer(api, NODES.where(fieldSelector=f"metadata.name={node_name}"), self._note_change)
        self.pools = Informer(api, POOLS, self._note_change)
        self._was_in_sync = False
        self._pool_names: set[str] | None = None
        # When a Pool last appeared. Those of the first list do not count.
        self.last_new_pool = -math.inf
        self._watches = [tasks.create_task(self.nodes.run()), tasks.create_task(self.pools.run())]

        # All but the Pools, which come from their watch.
        self._readings: dict[Scope, Reading] = {}
        self._built: tuple[object, Catalog] | None = None
        self._pods: tuple[Pod, ...] | Reason | None = None
        self.pods_are_cached = False
        # Both last until the next reading. The first has the daemons that checks have asked the cluster
        # about.
        self._looked_into: set[str] = set()
        self.symptoms: Symptoms | None = None
        self._pod_watch: tuple[Informer[Pod], asyncio.Task[None]] | None = None

        self.due = 0.0
        self._phase: object = None
        self._backoff = Backoff(FIRST_RETRY_SECONDS, LONGEST_PENDING_SECONDS)
        self._urgent_inputs: object = None
        self._other_inputs: object = None
        self._churn = Damper(free=3, first=FIRST_RETRY_SECONDS, longest=LONGEST_PENDING_SECONDS * 4)

    def close(self) -> None:
        self._stop_watching_pods()
        for watch in self._watches:
            watch.cancel()

    def _note_change(self) -> None:
        in_sync = self.nodes.in_sync and self.pools.in_sync
        # Once an outage is over, a read that it broke is repeated at once.
        if in_sync and not self._was_in_sync and self._has_failed_read:
            self.due = 0
        self._was_in_sync = in_sync
        if self.pools.has_tried:
            names = {pool.name for pool in self.pools.items}
            if self._pool_names is not None and names - self._pool_names:
                self.last_new_pool = time.monotonic()
            self._pool_names = names
        self._on_change()

    @property
    def _has_failed_read(self) -> bool:
        return bool(failures_in(self._readings)) or isinstance(self.pods, Reason)

    @property
    def daemons_problem(self) -> Reason | None:
        return self._readings.get(Scope(DAEMON_SET_KIND), Reading()).failure

    @property
    def node(self) -> Node | None:
        return next(iter(self.nodes.items), None)

    @property
    def pods(self) -> tuple[Pod, ...] | Reason | None:
        informer = self._pod_watch[0] if self._pod_watch else None
        return (informer.problem or tuple(informer.items)) if informer and informer.has_tried else self._pods

    @property
    def pods_with_unscheduled(self) -> tuple[Pod, ...] | Reason | None:
        pods = self.pods
        if not (isinstance(pods, tuple) and self.symptoms):
            return pods
        owners = {pod.controller_uid for pod in pods}
        return *pods, *(pod for pod in self.symptoms.unscheduled if pod.controller_uid not in owners)

    def catalog(self, files: Inventory, settings: Settings) -> Catalog:
        pools = self._pools_reading()
        inputs = pools, files, settings.transient_taints
        if self._built is None or self._built[0] != inputs:
            self._built = (
                inputs,
                _build({**self._readings, Scope(POOL_KIND): pools}, files, settings.transient_taints),
            )
        return self._built[1]

    def _pools_reading(self) -> Reading:
        return Reading(self.pools.items, self.pools.problem)

    def is_due(self, node: Node) -> bool:
        """Whether to read the cluster again now.

        A request or a Pool's change is acted on at once. So is the Node's, unless it keeps changing.
        """
        now = time.monotonic()
        urgent, other = self._inputs(node)
        if other != self._other_inputs:
            self.due = min(self.due, max(self._churn.next_allowed(now), now))
            if self.due <= now:
                self._churn.record(now)
        if urgent != self._urgent_inputs:
            self._backoff.reset()
            return True
        return self.due <= now

    def note_seen(self, node: Node) -> None:
        self._urgent_inputs, self._other_inputs = self._inputs(node)

    def note_own_write(self, before: Node, after: Node) -> None:
        if self._inputs(before) == (self._urgent_inputs, self._other_inputs):
            self.note_seen(after)

    def _inputs(self, node: Node) -> tuple[object, object]:
        metadata = node.metadata
        own, requested = metadata.labels.get(keys.POOL), metadata.annotations.get(keys.REQUESTED_POOL)
        # A member does not care about other pools, so editing one does not make the whole fleet read.
        pools: list[Pool] = [
            replace(pool, resource_version="")
            for pool in self.pools.items
            if own is None or pool.name in (own, requested)
        ]
        urgent = metadata.uid, requested, metadata.annotations.get(keys.REQUEST_ID), pools
        return urgent, (metadata.labels, node.spec.taints, node.status.allocatable)

    async def refresh(self, node: Node, files: Inventory) -> None:
        self.note_seen(node)
        self.due, self._pods, self.pods_are_cached = math.inf, None, False
        self._looked_into, self.symptoms = set(), None
        await self._read({}, files)

    async def look_into(self, daemons: Iterable[Daemon], files: Inventory) -> bool:
        """Reads the objects that checks want for these daemons. False if that was done already."""
        refs = {daemon.ref for daemon in daemons} - self._looked_into
        if refs:
            self._looked_into |= refs
            await self._read(self._readings, files)
        return bool(refs)

    async def _read(self, known: Readings, files: Inventory) -> None:
        readings = {**known, Scope(POOL_KIND): self._pools_reading()}
        await read_catalog(self._api, readings, partial(_build, files=files, only_for=self._looked_into))
        del readings[Scope(POOL_KIND)]
        self._readings, self._built = readings, None

    async def find_symptoms(self, daemons: Iterable[Daemon]) -> None:
        pods = self.pods
        self.symptoms = (
            await read_symptoms(self._api, self._name, daemons, pods)
            if isinstance(pods, tuple)
            else Symptoms()
        )

    async def list_pods(self, *, cached: bool) -> None:
        self.pods_are_cached = cached
        resource = from_cache(self._own_pods) if cached else self._own_pods
        try:
            self._pods = tuple(await list_all(self._api, resource))
        except ApiError as error:
            self._pods = error.reason

    async def reread_node(self, name: str) -> None:
        self.nodes.absorb(await self._api.request("read the Node", "GET", f"{NODES.path}/{name}"))

    def follow(self, decision: Decision, settings: Settings) -> None:
        """Plan the next read, and watch this node's pods only while waiting for them."""
        if not decision.reads_pods or decision.state is State.READY:
            self._stop_watching_pods()
        elif self._pod_watch is None and isinstance(self._pods, tuple):
            informer = Informer(self._api, self._own_pods, self._on_change)
            self._pod_watch = informer, self._tasks.create_task(informer.run())

        failed = self._has_failed_read
        eager = failed or (
            decision.state is State.PENDING and not any(each.code in _AT_REST for each in decision.reasons)
        )
        phase = decision.state, decision.pool, eager, settings.resync_seconds
        if phase != self._phase:
            longest = (
                min(LONGEST_PENDING_SECONDS, settings.resync_seconds) if eager else settings.resync_seconds
            )
            self._phase, self._backoff, self.due = phase, Backoff(FIRST_RETRY_SECONDS, longest), math.inf
        if self.due == math.inf:
            at_ease = decision.state is State.READY and not failed
            self.due = time.monotonic() + (
                jittered(settings.resync_seconds) if at_ease else self._backoff.next()
            )

    def forget_node(self) -> None:
        self._stop_watching_pods()
        self._urgent_inputs = None

    def _stop_watching_pods(self) -> None:
        if self._pod_watch:
            self._pods = self.pods
            self._pod_watch[1].cancel()
            self._pod_watch = None


def _build(
    readings: Readings,
    files: Inventory,
    transient_taints: tuple[str, ...] = (),
    only_for: Collection[str] = (),
) -> Catalog:
    return build_catalog(
        files.by_kind, readings, transient_taints=transient_taints, files_win=False, only_for=only_for
    )
