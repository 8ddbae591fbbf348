"""What the kernel and the loader read of an ELF file. Like them, it goes by segments and not by sections.

The kernel version in a program's ABI tag is not read, since newer loaders ignore it.
"""

import re
from collections.abc import Iterator
from typing import Any, cast

import msgspec
from elftools.common.utils import struct_parse
from elftools.elf.elffile import ELFFile
from elftools.elf.notes import iter_notes

from agent.core.model.images import Need
from agent.fleet.images import signals
from agent.fleet.images.errors import ImageError
from agent.fleet.images.segments import WRITE, Loaded, Segment
from agent.fleet.images.window import Window

# By machine, class and whether it is little-endian.
_ARCHITECTURES = {
    ("EM_X86_64", 64, True): "amd64",
    ("EM_386", 32, True): "386",
    ("EM_AARCH64", 64, True): "arm64",
    ("EM_ARM", 32, True): "arm",
    ("EM_RISCV", 64, True): "riscv64",
    ("EM_PPC64", 64, True): "ppc64le",
    ("EM_PPC64", 64, False): "ppc64",
    ("EM_PPC", 32, False): "ppc",
    ("EM_S390", 64, False): "s390x",
    ("EM_S390", 32, False): "s390",
    ("EM_LOONGARCH", 64, True): "loong64",
    ("EM_MIPS", 32, False): "mips",
    ("EM_MIPS", 32, True): "mipsle",
    ("EM_MIPS", 64, False): "mips64",
    ("EM_MIPS", 64, True): "mips64le",
    ("EM_SPARCV9", 64, False): "sparc64",
}
_MAX_SEGMENTS, _MAX_TAGS, _MAX_SECTIONS = 256, 2048, 256
_MAX_NAME, _MAX_PATHS, _MAX_TEXT = 512, 2**14, 2**17
_WEAK = 2


class Elf(msgspec.Struct, frozen=True, omit_defaults=True):
    # Empty where the header does not tell.
    architecture: str = ""
    # False for an object file, a core dump, and a file that is cut short.
    is_loadable: bool = True
    # False for most libraries.
    has_entry: bool = True
    # Why all that follows is unknown.
    flaw: str = ""
    loader: str = ""
    soname: str = ""
    libraries: tuple[str, ...] = ()
    rpath: str | None = None
    runpath: str | None = None
    # The symbol versions that it defines, and those that it wants from each library.
    versions: frozenset[str] = frozenset()
    wanted_versions: tuple[tuple[str, str], ...] = ()
    # The smallest `p_align`.
    alignment: int = 0
    # What it takes to map it, and to run it. Their `file` is empty.
    layout: tuple[Need, ...] = ()
    needs: tuple[Need, ...] = ()
    # Of glibc's loader: its list of libraries, and where it looks last.
    cache_path: str = "/etc/ld.so.cache"
    built_in_folders: tuple[str, ...] = ()
    # Of BusyBox: the commands that it holds.
    applets: frozenset[str] = frozenset()

    @property
    def is_glibc_loader(self) -> bool:
        return self.soname.startswith("ld") and any(each.startswith("GLIBC_") for each in self.versions)


def read_elf(file: Window) -> Elf:
    architecture = ""
    # No header is shorter.
    if file.size < 52:
        return Elf(is_loadable=False)
    try:
        elf = ELFFile(cast(Any, file))
        architecture = _architecture_of(elf)
        if elf["e_type"] not in ("ET_EXEC", "ET_DYN"):
            return Elf(architecture, is_loadable=False)
        if not architecture:
            return Elf(flaw="is for an unknown kind of machine")
        return _Parser(elf, file).parse(architecture)
    except _CutShortError:
        return Elf(architecture, is_loadable=False)
    except ImageError:
        raise
    except Exception:
        # pyelftools raises errors of many kinds on malformed input.
        return Elf(architecture, flaw="is a malformed ELF file")


