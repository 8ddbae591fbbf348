"""A node as the fleet commands see it."""

from collections.abc import Collection, Iterable

import msgspec

from agent.core.errors import InputError, did_you_mean, quote
from agent.core.evaluation.pool_labels import Membership
from agent.core.kinds.catalog import Catalog
from agent.core.membership.choice import request_in
from agent.core.membership.ownership import read_owned
from agent.core.model.nodes import NodeView, view_of
from agent.core.model.objects import Node
from agent.core.model.pool_names import PoolRef, pools_in


class FleetNode(msgspec.Struct, frozen=True, gc=False):
    view: NodeView
    membership: Membership | None = None
    # The pool that an operator has asked for.
    request: str | None = None

    @property
    def name(self) -> str:
        return self.view.name

    @property
    def pools(self) -> tuple[PoolRef, ...]:
        return pools_in(self.view.labels)


def fleet_nodes(nodes: Iterable[Node], catalog: Catalog) -> list[FleetNode]:
    """In order of name. Of two with one name, the later counts."""
    latest = {node.metadata.name: node for node in nodes}
    return [fleet_node(node, catalog) for _, node in sorted(latest.items())]


def fleet_node(node: Node, catalog: Catalog) -> FleetNode:
    owned = read_owned(node.metadata, catalog.pools, node.spec.taints)
    request = request_in(node.metadata.annotations)
    return FleetNode(view_of(node), owned.pool, request.pool if request else None)


def require_nodes(names: Iterable[str], known: Collection[str], where: str = "") -> None:
    for name in names:
        if name not in known:
            raise InputError(f"there is no Node named {quote(name)}{where}{did_you_mean(name, known)}")
