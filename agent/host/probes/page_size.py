"""The size of a memory page."""

import re

from agent.core import keys
from agent.host.kernel_config import read_kernel_config
from agent.host.probes.platform import PLATFORM_PROBE
from agent.host.probes.probe import Host, Probe, known
from agent.host.root import HostRoot

_ALWAYS_4K = ("386", "amd64", "arm", "riscv64", "s390", "s390x")


def read_page_size(root: HostRoot, kernel_arch: str | None) -> int | None:
    # Under an emulator, sysconf would give the guest's page size.
    mappings = root.process_file("smaps", 4096)
    found = re.search(rb"KernelPageSize:\s+([0-9]{1,4}) kB", mappings)
    found = found or re.search(
        rb"^CONFIG_(?:ARM64_|PPC_|PAGE_SIZE_)([0-9]{1,3})K(?:_PAGES|B)=y",
        read_kernel_config(root),
        re.MULTILINE,
    )
    return int(found[1]) * 1024 if found else 4096 if kernel_arch in _ALWAYS_4K else None


def _read(host: Host) -> int | None:
    architectures = host.result_of(PLATFORM_PROBE)
    return read_page_size(host.root, architectures.kernel if architectures else None)


PAGE_SIZE_PROBE = Probe(
    "page size",
    _read,
    facts=lambda size, _: {"page_size": size},
    label_keys=(keys.PAGE_SIZE,),
    labels=lambda facts: known({keys.PAGE_SIZE: facts["pageSize"]}),
    rows=lambda facts: {"page size": facts["pageSize"]},
)
