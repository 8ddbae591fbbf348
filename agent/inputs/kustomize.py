"""Kustomizations: what each refers to, and running kustomize or helm. Nothing here does their work."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from agent.core.errors import InputError, quote
from agent.core.model.wire import Json
from agent.inputs.documents import parse_documents
from agent.inputs.text import MAX_FILE_BYTES, decode, read_text

FILE_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
RENDER_SECONDS = 120
_PROGRAMS = (("kustomize", "build"), ("kubectl", "kustomize"))
_REMOTE = re.compile(r"(?i)[a-z][a-z0-9+.-]*://|git::|gh:|[\w.-]+@[\w.-]+[:/]|github\.com[:/]")
_LISTS = ("resources", "bases")
_PLUG_INS = ("generators", "transformers", "validators")
_PATCHES = ("patches", "patchesStrategicMerge", "patchesJson6902", "paths", "path")
_DATA = ("crds", "configurations", "openapi", "replacements", "envs", "env", "targetFilePath")
_MAX_COMPLAINT = 600


class NotRenderedError(InputError):
    """Nothing is wrong with the kustomization, but it cannot be rendered here."""


class Kustomization(msgspec.Struct, frozen=True):
    file: str
    data: Json = {}
    # Why the file could not be read.
    flaw: str = ""

    @property
    def folder(self) -> str:
        return os.path.dirname(self.file) or "."

    @property
    def is_component(self) -> bool:
        return self.data.get("kind") == "Component"

    @property
    def only_lists(self) -> bool:
        said = {key for key, value in self.data.items() if value}
        return said <= {"apiVersion", "kind", "metadata", *_LISTS}

    @property
    def listed(self) -> list[str]:
        return [self.path_of(each) for each in _references(self.data, _LISTS)]

    @property
    def patches(self) -> list[str]:
        return [self.path_of(each) for each in _references(self.data, _PATCHES)]

    def path_of(self, reference: str) -> str:
        return os.path.normpath(os.path.join(os.path.realpath(self.folder), reference))


def kustomization_in(folder: str) -> Kustomization | None:
    for file in filter(os.path.isfile, (os.path.join(folder, name) for name in FILE_NAMES)):
        try:
            documents = parse_documents(read_text(file), file)
        except InputError as error:
            return Kustomization(file, flaw=str(error))
        data = documents[0].data if documents else {}
        if not isinstance(data, dict):
            return Kustomization(file, flaw=f"{file}: is not a kustomization")
        # Flux has a kind of the same name, and people give its files this name too.
        if not str(data.get("apiVersion")).startswith("kustomize.toolkit.fluxcd.io/"):
            return Kustomization(file, data)
    return None


class Tree:
    """A kustomization, with all that it refers to, also through its bases."""

    def __init__(self, root: Kustomization) -> None:
        self.root = root
        # By real path. The root is the first.
        self.members: dict[str, Kustomization] = {}
        self.files: set[str] = set()
        # Real paths: of the files in its folder that its controller is told to leave out.
        self.passed_over: set[str] = set()
        self.remote: list[str] = []
        self.flaws: list[str] = []
        # Each local one as it is written, with the real path of the folder that it starts from.
        self.references: list[tuple[str, str]] = []
        self.builds_plug_ins = False
        self._visit(root, holds_plug_ins=False)

    def _visit(self, each: Kustomization, *, holds_plug_ins: bool) -> None:
        if self.members.setdefault(os.path.realpath(each.folder), each) is not each:
            return
        self.files.add(os.path.realpath(each.file))
        self.flaws += [each.flaw] if each.flaw else []
        data = each.data
        for reference in _references(data, (*_LISTS, "components")):
            self._follow(each, reference, is_plug_in=holds_plug_ins)
        for reference in _references(data, _PLUG_INS):
            self._follow(each, reference, is_plug_in=True)
        for inline in filter(_is_inline, _values(data, _PLUG_INS)):
            self._note_plug_ins(inline, each.file)
        self._note_files(each, data)

    def _follow(self, owner: Kustomization, reference: str, *, is_plug_in: bool) -> None:
        path = owner.path_of(reference)
        if _REMOTE.match(reference):
            self.remote.append(reference)
            return
        self.references.append((os.path.realpath(owner.folder), reference))
        if base := kustomization_in(path):
            self.builds_plug_ins |= is_plug_in
            self._visit(base, holds_plug_ins=is_plug_in)
        elif os.path.isfile(path):
            self.files.add(os.path.realpath(path))
            if is_plug_in:
                self._note_plug_ins(None, path)
        else:
            # Older releases of kustomize take whatever they cannot find for a Git address.
            self.flaws.append(
                f"{owner.file}: {quote(reference)} is neither a file nor a folder with a kustomization"
            )

    def _note_plug_ins(self, text: str | None, file: str) -> None:
        """A plug-in's config names files as a kustomization does, relative to the one that uses it."""
        try:
            documents = parse_documents(text or read_text(file), file)
        except InputError as error:
            self.flaws.append(str(error))
            return
        for data in (each.data for each in documents if isinstance(each.data, dict)):
            for user in list(self.members.values()):
                self._note_files(user, data)

    def _note_files(self, owner: Kustomization, data: Json) -> None:
        generators = _values(data, ("configMapGenerator", "secretGenerator"))
        for source in (data, *(each for each in generators if isinstance(each, dict))):
            # Only a generator's file may be written as KEY=PATH.
            keyed = (re.sub(r"^[^=]+=", "", each) for each in _references(source, ("files",)))
            for path in (*_references(source, (*_PATCHES, *_DATA)), *keyed):
                if _REMOTE.match(path):
                    self.remote.append(path)
                else:
                    self.references.append((os.path.realpath(owner.folder), path))
                    self.files.add(os.path.realpath(owner.path_of(path)))

    @property
    def only_lists(self) -> bool:
        return not self.remote and all(each.only_lists for each in self.members.values())

    def listed_files(self) -> Iterator[str]:
        """For a tree that `only_lists`, as paths that start like the root's."""
        start = os.path.realpath(self.root.folder)
        for path in (path for each in self.members.values() for path in each.listed if os.path.isfile(path)):
            yield os.path.join(self.root.folder, os.path.relpath(path, start))

    def require_renderable(self, *, may_fetch: bool) -> None:
        folder = self.root.folder
        if self.flaws:
            raise InputError(self.flaws[0])
        if any(_as_list(each.data.get("helmCharts")) for each in self.members.values()):
            raise NotRenderedError(
                f"{folder}: is not rendered, since it has Helm charts; "
                f"use `kubectl kustomize --enable-helm {shlex.quote(folder)} | nodemuster check -f -`"
            )
        if self.remote and not may_fetch:
            raise NotRenderedError(
                f"{folder}: is not rendered, since it refers to {without_login(self.remote[0])}; "
                "--fetch-remote lets kustomize fetch that"
            )


