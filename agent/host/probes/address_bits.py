"""The width of a process's virtual addresses."""

import re

from agent.core import keys
from agent.host.kernel_config import read_kernel_config
from agent.host.probes.cpuinfo import CPUINFO_PROBE, CpuInfo
from agent.host.probes.platform import PLATFORM_PROBE
from agent.host.probes.probe import Host, Probe, known
from agent.host.root import HostRoot

_32_BIT = ("386", "arm", "ppc", "s390", "mips", "mipsle")


def read_address_bits(root: HostRoot, arch: str, cpu: CpuInfo | None) -> int | None:
    if arch in _32_BIT:
        return 32
    fields, features = (cpu.fields, cpu.shared_features) if cpu else ({}, None)
    if arch == "amd64":
        # `address sizes` is what the CPU could do; la57 shows only where five-level paging is in use.
        return None if features is None else 57 if "la57" in features else 48
    if arch == "riscv64" and (found := re.fullmatch(r"sv([0-9]{2})", fields.get("mmu", ""))):
        return int(found[1])
    # The stack sits at the top of the address space, whatever the kernel was built to allow.
    maps = root.process_file("maps", 2**20)
    if stack := re.search(rb"^[0-9a-f]+-([0-9a-f]{9,16}) .*\[stack\]$", maps, re.MULTILINE):
        return (int(stack[1], 16) - 1).bit_length()
    built = re.search(rb"^CONFIG_ARM64_VA_BITS=([0-9]{2})$", read_kernel_config(root), re.MULTILINE)
    stated = built or re.search(r"([0-9]{2}) bits virtual", fields.get("address sizes", ""))
    return int(stated[1]) if stated else None


def _read(host: Host) -> int | None:
    architectures = host.result_of(PLATFORM_PROBE)
    # Under emulation, cpuinfo describes a CPU that programs do not get.
    if architectures is None or architectures.emulated:
        return None
    return read_address_bits(host.root, architectures.userland, host.result_of(CPUINFO_PROBE))


ADDRESS_BITS_PROBE = Probe(
    "address bits",
    _read,
    facts=lambda bits, _: {"va_bits": bits},
    label_keys=(keys.VA_BITS,),
    labels=lambda facts: known({keys.VA_BITS: facts["vaBits"]}),
    rows=lambda facts: {"address bits": facts["vaBits"]},
)
