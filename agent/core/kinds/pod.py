"""Pods. They belong to nodes, so each caller reads those of the nodes that it judges."""

from agent.core.kinds.kind import Kind
from agent.core.model import shape
from agent.core.model.objects import Pod

POD_KIND = Kind("", "Pod", "pods", lambda data: shape.pick(data, Pod), namespaced=True, is_auxiliary=True)
