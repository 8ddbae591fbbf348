"""The running kernel's release."""

from agent.core.model.questions import UNREADABLE, Topic
from agent.host.probes.probe import Answerer, Probe
from agent.host.root import HostRoot


def read_kernel(root: HostRoot) -> str | None:
    return root.text("proc/sys/kernel/osrelease") or None


KERNEL_PROBE = Probe[str](
    "kernel",
    lambda host: read_kernel(host.root),
    facts=lambda release, _: {"kernel": release},
    rows=lambda facts: {"kernel": f"{facts['kernel'] or 'unknown'}, {facts['kernelArch'] or 'unknown'}"},
)


KERNEL_RELEASE_PROBE = Answerer(Topic.KERNEL, lambda view, _: {"": read_kernel(view.kernel) or UNREADABLE})
