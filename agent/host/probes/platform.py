"""The platform that containers get on this host, which is the runtime's and not always the kernel's."""

import os
import re
import sys

import msgspec

from agent.core import keys
from agent.core.errors import quote
from agent.core.model.objects import Json
from agent.core.model.platforms import Platform, accepted_by, normalize
from agent.host import elf
from agent.host.probes.cpuinfo import CPUINFO_PROBE, CpuInfo
from agent.host.probes.probe import FactLabels, Found, Host, Probe, known, only_on
from agent.host.root import HostRoot

# The runtime first: its own architecture decides which image it pulls.
_PROGRAMS = ("containerd", "crio", "k3s", "dockerd", "kubelet", "sh")
_FOLDERS = (
    *("var/lib/rancher/rke2/bin", "var/lib/k0s/bin", "snap/microk8s/current/bin"),
    *("usr/local/bin", "usr/bin", "opt/bin", "bin"),
)
# The 32-bit programs that a 64-bit kernel may run without emulation.
_NARROW = {
    "amd64": "386",
    "arm64": "arm",
    "ppc64": "ppc",
    "s390x": "s390",
    "mips64": "mips",
    "mips64le": "mipsle",
}
_FAMILIES = {
    "amd64": "x86",
    "386": "x86",
    "arm64": "arm",
    "riscv64": "riscv",
    "loong64": "loong",
    "s390x": "s390",
    "ppc64le": "ppc",
    "ppc64": "ppc",
}


class Architectures(msgspec.Struct, frozen=True):
    # As uname spells it: armv7l, x86_64.
    machine: str
    kernel: str
    userland: str
    # What gave `userland`: as a rule, the path of an executable.
    witness: str
    emulated: bool


def arch_of_machine(machine: str) -> str:
    if re.fullmatch(r"i[3-6]86|x86", machine):
        return "386"
    if re.fullmatch(r"arm(v[0-9]\w*)?", machine):
        return "arm"
    return normalize("linux", machine).arch


def read_architectures(root: HostRoot, cpu: CpuInfo | None) -> Architectures:
    header = HostRoot().head(sys.executable, elf.HEADER_SIZE) or b""
    own = elf.architecture_of(header) or arch_of_machine(os.uname().machine)
    # uname follows `setarch` and qemu. This file does not, but came only with Linux 6.1.
    machine = root.text("proc/sys/kernel/arch") or _machine_from_uname(own, cpu)
    if not re.fullmatch(r"[\w-]{1,32}", machine, re.ASCII):
        raise ValueError(f"/proc/sys/kernel/arch holds {quote(machine)}, which is not an architecture")
    kernel = arch_of_machine(machine)
    # The interpreter says nothing about a tree that was copied from another kind of machine.
    speaks_for_host = _is_native(own, kernel) or root.has_this_kernel()
    fallback = (own, "the agent's interpreter") if speaks_for_host else (kernel, "the kernel")
    userland, witness = _host_userland(root) or fallback
    running = (userland, own) if root.is_own else (userland,)
    emulated = not all(_is_native(each, kernel) for each in running)
    return Architectures(machine, kernel, userland, witness, emulated)


def _is_native(program: str, kernel: str) -> bool:
    return program in (kernel, _NARROW.get(kernel))


def _machine_from_uname(own: str, cpu: CpuInfo | None) -> str:
    """uname's answer, unless the agent's own executable or cpuinfo proves it wrong."""
    machine = os.uname().machine
    arch = arch_of_machine(machine)
    if cpu and cpu.family and cpu.family != _FAMILIES.get(arch, arch):
        features = cpu.shared_features or frozenset()
        return {
            "x86": "x86_64" if "lm" in features else "i686",
            "arm": "aarch64" if "fp" in features else "arm",
            "ppc": "ppc64le" if cpu.fields.get("cpu", "").startswith(("POWER", "Power")) else "ppc",
            "riscv": "riscv64",
            "loong": "loongarch64",
            "s390": "s390x",
        }[cpu.family]
    # Only an arm64 kernel says armv8l, to a process with the 32-bit personality.
    return "aarch64" if machine == "armv8l" else own if _NARROW.get(own) == arch else machine


def _host_userland(root: HostRoot) -> tuple[str, str] | None:
    for path in (f"{folder}/{name}" for name in _PROGRAMS for folder in _FOLDERS):
        try:
            arch = elf.architecture_of(root.head(path, elf.HEADER_SIZE) or b"")
        except OSError:
            continue
        if arch:
            return arch, f"/{path}"
    return None


def platform_of(architectures: Architectures, cpu: CpuInfo | None) -> Platform:
    if architectures.userland != "arm":
        return Platform("linux", architectures.userland)
    return Platform("linux", "arm", _arm_variant(architectures, cpu))


def _arm_variant(architectures: Architectures, cpu: CpuInfo | None) -> str:
    stated = cpu.fields.get("cpu architecture", "").lower() if cpu else ""
    if cpu and stated == "7" and cpu.fields.get("model name", "").lower().startswith("armv6-compatible"):
        # The first Raspberry Pis report 7, after their memory system.
        return "v6"
    if stated == "aarch64" or (not stated and architectures.kernel == "arm64"):
        return "v8"
    machine = os.uname().machine if architectures.emulated else architectures.machine
    found = re.match(r"[5-8]", stated or machine.removeprefix("armv"))
    return f"v{found[0]}" if found else "v7" if architectures.emulated else ""


def _facts(architectures: Architectures | None, host: Host) -> Found:
    if architectures is None:
        return dict.fromkeys(
            ("platform", "kernel_arch", "userland_arch", "userland_source", "emulated", "accepted_platforms")
        )
    platform = platform_of(architectures, host.result_of(CPUINFO_PROBE))
    return {
        "platform": str(platform),
        "kernel_arch": architectures.kernel,
        "userland_arch": architectures.userland,
        "userland_source": architectures.witness,
        "emulated": architectures.emulated,
        "accepted_platforms": tuple(map(str, accepted_by(platform))),
    }


def _labels(facts: Json) -> FactLabels:
    _, arch, variant = (*(facts["platform"] or "/").split("/"), "")[:3]
    # Without cpuinfo the variant is a guess from uname, which must not replace a measured one.
    measured = None if CPUINFO_PROBE.name in facts["failedProbes"] else variant
    return {**known({keys.ARCH: arch}), **only_on("arm", keys.VARIANT, measured, facts)}


def _rows(facts: Json) -> dict[str, object]:
    source = f"{', emulated' if facts['emulated'] else ''} (from {facts['userlandSource']})"
    return {
        "platform": facts["platform"] and facts["platform"] + source,
        "runtime accepts": facts["acceptedPlatforms"] and ", ".join(facts["acceptedPlatforms"]),
    }


PLATFORM_PROBE = Probe(
    "platform",
    lambda host: read_architectures(host.root, host.result_of(CPUINFO_PROBE)),
    _facts,
    (keys.ARCH, keys.VARIANT),
    _labels,
    _rows,
)
