"""Reads the nodes and the catalog that a command judges."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec

from agent.core.errors import InputError, quote
from agent.core.kinds.catalog import Catalog, build_catalog
from agent.core.kinds.daemon_set import DAEMON_SET_KIND
from agent.core.kinds.kind import Readings, Scope
from agent.core.model.names import is_object_name
from agent.core.model.objects import Node
from agent.fleet.daemons import prepare_daemons
from agent.fleet.node_counts import needs_node_count, with_node_counts
from agent.inputs.manifests import Inventory
from agent.kube.api import Api
from agent.kube.catalog import read_catalog, read_scope
from agent.kube.concurrency import together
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
    known: Readings | None = None,
    dry_run: bool = False,
    **options: Any,
) -> Fleet:
    """With `node_names`, only those of them that exist. `options` are those of `build_catalog`.

    Nothing can be judged without Nodes and DaemonSets, so failing to read them raises. Other failures are
    in the catalog.
    """
    readings, listed = dict(known or {}), Scope(DAEMON_SET_KIND)

    async def read() -> Catalog:
        if listed not in readings:
            readings[listed] = await read_scope(api, listed, keep_sources=True)
        if gap := readings[listed].failure:
            raise ApiError(gap.code, gap.message)
        given = files.by_kind | {
            DAEMON_SET_KIND: await prepare_daemons(api, readings[listed], files, dry_run=dry_run)
        }
        build = partial(build_catalog, given, transient_taints=transient_taints, **options)
        return await read_catalog(api, readings, build, may_list=True)

    nodes, catalog = await together(
        list_all(api, NODES) if node_names is None else named_nodes(api, node_names), read()
    )
    if any(map(needs_node_count, catalog.daemons)):
        every = nodes if node_names is None else await list_all(api, NODES)
        catalog = with_node_counts(catalog, [*every, *files.nodes])
    return Fleet(nodes, catalog, readings)


async def named_nodes(api: Api, names: Sequence[str]) -> list[Node]:
    for name in names:
        if not is_object_name(name):
            raise InputError(f"{quote(name)} is not a valid name for a Node")
    return [node for name in names if (node := await get_one(api, NODES, name))]
