"""Parses /proc/cpuinfo. The format is chosen by the data, never by the machine that runs this."""

import re
from collections import Counter

import msgspec

from agent.core import keys
from agent.host.arm_cores import arm_core_name
from agent.host.probes.probe import Probe
from agent.host.root import HostRoot

# 1,024 x86 threads take under 3 MiB.
MAX_CPUINFO = 8 * 2**20
_FAMILY_BY_FIELD = (
    ("bogomips per cpu", "s390"),
    ("flags", "x86"),
    ("cpu implementer", "arm"),
    ("cpu architecture", "arm"),
    ("hart", "riscv"),
    ("fpu revision", "loong"),
    ("timebase", "ppc"),
    ("clock", "ppc"),
)


class Core(msgspec.Struct, frozen=True):
    """What tells one kind of core from another."""

    model: str | None
    vendor: str | None
    part: str | None
    # None where cpuinfo lists none.
    features: frozenset[str] | None


class CpuInfo(msgspec.Struct, frozen=True):
    family: str | None
    # Each kind of core with its count, in the order of appearance.
    cores: tuple[tuple[Core, int], ...]
    # The first value of each field, by lower-case name.
    fields: dict[str, str]

    @property
    def shared_features(self) -> frozenset[str] | None:
        """A thread can move to any core, so only what all have is safe to use."""
        listed = [core.features for core, _ in self.cores if core.features is not None]
        return frozenset.intersection(*listed) if listed else None


def read_cpuinfo(root: HostRoot) -> CpuInfo | None:
    text = root.text("proc/cpuinfo", MAX_CPUINFO)
    if not text:
        return None
    cpu = parse_cpuinfo(text)
    if not cpu.cores:
        raise ValueError("/proc/cpuinfo lists no processor")
    return cpu


def parse_cpuinfo(text: str) -> CpuInfo:
    blocks: list[dict[str, str]] = []
    first: dict[str, str] = {}
    for line in text.splitlines():
        name, colon, value = line.partition(":")
        name, value = name.strip().lower(), value.strip()
        if not colon:
            continue
        if name == "processor" and value.isdigit():
            blocks.append({})
            continue
        # Old ARM kernels put the model under `Processor`.
        name = "model name" if name == "processor" else name
        first.setdefault(name, value)
        if blocks:
            blocks[-1].setdefault(name, value)
    family = next((family for name, family in _FAMILY_BY_FIELD if name in first), None)
    if family is None and first.get("isa", "").startswith(("rv", "loong")):
        family = "riscv" if first["isa"].startswith("rv") else "loong"
    if not blocks and family:
        stated = first.get("# processors", "")
        blocks = [{}] * (int(stated) if re.fullmatch("[0-9]{1,4}", stated) else 1)
    # Old ARM and s390 kernels list what the cores share only once.
    cores = Counter(_core(first | block, family) for block in blocks)
    return CpuInfo(family, tuple(cores.items()), first)


def _core(fields: dict[str, str], family: str | None) -> Core:
    vendor, part = fields.get("vendor_id") or fields.get("cpu implementer"), fields.get("cpu part")
    stated = fields.get("model name") or fields.get("uarch") or fields.get("cpu") or None
    return Core(arm_core_name(vendor, part) or stated, vendor, part, _features(fields, family))


def _features(fields: dict[str, str], family: str | None) -> frozenset[str] | None:
    if family == "riscv" and "isa" in fields:
        # Single letters, then named extensions. Older kernels put no `_` before the first of those.
        base, *extensions = re.sub(r"^(rv[0-9]+[a-wy]*)(?=[xz])", r"\1_", fields["isa"].lower()).split("_")
        return frozenset((*re.sub(r"^rv[0-9]+", "", base), *filter(None, extensions)))
    if family == "ppc":
        return frozenset({"altivec"} if "altivec supported" in fields.get("cpu", "") else ())
    return frozenset((fields.get("flags") or fields.get("features") or "").split()) or None


CPUINFO_PROBE = Probe(
    "cpu", lambda host: read_cpuinfo(host.root), informs=(keys.VARIANT, keys.CPU_LEVEL, keys.ATOMICS)
)
