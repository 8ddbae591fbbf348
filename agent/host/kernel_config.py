"""The options that the running kernel was built with."""

import zlib

from agent.host.root import HostRoot

_MAX_KERNEL_CONFIG = 2**20


def read_kernel_config(root: HostRoot) -> bytes:
    packed = root.read("proc/config.gz", _MAX_KERNEL_CONFIG)
    if packed:
        return zlib.decompressobj(wbits=31).decompress(packed, _MAX_KERNEL_CONFIG)
    release = root.text("proc/sys/kernel/osrelease")
    return (root.read(f"boot/config-{release}", _MAX_KERNEL_CONFIG) if release else None) or b""
