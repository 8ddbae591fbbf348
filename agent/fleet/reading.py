"""Reads the nodes and the catalog that a command judges."""

import asyncio
from collections.abc import Awaitable, Sequence
from functools import partial
from typing import Any

import msgspec

from agent.core.errors import InputError, quote
from agent.core.kinds.catalog import Catalog, build_catalog
from agent.core.kinds.kind import Readings
from agent.core.model.names import is_object_name
from agent.core.model.objects import Node
from agent.inputs.manifests import Inventory
from agent.kube.api import Api
from agent.kube.catalog import read_catalog
from agent.kube.errors import ApiError
from agent.kube.resources import NODES, get_one, list_all


class Fleet(msgspec.Struct, frozen=True):
    nodes: list[Node]
    # As it would be once the files are applied.
    catalog: Catalog
    readings: Readings


async def read_fleet(
    api: Api,
    files: Inventory,
    transient_taints: tuple[str, ...],
    node_names: Sequence[str] | None = None,
    *,
    shows_all_pools: bool = False,
    known: Readings | None = None,
) -> Fleet:
    """With `node_names`, only those of them that exist.

    Nothing can be judged without Nodes and DaemonSets, so failing to read them raises. Other failures are
    in the catalog.
    """
    readings = dict(known or {})
    build = partial(
        build_catalog, files.by_kind, transient_taints=transient_taints, shows_all_pools=shows_all_pools
    )
    nodes, catalog = await together(
        list_all(api, NODES) if node_names is None else named_nodes(api, node_names),
        read_catalog(api, readings, build),
    )
    if gap := catalog.daemons_gap:
        raise ApiError(gap.code, gap.message)
    return Fleet(nodes, catalog, readings)


async def together(*reads: Awaitable[Any]) -> list[Any]:
    """Unlike a bare gather, it leaves nothing running, and the error raised does not depend on a race."""
    results = await asyncio.gather(*reads, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results


async def named_nodes(api: Api, names: Sequence[str]) -> list[Node]:
    for name in names:
        if not is_object_name(name):
            raise InputError(f"{quote(name)} is not a valid name for a Node")
    return [node for name in names if (node := await get_one(api, NODES, name))]
