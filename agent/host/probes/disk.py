"""The disk that holds pods' ephemeral storage."""

import os
import shutil

from agent.host.probes.probe import Probe
from agent.host.root import HostRoot


def read_disk_bytes(root: HostRoot) -> int:
    """The size of the file system that would hold pods' ephemeral storage."""
    folder = root.resolve("var/lib/kubelet")
    return shutil.disk_usage(folder if os.path.isdir(folder) else root.resolve("/")).total


DISK_PROBE = Probe[int]("disk", lambda host: read_disk_bytes(host.root), lambda size, _: {"disk_bytes": size})
