"""The ID of this boot, which tells this machine's Node from a stale one or another machine's."""

from agent.host.probes.probe import Probe
from agent.host.root import BOOT_ID, HostRoot


def read_boot_id(root: HostRoot) -> str | None:
    return root.text(BOOT_ID) or None


BOOT_ID_PROBE = Probe[str](
    "boot ID", lambda host: read_boot_id(host.root), lambda found, _: {"boot_id": found}
)
