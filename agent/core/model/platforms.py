"""OCI platforms, and which of them containerd accepts on a node."""

import re
from collections.abc import Collection, Iterable

import msgspec

from agent.core.errors import did_you_mean, quote

# Other spellings of an architecture, with the variant that they imply.
_ALIASES = {
    "x86_64": ("amd64", ""),
    "x86-64": ("amd64", ""),
    "i386": ("386", ""),
    "aarch64": ("arm64", ""),
    "armhf": ("arm", "v7"),
    "armel": ("arm", "v6"),
    "loongarch64": ("loong64", ""),
}
_DEFAULT_VARIANTS = {
    "amd64": ("v1",),
    "arm64": ("v8", "v8.0"),
    "386": ("sse2",),
    "ppc64le": ("power8",),
    "riscv64": ("rva20u64",),
}
ARM_VARIANTS = ("v8", "v7", "v6", "v5")
_SYSTEMS = (
    "linux",
    "windows",
    "darwin",
    "freebsd",
    "netbsd",
    "openbsd",
    "solaris",
    "illumos",
    "aix",
    "wasi",
    "wasip1",
    "wasip2",
)
_ARCHITECTURES = (
    *("amd64", "386", "arm64", "arm", "riscv64", "ppc64le", "ppc64", "ppc", "s390x", "s390", "loong64"),
    *("mips", "mipsle", "mips64", "mips64le", "sparc64", "wasm"),
)
_MAX_LENGTH = 4096


class Platform(msgspec.Struct, frozen=True, order=True, gc=False):
    os: str
    arch: str
    variant: str = ""

    def __str__(self) -> str:
        return "/".join(part for part in (self.os, self.arch, self.variant) if part)


def normalize(os: str, arch: str, variant: str = "") -> Platform:
    arch, variant = arch.lower(), variant.lower()
    arch, implied = _ALIASES.get(arch, (arch, ""))
    variant = implied or (f"v{variant}" if variant.isdigit() else variant)
    if arch == "arm":
        variant = variant or "v7"
    return Platform(os.lower(), arch, "" if variant in _DEFAULT_VARIANTS.get(arch, ()) else variant)


def parse_platforms(text: str) -> tuple[Platform, ...]:
    """Read a comma-separated list. Raises ValueError with the cause."""
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"it is longer than {_MAX_LENGTH} characters")
    platforms = [parse_platform(entry.strip()) for entry in text.split(",") if entry.strip()]
    if not platforms:
        raise ValueError("it lists no platform")
    return tuple(sorted(set(platforms)))


def format_platforms(platforms: Iterable[Platform]) -> str:
    return ",".join(map(str, platforms))


def parse_platform(text: str) -> Platform:
    found = re.fullmatch(r"([\w-]+)/([\w-]+)(?:/([\w.-]+))?", text, re.ASCII)
    if not found:
        raise ValueError(
            f"{quote(text)} is not os/architecture or os/architecture/variant, like linux/arm/v7"
        )
    platform = normalize(*found.groups(""))
    for noun, value, known in (
        ("OS", platform.os, _SYSTEMS),
        ("architecture", platform.arch, _ARCHITECTURES),
    ):
        if value not in known:
            raise ValueError(f"{quote(text)} names an unknown {noun}{did_you_mean(value, known)}")
    if platform.arch == "arm" and platform.variant not in ARM_VARIANTS:
        raise ValueError(f"{quote(text)} names an unknown variant; arm has v5 to v8")
    return platform


def accepted_by(node: Platform) -> tuple[Platform, ...]:
    """What the runtime would pull, best first. It asks for plain amd64 or arm64, whatever the CPU's level."""
    if node.arch == "arm" and node.variant in ARM_VARIANTS:
        return tuple(
            Platform(node.os, "arm", each) for each in ARM_VARIANTS[ARM_VARIANTS.index(node.variant) :]
        )
    if node.variant:
        return (node, *accepted_by(Platform(node.os, node.arch)))
    if node.arch == "arm64":
        return (node, *accepted_by(Platform(node.os, "arm", "v8")))
    if node.arch == "amd64":
        return node, Platform(node.os, "386")
    return (node,)


def runs_natively(offered: Collection[Platform], node: Platform) -> bool:
    """Whether the node would pull one of these without falling back to another architecture."""
    return any(each in offered and each.arch == node.arch for each in accepted_by(node))
