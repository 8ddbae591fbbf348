"""Every kind that verdicts depend on. Reading files, reading a cluster and discovery all follow this list."""

from typing import Any

from agent.core.kinds.daemon_set import DAEMON_SET_KIND
from agent.core.kinds.karpenter_node_pool import KARPENTER_POOL_KIND
from agent.core.kinds.kind import Kind
from agent.core.kinds.node import NODE_KIND
from agent.core.kinds.openyurt_node_pool import YURT_POOL_KIND
from agent.core.kinds.pool import POOL_KIND
from agent.core.kinds.runtime_class import RUNTIME_CLASS_KIND

KINDS: tuple[Kind[Any], ...] = (
    NODE_KIND,
    DAEMON_SET_KIND,
    POOL_KIND,
    RUNTIME_CLASS_KIND,
    YURT_POOL_KIND,
    KARPENTER_POOL_KIND,
)
