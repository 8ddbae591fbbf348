"""The repository that a release's paths start from, and that they may not leave."""

import contextlib
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from agent.core.errors import InputError, quote
from agent.inputs.documents import parse_documents
from agent.inputs.folders import is_below, is_excluded
from agent.inputs.kustomize import NotRenderedError, without_login
from agent.inputs.text import MAX_FILE_BYTES, decode
from agent.inputs.unpacking import Manifest

_PATH = re.compile(r'(?:"(?:path|chart)":"|"\$\w+/)([./]*\w[\w./-]*)"')


class Checkout(msgspec.Struct, frozen=True):
    # Real paths. They differ where only a part of a repository was given, and nothing shows where it ends.
    root: str
    boundary: str
    # The names of the repositories that Git fetches this one from.
    remotes: frozenset[str] = frozenset()

    def holds(self, real: str) -> bool:
        path = Path(real)
        # Git's own folder may hold the token of a CI job.
        return path.is_relative_to(self.boundary) and ".git" not in path.relative_to(self.boundary).parts

    def find(self, path: str, start: str = "") -> str:
        """The real path, which need not exist. One that begins with a slash starts at the root."""
        base = self.root if path.startswith("/") else start or self.root
        if "\0" in path or not self.holds(real := os.path.realpath(os.path.join(base, path.lstrip("/")))):
            raise NotRenderedError(f"{quote(path)} lies outside {shown(self.boundary)}")
        return real

    def read(self, path: str) -> bytes:
        if not self.holds(os.path.realpath(path)):
            raise NotRenderedError(f"{shown(path)} leads outside {shown(self.boundary)}")
        if not os.path.isfile(path) or os.path.getsize(path) > MAX_FILE_BYTES:
            raise InputError(f"{shown(path)} is no file of at most {MAX_FILE_BYTES // 2**20} MiB")
        return Path(path).read_bytes()

    def read_values(self, path: str) -> bytes:
        """Checked here, where a mistake can still be given with its file."""
        parse_documents(decode(content := self.read(path), shown(path)), shown(path))
        return content

    def excludes(self, real: str, patterns: Sequence[str]) -> bool:
        above = (str(each) for each in (Path(real), *Path(real).parents))
        return any(
            is_excluded(shown(each), self.root, patterns) for each in above if is_below(each, self.root)
        )

    def require_source(self, url: str, path: str) -> None:
        """Raises if `url` is another repository. A fork keeps its name, so only that is compared."""
        if url and self.remotes:
            is_this = _name_of(url) in self.remotes
        else:
            # Every repository has a root, so that path alone shows nothing.
            is_this = bool(path.strip("./")) and os.path.exists(self.find(path))
        if not is_this:
            source = without_login(url) or "its source"
            raise NotRenderedError(f"it takes {quote(path or '.')} from {source}, which is not this checkout")


def shown(real: str) -> str:
    relative = os.path.relpath(real)
    return real if relative.startswith("../../") else relative


def checkout_of(given: str, manifests: Iterable[Manifest]) -> Checkout:
    """`given` is a folder. It may be a repository, a part of one, or an export that lies in another one."""
    start = Path(os.path.realpath(given))
    above = [start, *start.parents]
    top = top_of(start)
    specs = (msgspec.json.encode(each.data.get("spec")).decode() for each in manifests)
    paths = {path.lstrip("/") for spec in specs for path in _PATH.findall(spec)}

    def paths_found(root: Path) -> int:
        found = (os.path.normpath(root / path) for path in paths)
        return sum(
            Path(each).is_relative_to(root if top else start) and os.path.exists(each) for each in found
        )

    root = max(above[: above.index(top) + 1] if top else above, key=paths_found)
    root = root if paths_found(root) else top or start
    return Checkout(str(root), str(root if top else start), _remotes(root))


def top_of(start: Path) -> Path | None:
    return next((each for each in (start, *start.parents) if (each / ".git").exists()), None)


def _remotes(root: Path) -> frozenset[str]:
    with contextlib.suppress(OSError, ValueError):
        folder = root / ".git"
        if folder.is_file():
            # A worktree's or a submodule's.
            folder = root / folder.read_text().removeprefix("gitdir:").strip()
            folder = folder if (folder / "config").exists() else folder.parent.parent
        return frozenset(
            map(
                _name_of,
                re.findall(r"(?m)^\s*url\s*=\s*(\S+)", (folder / "config").read_text(errors="replace")),
            )
        )
    return frozenset()


def _name_of(url: str) -> str:
    return re.split("[/:]", url.lower().rstrip("/").removesuffix(".git").rstrip("/"))[-1]
