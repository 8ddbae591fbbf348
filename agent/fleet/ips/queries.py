"""One address list, read from the cluster now or waited for."""

import asyncio
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from agent.core.errors import InputError, NotFoundError, quote
from agent.core.model.names import is_object_name
from agent.core.model.pool_names import PoolRef, pools_in, resolve_pool
from agent.core.model.selectors import Selector, format_selector, from_labels
from agent.fleet.ips.entries import DAEMON_SET_ENTRIES, NODE_ENTRIES, POD_ENTRIES, DaemonSetEntry
from agent.fleet.ips.lists import AddressList, Wanted, list_addresses
from agent.fleet.ips.pools import NODE_POOL_REFS, POOL_REFS
from agent.kube.api import Api
from agent.kube.errors import ApiError
from agent.kube.resources import Resource, get_one, list_all
from agent.kube.waiting import Waiter

# How often a wait for a DaemonSet's pods asks whether it was deleted and made again.
_OWNER_SECONDS = 2.0


async def find_pool(api: Api, name: str, warn: Callable[[list[str]], None]) -> Selector:
    """The selector of its members."""

    async def pools_of(resource: Resource[PoolRef]) -> list[PoolRef] | ApiError:
        try:
            return await list_all(api, resource)
        except ApiError as error:
            return error

    answers = await asyncio.gather(*map(pools_of, (POOL_REFS, *NODE_POOL_REFS)))
    failures = [answer for answer in answers if isinstance(answer, ApiError)]
    known = [ref for answer in answers if isinstance(answer, list) for ref in answer]
    try:
        pool = resolve_pool(name, known)
    except NotFoundError:
        # A managed pool has no object. Only its nodes' labels show that it exists.
        labelled = (ref for node in await list_all(api, NODE_ENTRIES) for ref in pools_in(node.labels))
        try:
            pool = resolve_pool(name, known, labelled)
        except NotFoundError as error:
            raise (failures[0] if failures else error) from None
    if name != pool.qualified:
        # The list that failed may hold another pool of that name. A 403 would never end, so it only warns.
        for failure in failures:
            if failure.status != 403:
                raise failure
            warn([f"using {pool.qualified}; {failure}"])
    return from_labels({pool.member_label: pool.name})


async def find_daemon_set(api: Api, namespace: str, name: str) -> DaemonSetEntry:
    found = await get_one(api, DAEMON_SET_ENTRIES.within(namespace), name) if is_object_name(name) else None
    if found is None:
        raise InputError(f"there is no DaemonSet {quote(f'{namespace}/{name}')}")
    return found


def _resource(wanted: Wanted) -> Resource[Any]:
    resource = NODE_ENTRIES if wanted.namespace is None else POD_ENTRIES.within(wanted.namespace)
    return resource.where(labelSelector=format_selector(wanted.selector))


async def read_addresses(api: Api, wanted: Wanted) -> AddressList:
    return list_addresses(await list_all(api, _resource(wanted)), wanted)


async def wait_for_addresses(
    api: Api,
    wanted: Wanted,
    number: int,
    deadline: float,
    show: Callable[[str], None],
    daemon_set: str | None = None,
) -> AddressList:
    """Shorter than `number` if the deadline, on the loop's clock, came first.

    `daemon_set` is the name of the pods' owner. If another DaemonSet takes that name, its pods count instead.
    """
    loop, waiter = asyncio.get_running_loop(), Waiter(api)
    entries, asked_at = waiter.watch(_resource(wanted)), loop.time()

    async def look() -> AddressList | DaemonSetEntry | None:
        nonlocal asked_at
        found = list_addresses(entries.items, wanted)
        if len(found.holders) >= number:
            return found
        show(f"{len(found.holders)} of {number} addresses")
        if not (daemon_set and wanted.namespace) or loop.time() - asked_at < _OWNER_SECONDS:
            return None
        asked_at = loop.time()
        owner = await get_one(api, DAEMON_SET_ENTRIES.within(wanted.namespace), daemon_set)
        return owner if owner and owner.uid != wanted.owner_uid else None

    result = await waiter.until(look, deadline - loop.time(), show)
    if isinstance(result, DaemonSetEntry):
        renewed = replace(wanted, selector=result.selector, owner_uid=result.uid)
        return await wait_for_addresses(api, renewed, number, deadline, show, daemon_set)
    return result or list_addresses(entries.items, wanted)
