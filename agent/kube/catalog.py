"""Reads from a cluster whatever a catalog still lacks. A failed read becomes data, never an exception."""

import asyncio
from collections.abc import Callable
from typing import Any

import msgspec

from agent.core.kinds.catalog import Catalog
from agent.core.kinds.kind import Reading, Readings, Scope
from agent.core.results.reasons import Reason
from agent.kube.api import Api
from agent.kube.errors import ApiError
from agent.kube.resources import get_one, list_all, resource_of

_READS_AT_ONCE = 16


async def read_catalog(
    api: Api, readings: dict[Scope, Reading], build: Callable[[Readings], Catalog]
) -> Catalog:
    """`readings` holds what is known, and gains the rest. `build` is `build_catalog` with its options."""
    slots = asyncio.Semaphore(_READS_AT_ONCE)

    async def read(scope: Scope) -> None:
        async with slots:
            readings[scope] = await read_scope(api, scope)

    # What one read finds can call for another: a DaemonSet names a RuntimeClass, for example.
    while (catalog := build(readings)).unread:
        await asyncio.gather(*map(read, catalog.unread))
    return catalog


async def read_scope(api: Api, scope: Scope) -> Reading:
    resource = resource_of(scope.kind)
    resource = resource.within(scope.namespace) if scope.namespace else resource
    unreadable: list[Reason] = []

    def read_leniently(raw: msgspec.Raw) -> Any:
        try:
            return resource.read(raw)
        except ApiError as error:
            unreadable.append(error.reason)
            return None

    lenient = resource.read_as(read_leniently)
    try:
        items = [await get_one(api, lenient, scope.name)] if scope.name else await list_all(api, lenient)
    except ApiError as error:
        return Reading(failure=error.reason)
    return Reading(tuple(item for item in items if item is not None), next(iter(unreadable), None))
