"""A template from a file goes to many nodes at once, so a quota must have room for all of its pods."""

from collections.abc import Sequence

from msgspec.structs import replace

from agent.core.checks.quota import has_quota
from agent.core.checks.targeting import Placement, place
from agent.core.kinds.catalog import Catalog
from agent.core.model.daemons import Daemon
from agent.core.model.nodes import view_of
from agent.core.model.objects import Node


def needs_node_count(daemon: Daemon) -> bool:
    """A DaemonSet that the controller has acted on has its pods in the quota's count already."""
    return has_quota(daemon) and (not daemon.live.is_observed or daemon.live.replaced is not None)


def with_node_counts(catalog: Catalog, nodes: Sequence[Node]) -> Catalog:
    if not any(map(needs_node_count, catalog.daemons)):
        return catalog
    views = [view_of(node) for node in nodes]
    daemons = (
        replace(each, node_count=sum(place(each, view) is Placement.STARTS for view in views))
        if needs_node_count(each)
        else each
        for each in catalog.daemons
    )
    return replace(catalog, daemons=tuple(daemons))
