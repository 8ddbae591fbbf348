"""Groups nodes that must get the same verdicts, so that the one evaluator runs once for each group."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import TypeVar

from msgspec.structs import replace

from agent.core.checks.check import Reads
from agent.core.evaluation.grouping import Signer, judge_for_sizes, reads_of
from agent.core.evaluation.pool_labels import Membership
from agent.core.kinds.catalog import Catalog
from agent.core.model.nodes import NodeView
from agent.core.model.pool_names import MANAGED_LABELS
from agent.fleet.model import FleetNode

R = TypeVar("R")


def fold(nodes: Iterable[FleetNode], *catalogs: Catalog, exact: bool = False) -> list[list[FleetNode]]:
    """Nodes that no check can tell apart. With `exact`, their sizes and every message are the same too."""
    reads = (each for catalog in catalogs for each in reads_of(catalog))
    # The tables name a group's managed pools and its OS too.
    signer = Signer((*reads, Reads(labels=MANAGED_LABELS, traits=(attrgetter("os"),))), exact=exact)
    groups: dict[Hashable, list[FleetNode]] = defaultdict(list)
    for node in nodes:
        groups[signer.sign(node.view), membership_key(node.membership), node.request].append(node)
    return list(groups.values())


def membership_key(member: Membership | None) -> Hashable:
    return member and (member.name, tuple(member.labels.items()), member.taints, member.yurt_pool)


def judge_group(
    nodes: Sequence[FleetNode], judge: Callable[[FleetNode], R]
) -> Iterator[tuple[Sequence[FleetNode], R]]:
    """Splits one of `fold`'s groups where size matters. A result's messages are those of its first node."""

    def judge_as(node: FleetNode, view: NodeView) -> R:
        return judge(replace(node, view=view))

    while len(nodes) > 1:
        first = nodes[0]
        result, is_alike = judge_for_sizes(first.view, partial(judge_as, first))
        alike, others = [first], list[FleetNode]()
        for node in nodes[1:]:
            (alike if is_alike(node.view) else others).append(node)
        yield alike, result
        nodes = others
    if nodes:
        yield nodes, judge(nodes[0])
