"""Pools of different groups may share a name. NAME.GROUP picks one."""

from collections.abc import Iterable, Mapping

import msgspec

from agent.core import keys
from agent.core.errors import InputError, NotFoundError, did_you_mean, quote

MEMBER_LABELS = {
    keys.GROUP: keys.POOL,
    keys.YURT_GROUP: keys.YURT_POOL,
    keys.KARPENTER_GROUP: keys.KARPENTER_POOL,
}
# The pools of EKS, GKE and AKS exist only in the provider's API.
MANAGED_LABELS = (
    "eks.amazonaws.com/nodegroup",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
)
POOL_LABELS = {**MEMBER_LABELS, **{label.partition("/")[0]: label for label in MANAGED_LABELS}}


class PoolRef(msgspec.Struct, frozen=True, order=True):
    name: str
    group: str = keys.GROUP

    @property
    def member_label(self) -> str:
        return POOL_LABELS[self.group]

    @property
    def qualified(self) -> str:
        return f"{self.name}.{self.group}"

    def __str__(self) -> str:
        return self.name if self.group == keys.GROUP else self.qualified


def pools_in(labels: Mapping[str, str]) -> tuple[PoolRef, ...]:
    """Every pool that a node's labels name, whoever runs that pool."""
    return tuple(PoolRef(labels[key], group) for group, key in POOL_LABELS.items() if labels.get(key))


def resolve_pool(text: str, known: Iterable[PoolRef], labelled: Iterable[PoolRef] = ()) -> PoolRef:
    """`labelled` are the pools that nodes' labels name. They count where no object has the name."""
    searched: list[PoolRef] = []
    for source in (known, labelled):
        pools = sorted(set(source))
        found = [pool for pool in pools if pool.qualified == text] or [
            pool for pool in pools if pool.name == text
        ]
        if len(found) > 1:
            choices = " or ".join(pool.qualified for pool in found)
            raise InputError(f"the pool name {quote(text)} is ambiguous; use {choices}")
        if found:
            return found[0]
        searched += pools
    raise NotFoundError(f"there is no pool named {quote(text)}{did_you_mean(text, map(str, searched))}")
