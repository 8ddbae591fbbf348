"""The platforms that this host can emulate."""

import re

from agent.core.model.platforms import Platform, normalize
from agent.host import elf
from agent.host.probes.probe import Probe
from agent.host.root import HostRoot

_BINFMT = "proc/sys/fs/binfmt_misc"


def read_binfmt_platforms(root: HostRoot) -> tuple[Platform, ...] | None:
    """Platforms that a registered emulator can run. The runtime does not pull them by itself."""
    entries = root.entries(_BINFMT)
    # The folder is empty where binfmt_misc is not mounted, though emulators may be registered.
    if not entries:
        return None
    if root.text(f"{_BINFMT}/status") == "disabled":
        return ()
    found = set()
    for entry in set(entries) - {"register", "status"}:
        rule = root.text(f"{_BINFMT}/{entry}") or ""
        magic = re.search(r"^magic ((?:[0-9a-f]{2})+)$", rule, re.MULTILINE)
        arch = elf.architecture_of(bytes.fromhex(magic[1])) if magic and rule.startswith("enabled") else None
        if arch:
            found.add(normalize("linux", arch))
    return tuple(sorted(found))


BINFMT_PROBE = Probe[tuple[Platform, ...]](
    "binfmt",
    lambda host: read_binfmt_platforms(host.root),
    facts=lambda found, _: {"binfmt_platforms": None if found is None else tuple(map(str, found))},
    rows=lambda facts: (
        {"binfmt adds": ", ".join(facts["binfmtPlatforms"])} if facts["binfmtPlatforms"] else {}
    ),
)