def _architecture_of(elf: ELFFile) -> str:
    """Empty for another mode of a known machine, such as x32, which some kernels run."""
    machine = elf["e_machine"]
    if any(machine == known for known, _, _ in _ARCHITECTURES):
        return _ARCHITECTURES.get((machine, elf.elfclass, elf.little_endian), "")
    return machine.removeprefix("EM_").lower() if isinstance(machine, str) else f"machine-{machine}"


class _CutShortError(Exception):
    pass


class _Parser:
    def __init__(self, elf: ELFFile, file: Window) -> None:
        self._elf, self._file, self._structs = elf, file, cast(Any, elf.structs)
        if not 0 < elf["e_phnum"] <= _MAX_SEGMENTS:
            raise ValueError("too many segments")
        if elf["e_phoff"] + elf["e_phnum"] * self._structs.Elf_Phdr.sizeof() > file.size:
            raise _CutShortError
        self._headers = [
            self._at(self._structs.Elf_Phdr, elf["e_phoff"] + n * elf["e_phentsize"])
            for n in range(elf["e_phnum"])
        ]
        fields = ("p_offset", "p_vaddr", "p_filesz", "p_memsz", "p_flags", "p_align")
        segments = [Segment(*(each[field] for field in fields)) for each in self._of_type("PT_LOAD")]
        # A program may run without the end of a segment, but not without all of its variables.
        if any(each.flags & WRITE and each.file_size and each.offset > file.size + 4096 for each in segments):
            raise _CutShortError
        if not segments or any(each.file_size and each.end > file.size for each in segments):
            raise ValueError("cut short")
        self._loaded = Loaded(file, segments)
        self._tags: dict[str, list[int]] = {}
        for tag in self._dynamic_entries():
            self._tags.setdefault(tag["d_tag"], []).append(tag["d_val"])
        self._text_left = _MAX_TEXT

    def parse(self, architecture: str) -> Elf:
        if b"UPX!" in self._file.at(0, 1024):
            return Elf(architecture, flaw="is packed with UPX")
        loaders = (self._string_at(each["p_offset"], _MAX_NAME) for each in self._of_type("PT_INTERP"))
        elf = Elf(
            architecture,
            has_entry=self._elf["e_entry"] != 0,
            loader=next(loaders, ""),
            soname=next(self._strings("DT_SONAME"), ""),
            libraries=tuple(self._strings("DT_NEEDED")),
            rpath=next(self._strings("DT_RPATH", _MAX_PATHS), None),
            runpath=next(self._strings("DT_RUNPATH", _MAX_PATHS), None),
            versions=frozenset(self._versions()),
            wanted_versions=tuple(self._wanted_versions()),
            alignment=min(each.alignment for each in self._loaded.segments),
            layout=tuple(signals.layout_of(self._loaded, architecture)),
            needs=tuple(
                signals.needs_of(
                    self._loaded,
                    architecture,
                    x86_levels=self._x86_levels() if architecture == "amd64" else 0,
                    arm_tag=self._arm_tag() if architecture == "arm" else 0,
                )
            ),
        )
        if elf.is_glibc_loader:
            return self._with_built_in_paths(elf)
        return msgspec.structs.replace(elf, applets=self._applets())

    def _at(self, struct: Any, offset: int) -> Any:
        return struct_parse(struct, cast(Any, self._file), offset)

    def _of_type(self, type_: str) -> list[Any]:
        return [each for each in self._headers if each["p_type"] == type_]

    def _dynamic_entries(self) -> Iterator[Any]:
        for header in self._of_type("PT_DYNAMIC")[-1:]:
            start, size = self._loaded.offset_of(header["p_vaddr"]), self._structs.Elf_Dyn.sizeof()
            for n in range(_MAX_TAGS):
                if (tag := self._at(self._structs.Elf_Dyn, start + n * size))["d_tag"] == "DT_NULL":
                    return
                yield tag
            raise ValueError("too many tags")

    def _string_at(self, offset: int, limit: int) -> str:
        text, end, _ = self._file.at(offset, limit).partition(b"\0")
        self._text_left -= len(text) + 16
        if not end or self._text_left < 0:
            raise ValueError("too much text")
        return text.decode(errors="backslashreplace")

    def _string(self, index: int, limit: int = _MAX_NAME) -> str:
        return self._string_at(self._loaded.offset_of(self._tags["DT_STRTAB"][-1] + index), limit)

    def _strings(self, tag: str, limit: int = _MAX_NAME) -> Iterator[str]:
        return (self._string(index, limit) for index in self._tags.get(tag, ()))

    def _chain(self, struct: Any, offset: int, link: str) -> Iterator[tuple[int, Any]]:
        """Each entry gives the distance to the next."""
        while True:
            entry = self._at(struct, offset)
            yield offset, entry
            if not entry[link]:
                return
            offset += entry[link]

    def _versions(self) -> Iterator[str]:
        for address in self._tags.get("DT_VERDEF", ())[-1:]:
            for at, entry in self._chain(
                self._structs.Elf_Verdef, self._loaded.offset_of(address), "vd_next"
            ):
                yield self._string(self._at(self._structs.Elf_Verdaux, at + entry["vd_aux"])["vda_name"])

    def _wanted_versions(self) -> Iterator[tuple[str, str]]:
        for address in self._tags.get("DT_VERNEED", ())[-1:]:
            for at, entry in self._chain(
                self._structs.Elf_Verneed, self._loaded.offset_of(address), "vn_next"
            ):
                for _, version in self._chain(self._structs.Elf_Vernaux, at + entry["vn_aux"], "vna_next"):
                    wanted = self._string(entry["vn_file"]), self._string(version["vna_name"])
                    if not version["vna_flags"] & _WEAK:
                        yield wanted

    def _x86_levels(self) -> int:
        """A bit for each level. Never ISA_1_USED, which also counts code that is chosen at run time."""
        levels = 0
        # The properties are the only notes that are aligned to 8 bytes.
        for header in self._of_type("PT_GNU_PROPERTY") or self._of_type("PT_NOTE"):
            if header["p_align"] == 8:
                for note in iter_notes(self._elf, header["p_offset"], header["p_filesz"]):
                    if note["n_type"] == "NT_GNU_PROPERTY_TYPE_0" and note["n_name"] == "GNU":
                        for each in note["n_desc"]:
                            if each["pr_type"] == "GNU_PROPERTY_X86_ISA_1_NEEDED":
                                levels |= each["pr_data"]
        return levels

    def _arm_tag(self) -> int:
        """Tag_CPU_arch. It is in a section, which a program that runs may have lost."""
        elf = self._elf
        try:
            for n in range(min(elf["e_shnum"], _MAX_SECTIONS)):
                header = self._at(self._structs.Elf_Shdr, elf["e_shoff"] + n * elf["e_shentsize"])
                if header["sh_type"] == "SHT_ARM_ATTRIBUTES":
                    for vendor in cast(Any, elf.get_section(n)).iter_subsections("aeabi"):
                        for scope in vendor.iter_subsubsections("TAG_FILE"):
                            return next(
                                (int(each.value) for each in scope.iter_attributes("TAG_CPU_ARCH")), 0
                            )
        except ImageError:
            raise
        except Exception:
            return 0
        return 0

    def _with_built_in_paths(self, loader: Elf) -> Elf:
        """Each build of glibc has its own. They are plain strings, and each folder ends in a slash."""
        texts = [
            each for each in self._file.at(0, 2**20).split(b"\0") if each.endswith((b"/", b"/ld.so.cache"))
        ]
        found = (re.search(rb"/[\w.+/-]+\Z", each[-256:]) for each in texts[:256])
        paths = dict.fromkeys(each[0].decode() for each in found if each)
        return msgspec.structs.replace(
            loader,
            built_in_folders=tuple(each for each in paths if each.endswith("/") and "/lib" in each)[:16],
            cache_path=next((each for each in paths if not each.endswith("/")), loader.cache_path),
        )

    def _applets(self) -> frozenset[str]:
        start = self._loaded.find(b"[\0[[\0") if self._file.size < 2**23 else None
        names = start is not None and re.match(rb"(?:[\w.[-]+\0)+", self._file.at(start, 2**13))
        return frozenset(names[0].decode().split("\0")[:-1] if names else ())
