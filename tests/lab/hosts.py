"""Fixture hosts: folders for `--host-root`, kept as one text file each in tests/fixtures/hosts.

`== PATH` starts a file, and the lines below it are its text. `== PATH = TEXT` is a file of one line, and
`== PATH -> TARGET` a symlink. After the path, `(elf arm64)` makes the start of an executable, `(strings)`
ends each line with a NUL as a device tree does, and `(4 cores)` repeats the text with `{n}` counting from 0.
"""

import re
import struct
from pathlib import Path

from tests.lab import PROJECT

FIXTURES = PROJECT / "tests/fixtures/hosts"
_HEADING = re.compile(r"(?P<path>\S+)(?: \((?P<form>[^)]+)\))?(?: = (?P<line>.*)| -> (?P<target>.+))?")
# e_machine, word size and byte order.
_ELF = {
    "386": (3, 32, "<"),
    "amd64": (62, 64, "<"),
    "arm": (40, 32, "<"),
    "arm64": (183, 64, "<"),
    "loong64": (258, 64, "<"),
    "ppc64": (21, 64, ">"),
    "ppc64le": (21, 64, "<"),
    "riscv64": (243, 64, "<"),
    "s390x": (22, 64, ">"),
}


def lay_out(name, folder):
    """Writes the fixture host of this name into `folder`, and returns that."""
    folder = Path(folder)
    for section in re.split(r"^== ", (FIXTURES / f"{name}.txt").read_text(), flags=re.MULTILINE)[1:]:
        heading, _, body = section.partition("\n")
        found = _HEADING.fullmatch(heading)
        if found["target"]:
            _vacate(folder / found["path"]).symlink_to(found["target"])
        else:
            write(folder, {found["path"]: _content(found["form"] or "", found["line"] or body.strip("\n"))})
    return folder


def write(folder, files):
    """Adds or replaces files, given as text or bytes by path. None removes one."""
    for path, content in files.items():
        file = _vacate(Path(folder) / path)
        if content is not None:
            file.write_bytes(content.encode() if isinstance(content, str) else content)
            file.chmod(0o755 if file.parent.name.endswith("bin") else 0o644)
    return Path(folder)


def elf_header(arch):
    machine, bits, order = _ELF[arch]
    identity = b"\x7fELF" + bytes((bits // 32, 1 if order == "<" else 2, 1))
    return (identity.ljust(16, b"\0") + struct.pack(f"{order}HHI", 3, machine, 1)).ljust(64, b"\0")


def _content(form, text):
    if form.startswith("elf "):
        return elf_header(form.removeprefix("elf "))
    if form == "strings":
        return text.replace("\n", "\0") + "\0"
    if form.endswith(" cores"):
        return "".join(text.replace("{n}", str(n)) + "\n\n" for n in range(int(form.split()[0])))
    assert not form, f"unknown form: {form}"
    return text + "\n"


def _vacate(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)
    return file


RELEASE = "6.8.0-1010-raspi"


def modules(loaded=(), built_in=(), installed=(), release=RELEASE):
    """The files of a host with these modules, for `write`."""
    return {
        "proc/sys/kernel/osrelease": release,
        "proc/modules": "".join(f"{each} 16384 0 - Live 0x0\n" for each in loaded),
        f"lib/modules/{release}/modules.builtin": "".join(f"kernel/a/{each}.ko\n" for each in built_in),
        f"lib/modules/{release}/modules.dep": "".join(
            f"kernel/b/{each}.ko.zst: kernel/c.ko.xz\n" for each in (*loaded, *installed)
        ),
    }
