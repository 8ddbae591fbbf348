"""A whole cluster's addresses, kept current by one set of watches."""

import asyncio
from collections.abc import Iterator
from typing import Any

from agent.core.errors import NotFoundError, UnknownError, quote
from agent.core.model.pool_names import PoolRef, pools_in, resolve_pool
from agent.core.model.selectors import Selector, from_labels
from agent.core.results.reasons import Code
from agent.fleet.ips.entries import DAEMON_SET_ENTRIES, NODE_ENTRIES, POD_ENTRIES
from agent.fleet.ips.lists import AddressList, Wanted, list_addresses
from agent.fleet.ips.pools import NODE_POOL_REFS, POOL_REFS
from agent.kube.api import Api
from agent.kube.informer import Informer


class Directory:
    """Its lookups do no I/O. They raise UnknownError, and never answer, from a watch that is out of sync."""

    def __init__(self, api: Api) -> None:
        # Grows with every change that could alter an answer, so that a pod's change leaves nodes' lists
        # cached.
        self.versions = {"nodes": 0, "pods": 0}
        self._nodes = Informer(api, NODE_ENTRIES, lambda: self._note("nodes"))
        self._pods = Informer(api, POD_ENTRIES, lambda: self._note("pods"))
        self._daemon_sets = Informer(api, DAEMON_SET_ENTRIES, lambda: self._note("pods"))
        self._pools = Informer(api, POOL_REFS, lambda: self._note("nodes"))
        self._node_pools = [Informer(api, each, lambda: self._note("nodes")) for each in NODE_POOL_REFS]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in (*self._own_informers(), *self._node_pools):
                tasks.create_task(informer.run())

    def require_sync(self) -> None:
        _require_sync(*self._own_informers(), *self._allowed_node_pools())

    def members_of(self, name: str) -> Selector:
        informers = (self._pools, *self._allowed_node_pools())
        _require_sync(*informers)
        pool = resolve_pool(name, (ref for each in informers for ref in each.items), self._labelled_pools())
        return from_labels({pool.member_label: pool.name})

    def uid_of(self, namespace: str, name: str) -> str:
        _require_sync(self._daemon_sets)
        for each in self._daemon_sets.items:
            if (each.namespace, each.name) == (namespace, name):
                return each.uid
        raise NotFoundError(f"there is no DaemonSet {quote(f'{namespace}/{name}')}")

    def addresses(self, wanted: Wanted) -> AddressList:
        informer = self._nodes if wanted.namespace is None else self._pods
        _require_sync(informer)
        return list_addresses(informer.items, wanted)

    def _labelled_pools(self) -> Iterator[PoolRef]:
        _require_sync(self._nodes)
        for node in self._nodes.items:
            yield from pools_in(node.labels)

    def _own_informers(self) -> tuple[Informer[Any], ...]:
        return self._nodes, self._pods, self._daemon_sets, self._pools

    def _allowed_node_pools(self) -> list[Informer[PoolRef]]:
        """Reading other projects' pools is a grant that an admin may leave out."""
        return [
            each
            for each in self._node_pools
            if not (each.problem and each.problem.code is Code.API_FORBIDDEN)
        ]

    def _note(self, kind: str) -> None:
        self.versions[kind] += 1


def _require_sync(*informers: Informer[Any]) -> None:
    for informer in informers:
        if not informer.in_sync:
            cause = informer.problem.message if informer.problem else "the first list is not done"
            raise UnknownError(f"not in sync with the cluster: {cause}")