def is_remote(reference: str) -> bool:
    return bool(_REMOTE.match(reference)) and not os.path.exists(reference)


def find_program() -> tuple[str, str] | None:
    return next(((path, verb) for name, verb in _PROGRAMS if (path := shutil.which(name))), None)


def render(program: tuple[str, str], target: str) -> str:
    try:
        return run("kustomize", [*program, target if is_remote(target) else os.path.abspath(target)])
    except InputError as error:
        raise type(error)(f"{without_login(target)}: {error}") from None


def run(tool: str, command: Sequence[str], folder: str = "", env: Mapping[str, str] | None = None) -> str:
    try:
        result = subprocess.run(
            command,
            cwd=folder or None,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=RENDER_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise NotRenderedError(f"{tool} did not finish in {RENDER_SECONDS} s") from None
    except (OSError, ValueError) as error:
        raise NotRenderedError(f"cannot run {command[0]}: {getattr(error, 'strerror', error)}") from None
    if result.returncode:
        text = result.stderr.decode(errors="replace")
        lines = (text.replace(f"{folder}/", "") if folder else text).splitlines()
        # Notices about deprecated fields start with #.
        said = " ".join(each.strip() for each in lines if each and not each.startswith(("#", "Use --debug")))
        cause = without_login(said).removeprefix("Error: ")[:_MAX_COMPLAINT]
        raise InputError(f"{tool} cannot render it: {cause or f'exit status {result.returncode}'}")
    if len(result.stdout) > MAX_FILE_BYTES:
        raise InputError(f"it renders to more than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    return decode(result.stdout, "its output")


def without_login(text: str) -> str:
    return re.sub(r"://[^/@\s]*@", "://", text)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _values(data: Json, keys: Iterable[str]) -> Iterator[Any]:
    # kustomize takes its keys in any case, and folds them as Unicode does.
    wanted = {key.casefold() for key in keys}
    return (item for key, value in data.items() if key.casefold() in wanted for item in _as_list(value))


def _is_inline(value: object) -> bool:
    # kustomize would take any text for a path too, if that led to a file.
    if not isinstance(value, str) or "/../" in value:
        return False
    return "\n" in value.strip() or value.lstrip().startswith("{")


def _references(data: Json, keys: Iterable[str]) -> Iterator[str]:
    for item in _values(data, keys):
        if isinstance(item, dict):
            yield from _references(item, ("path",))
        elif isinstance(item, str) and not _is_inline(item) and "\0" not in item:
            yield item
