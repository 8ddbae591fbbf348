"""The running kernel's release."""

from agent.host.probes.probe import Probe
from agent.host.root import HostRoot


def read_kernel(root: HostRoot) -> str | None:
    return root.text("proc/sys/kernel/osrelease") or None


KERNEL_PROBE = Probe[str](
    "kernel",
    lambda host: read_kernel(host.root),
    facts=lambda release, _: {"kernel": release},
    rows=lambda facts: {"kernel": f"{facts['kernel'] or 'unknown'}, {facts['kernelArch'] or 'unknown'}"},
)
