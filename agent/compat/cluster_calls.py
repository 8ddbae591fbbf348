"""Released functions that read a cluster and no longer exist in that form, in terms of their successors."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from agent.compat.core_calls import with_runtime_classes
from agent.core.kinds.catalog import Catalog, build_catalog
from agent.core.kinds.daemon_set import DAEMON_SET_KIND
from agent.core.kinds.karpenter_node_pool import KARPENTER_POOL_KIND, KarpenterPool
from agent.core.kinds.kind import Kind, Reading, Scope
from agent.core.kinds.openyurt_node_pool import YURT_POOL_KIND, YurtPool
from agent.core.kinds.pool import POOL_KIND, Pool
from agent.core.kinds.runtime_class import RUNTIME_CLASS_KIND, RuntimeClass
from agent.core.model.daemons import Daemon
from agent.core.model.objects import Json, Node
from agent.fleet.reading import named_nodes
from agent.inputs.manifests import Inventory
from agent.kube.api import Api
from agent.kube.catalog import read_scope
from agent.kube.concurrency import together
from agent.kube.errors import ApiError
from agent.kube.resources import ANY_VERSION, DAEMON_SETS, NODES, Resource, list_all, reader, resource_of

T = TypeVar("T")
Partial = tuple[list[T], ApiError | None]
RUNTIME_CLASSES = resource_of(RUNTIME_CLASS_KIND)
_OPTIONAL_KINDS: tuple[Kind[Any], ...] = (POOL_KIND, RUNTIME_CLASS_KIND, YURT_POOL_KIND, KARPENTER_POOL_KIND)


@dataclass(frozen=True)
class ClusterState:
    nodes: list[Node]
    daemons: list[Daemon]
    pools: Partial[Pool]
    runtime_classes: Partial[RuntimeClass]
    yurt_pools: Partial[YurtPool]
    karpenter_pools: Partial[KarpenterPool]

    @property
    def pool_gaps(self) -> list[ApiError]:
        return [error for _, error in (self.pools, self.yurt_pools, self.karpenter_pools) if error]

    def catalog(self, transient_taints: tuple[str, ...], files: Inventory | None = None) -> Catalog:
        lists: list[Partial[Any]] = [self.pools, self.runtime_classes, self.yurt_pools, self.karpenter_pools]
        readings = {Scope(DAEMON_SET_KIND): Reading(self.daemons)} | {
            Scope(kind): Reading(items, error.reason if error else None)
            for kind, (items, error) in zip(_OPTIONAL_KINDS, lists, strict=True)
        }
        return build_catalog((files or Inventory()).by_kind, readings, transient_taints=transient_taints)


async def read_cluster(api: Api, node_names: Sequence[str] | None = None) -> ClusterState:
    nodes = list_all(api, NODES) if node_names is None else named_nodes(api, node_names)
    return ClusterState(
        *await together(nodes, list_all(api, DAEMON_SETS), *(_partial(api, kind) for kind in _OPTIONAL_KINDS))
    )


async def _partial(api: Api, kind: Kind[T]) -> Partial[T]:
    reading = await read_scope(api, Scope(kind))
    failure = reading.failure
    return list(reading.items), ApiError(failure.code, failure.message) if failure else None


async def read_yurt_pools(api: Api) -> Partial[YurtPool]:
    return await _partial(api, YURT_POOL_KIND)


async def read_karpenter_pools(api: Api) -> Partial[KarpenterPool]:
    return await _partial(api, KARPENTER_POOL_KIND)


def node_pools(group: str, version: str) -> Resource[Json]:
    return Resource(f"NodePools of {group}", f"/apis/{group}/{version}/nodepools", reader(dict))


async def list_node_pools(api: Api, group: str) -> list[Json]:
    return await list_all(api, dataclasses.replace(node_pools(group, ANY_VERSION), may_be_absent=True))


async def resolve_runtime_classes(
    api: Api, daemons: Iterable[Daemon], given: Iterable[RuntimeClass] = ()
) -> tuple[Daemon, ...]:
    daemons = tuple(daemons)
    if not any(daemon.runtime_class for daemon in daemons):
        return daemons
    reading = await read_scope(api, Scope(RUNTIME_CLASS_KIND))
    return with_runtime_classes(daemons, (*reading.items, *given), from_cluster=True, failure=reading.failure)
