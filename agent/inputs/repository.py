"""Finds the objects in the paths that a user names: files, folders and kustomizations."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from agent.core.errors import InputError, closest
from agent.core.results.reasons import name_some
from agent.inputs import kustomize, unrendered
from agent.inputs.documents import Document, TemplateError, parse_documents
from agent.inputs.folders import Contents, is_below, list_folder
from agent.inputs.kustomize import Kustomization, NotRenderedError, Tree, kustomization_in
from agent.inputs.rendering.builds import leaves
from agent.inputs.rendering.checkout import Checkout, checkout_of
from agent.inputs.rendering.claims import claims, unreached
from agent.inputs.rendering.entry import Entry
from agent.inputs.rendering.fence import Fence
from agent.inputs.rendering.flux import with_syncs
from agent.inputs.rendering.renderer import LocalChart, Renderer, documents_of
from agent.inputs.rivals import settle
from agent.inputs.rules import Deployed, Impact, Rules, Skip
from agent.inputs.saved import SNAPSHOT, SavedCluster, header_of, objects_in
from agent.inputs.text import MAX_FILE_BYTES, STDIN, SUFFIXES, display_name, glance, read_text
from agent.inputs.unpacking import Manifest, items_of, manifests_in

_GLANCED_BYTES = 2**20
_DEPLOYER = re.compile(r"\.toolkit\.fluxcd\.io/v|fluxcd\.controlplane\.io/v|argoproj\.io/v")


class Reader:
    def __init__(self, rules: Rules) -> None:
        self.manifests: list[Manifest] = []
        self.skipped: list[Skip] = []
        # What kustomize and helm rendered.
        self.rendered: list[str] = []
        self.released: list[str] = []
        self.brought: dict[str, list[Manifest]] = {}
        self.deployed = Deployed()
        self.empty_lists: list[str] = []
        self.rivals: list[tuple[Manifest, str]] = []
        self.saved: SavedCluster | None = None
        self._rules = rules
        self._entries: list[Entry] = []
        self._turn = 0
        # Real paths: of the files that have had their turn, and of those that the user named.
        self._done: set[str] = set()
        self._named: set[str] = set()
        self._patches_in = cache(_patches_in)
        self._contents = cache(partial(list_folder, exclude=rules.exclude, without_vendored=rules.renders))
        self._survey = cache(self._glance_at)
        self._renderer = Renderer(rules)
        self._charts: list[LocalChart] = []
        # The repository of the input that is being read, and the files that Flux's Kustomizations stand for.
        self._checkout = Checkout("", "")
        self._claimed: set[str] = set()
        self._fence: Fence | None = None
        self._built_ahead: dict[Tree, list[Any] | InputError] = {}

    def read(self, paths: Sequence[str]) -> None:
        self._named = set(map(_identity, paths))
        claimed = self._claim(paths) if self._rules.renders else {}
        for target in self._rules.kustomizations:
            with self._input(target):
                self._read_target(target)
        # `-f dir/*.yaml` names a kustomization together with its patches, which then need no turn.
        for path in sorted(paths, key=lambda each: os.path.basename(each) not in kustomize.FILE_NAMES):
            if _identity(path) not in self._done:
                with self._input(display_name(path)):
                    self._read_path(path)
        if self._rules.renders:
            self._render(claimed)
        entries = [
            each for each in self._entries if not self._rules.excludes(each.manifest.kind, each.manifest.name)
        ]
        self.manifests, self.rivals = settle(sorted(entries, key=lambda each: each.turn), self._rules)
        for rival, cause in self.rivals:
            self._skip_or_refuse(rival.document.file, cause, Impact.UNJUDGED)
        self.skipped += [
            unrendered.skip_release(each)
            for each in self.manifests
            if unrendered.is_release(each) and not (self._rules.renders and each.type in unrendered.RENDERED)
        ]
        self.skipped, self.rendered = list(dict.fromkeys(self.skipped)), list(dict.fromkeys(self.rendered))

    def _glance_at(self, path: str) -> list[Entry]:
        """The objects of Flux and Argo CD, as the files have them."""
        found: list[Manifest] = []
        for file in self._contents(path).files if os.path.isdir(path) else [path]:
            if _DEPLOYER.search(text := glance(file, _GLANCED_BYTES) or ""):
                with contextlib.suppress(InputError):
                    documents = (each for whole in parse_documents(text, file) for each in items_of(whole))
                    found += [one for each in documents for one in manifests_in(each)]
        found = with_syncs(each for each in found if _DEPLOYER.search(each.api_version))
        checkout = checkout_of(_folder_of(path), found)
        return [Entry(each, 0, checkout) for each in found]

    def _claim(self, paths: Sequence[str]) -> dict[str, set[str]]:
        """The files of a Kustomization or an Application are read only through it, since it changes them."""
        glanced = [each for path in paths if path != STDIN for each in self._survey(path)]
        claimed, self._entries = claims(glanced, self._rules)
        self._claimed = {file for files in claimed.values() for file in files}
        self._done |= self._claimed - self._named
        return claimed

    def _render(self, claimed: dict[str, set[str]]) -> None:
        renderer = self._renderer
        self._entries = renderer.expand(self._entries, self._charts, self.saved)
        # What a release uses is no stray file.
        self.skipped = [each for each in self.skipped if _identity(each.path) not in renderer.used]
        self.skipped += [*unreached(claimed, renderer.used), *renderer.skipped]
        self.rendered = [each for each in self.rendered if _identity(each) not in renderer.used]
        self.rendered += renderer.kustomized
        self.released, self.brought, self.deployed = renderer.released, renderer.brought, renderer.deployed

    @contextlib.contextmanager
    def _input(self, name: str) -> Iterator[None]:
        """Around the reading of one named input, which must not come to nothing."""
        start, objects, skips = len(self._entries), self._found, len(self.skipped)
        real, self._turn = _identity(name), self._turn + 1
        glanced = self._survey(name) if self._rules.renders and os.path.isdir(name) else []
        self._checkout = glanced[0].checkout if glanced else checkout_of(_folder_of(name), ())
        self._fence = Fence(_folder_of(name)) if self._rules.renders else None
        was_covered = os.path.isdir(name) and any(is_below(each, real) for each in self._done | self._named)
        yield
        added = self._entries[start:]
        if not glanced and (
            releases := [each.manifest for each in added if unrendered.is_release(each.manifest)]
        ):
            checkout = checkout_of(_folder_of(name), releases)
            self._entries[start:] = [replace(each, checkout=checkout) for each in added]
        skipped = self.skipped[skips:]
        is_empty = self._found == objects and not was_covered
        if self._rules.refuses_empty and is_empty and all(each.impact is Impact.NONE for each in skipped):
            notes = "".join(f"\n  {each.message}" for each in skipped if each.path != name)
            hint = "" if os.path.isdir(name) else "; did the command that renders it fail?"
            raise InputError(f"{name}: its contents hold no Kubernetes object{hint}{notes}")

    @property
    def _found(self) -> int:
        return len(self._entries) + len(self.empty_lists) + len(self._charts)

    def _read_path(self, path: str) -> None:
        if path != STDIN and os.path.isdir(path):
            self._done.add(_identity(path))
            self._read_folder(path)
        elif os.path.basename(path) in kustomize.FILE_NAMES and (
            found := kustomization_in(os.path.dirname(path) or ".")
        ):
            self._read_tree(Tree(found))
        elif os.path.isfile(path) and unrendered.stands_for_charts(path):
            if not self._rules.renders or unrendered.is_helmfile(path):
                raise InputError(unrendered.describe_chart(path))
            chart = _folder_of(path) if os.path.basename(path) == unrendered.CHART_FILE else path
            self._charts.append(LocalChart(chart, self._turn, self._checkout, is_named=True))
        elif re.match(r"https?://", path) and not os.path.exists(path):
            raise InputError(f"{kustomize.without_login(path)}: -f fetches no URL; download it first")
        else:
            self._read_file(path, is_named=True)

    def _read_target(self, target: str) -> None:
        if kustomize.is_remote(target):
            self._run_kustomize(target)
        elif found := kustomization_in(target):
            self._read_tree(Tree(found))
        else:
            raise InputError(f"{target}: is not a folder with a {kustomize.FILE_NAMES[0]}")

    def _read_folder(self, folder: str) -> None:
        found = self._contents(folder)
        if found == Contents():
            but = " that is not excluded" if self._rules.exclude else ""
            raise InputError(f"{folder}: holds no {', '.join(SUFFIXES)} file{but}")
        self._read_kustomizations(folder, found.kustomizations)
        for path in found.files:
            if _identity(path) in self._done or _identity(path) in self._named:
                continue
            owner = next(
                (each for each in reversed(found.kustomizations) if is_below(path, each.folder)), None
            )
            if owner:
                # What it does not list is not deployed. But Nodes are only ever there to be judged.
                impact = (
                    Impact.UNJUDGED
                    if unrendered.names_node(glance(path, MAX_FILE_BYTES) or "")
                    else Impact.NONE
                )
                cause = "that no kustomization uses" if impact is Impact.NONE else ""
                self.skipped.append(
                    Skip(path, f"skipped {path}: {owner.file} does not use it", impact, cause=cause)
                )
            else:
                with self._going_on(path):
                    self._read_file(path, is_named=False)
        self._note_rest(found)

    def _note_rest(self, found: Contents) -> None:
        for error in found.errors:
            self._skip_or_refuse(error.filename, f"{error.filename}: {error.strerror}", Impact.INVALID)
        if found.vendored:
            message = f"skipped {name_some(found.vendored)}: vendored code and test data, unless you name it"
            self.skipped.append(Skip(found.vendored[0], message))
        for chart in found.charts:
            is_owned = any(is_below(chart, each.folder) for each in found.kustomizations)
            if self._rules.renders and not (is_owned or unrendered.is_helmfile(chart)):
                self._charts.append(LocalChart(chart, self._turn, self._checkout))
            elif is_owned and not self._rules.goes_on:
                self.skipped.append(Skip(chart, f"skipped {unrendered.describe_chart(chart)}"))
            else:
                self._skip_or_refuse(chart, unrendered.describe_chart(chart), Impact.UNJUDGED)
        for path in found.templates:
            if _identity(path) not in self._done:
                impact = Impact.UNJUDGED if _may_hold_judged_kind(path) else Impact.NONE
                self.skipped.append(Skip(path, f"skipped {path}: is a template, and is not rendered", impact))
        for link in found.links:
            if not any(is_below(each, os.path.realpath(link)) for each in self._done):
                message = f"skipped {link}: is a link to another folder; name that one too"
                self.skipped.append(Skip(link, message, Impact.UNJUDGED))

    def _read_kustomizations(self, folder: str, found: Sequence[Kustomization]) -> None:
        """The folder's own, if it has one. Otherwise each that no other builds on."""
        unclaimed = (each for each in found if _identity(each.file) not in self._claimed)
        trees = {os.path.realpath(each.folder): Tree(each) for each in unclaimed}
        if own := trees.get(os.path.realpath(folder)):
            self._build_ahead([own], folder)
            self._read_tree(own)
            used = set(own.members)
        else:
            whole = {key: tree for key, tree in trees.items() if not tree.root.is_component}
            # Two that list each other are both rendered, so that kustomize reports the cycle.
            bases = {
                member
                for key, tree in whole.items()
                for member in tree.members
                if not (member in trees and key in trees[member].members)
            }
            roots = [tree for key, tree in whole.items() if key not in bases]
            self._build_ahead(roots, folder)
            for tree in roots:
                with self._going_on(tree.root.folder, is_kustomization=True):
                    self._read_tree(tree)
            used = {member for tree in roots for member in tree.members}
        for key, tree in trees.items():
            if key not in used:
                where = tree.root.folder
                cause = (
                    "no rendered kustomization uses this component"
                    if tree.root.is_component
                    else f"the kustomization above does not use it; `-k {shlex.quote(where)}` renders it"
                )
                self.skipped.append(Skip(where, f"skipped {where}: {cause}"))
                self._done |= {each for each in tree.files - self._named if is_below(each, key)}

    def _build_ahead(self, trees: Sequence[Tree], folder: str) -> None:
        """Those that stay within the folder, all at once. As in Flux, they may use any of its files."""
        if self._rules.renders and kustomize.find_program():
            inside, ready = Checkout(_identity(folder), _identity(folder)), []
            for tree in trees:
                with contextlib.suppress(InputError):
                    tree.require_renderable(may_fetch=self._rules.may_fetch)
                    ready += [] if leaves(tree, inside) else [tree]
            self._built_ahead |= zip(ready, self._renderer.build_all(ready, inside), strict=True)

    def _read_tree(self, tree: Tree) -> None:
        self._done |= tree.files
        if not self._rules.may_run_kustomize and not tree.only_lists:
            raise NotRenderedError(
                f"{tree.root.file}: does more than list local files; "
                f"give this command the output of `kubectl kustomize {shlex.quote(tree.root.folder)}`"
            )
        if self._fence:
            self._fence.require_tree(tree)
        tree.require_renderable(may_fetch=self._rules.may_fetch)
        if isinstance(made := self._built_ahead.get(tree), InputError):
            raise type(made)(f"{tree.root.folder}: {made}")
        if made is not None:
            self._add(documents_of(made, tree.root.folder), is_named=True, is_built=True)
            self.rendered.append(tree.root.folder)
        elif tree.only_lists and not (self._rules.may_run_kustomize and kustomize.find_program()):
            documents = (
                each for path in tree.listed_files() for each in parse_documents(read_text(path), path)
            )
            self._add(documents, is_named=True, is_built=True)
        else:
            self._run_kustomize(tree.root.folder)

    def _run_kustomize(self, target: str) -> None:
        if (program := kustomize.find_program()) is None:
            raise NotRenderedError(
                f"{target}: is a kustomization that does more than list local files; "
                "install kubectl or kustomize to render it"
            )
        name = kustomize.without_login(target)
        documents = parse_documents(kustomize.render(program, target), name)
        # The lines of kustomize's output are in no file, so no message should cite them.
        self._add((replace(each, text="") for each in documents), is_named=True, is_built=True)
        self.rendered.append(name)

    def _read_file(self, path: str, *, is_named: bool) -> None:
        self._done.add(_identity(path))
        name = display_name(path)
        if not is_named and os.path.exists(path) and not os.path.isfile(path):
            raise InputError(f"{name}: is not a regular file")
        if not is_named and self._fence:
            self._fence.require_file(path)
        documents = parse_documents(read_text(path), name)
        if not documents:
            self.skipped.append(Skip(name, f"{name}: is empty"))
        elif path != STDIN and (owner := self._patched_by(path)):
            raise NotRenderedError(
                f"{name}: is a patch, not a whole object; `-k {shlex.quote(owner)}` renders what it changes"
            )
        self._add(documents, is_named=is_named)

    def _patched_by(self, path: str) -> str | None:
        real = _identity(path)
        return next((str(each) for each in Path(real).parents if real in self._patches_in(str(each))), None)

    def _add(self, documents: Iterable[Document], *, is_named: bool, is_built: bool = False) -> None:
        """All of them, or none."""
        may_skip, found = self._rules.goes_on and not is_named, list[Manifest]()
        for whole in documents:
            self._note_joined(whole)
            if whole.data == []:
                self._note_empty_list(whole, is_named)
            for document in items_of(replace(whole, may_be_skipped=may_skip)):
                if is_named or _is_object(document.data, strictly=not may_skip):
                    unpacked = list(manifests_in(document))
                    found += (
                        one for each in unpacked for one in self._opened(each, is_named and not is_built)
                    )
                    if document.data and not unpacked:
                        self._note_empty_list(document, is_list=True)
                elif self._rules.renders and unrendered.is_fleet_release(document):
                    message = f"{document.file}: is a release of Rancher Fleet, and is not rendered"
                    self.skipped.append(Skip(document.file, message, Impact.UNJUDGED))
                else:
                    message = f"{document.file}: skipped a document that is not a Kubernetes object"
                    self.skipped.append(
                        Skip(document.file, message, cause="with other content than Kubernetes objects")
                    )
        found = with_syncs(found) if self._rules.renders else found
        self._entries += [Entry(each, self._turn, self._checkout, is_built) for each in found]

    def _opened(self, manifest: Manifest, is_named: bool) -> Iterable[Manifest]:
        """The object itself, or those of a snapshot. One that is committed is no part of what is deployed."""
        if manifest.type != SNAPSHOT:
            return [manifest]
        file = manifest.document.file
        if not is_named:
            if not (self.saved or self._rules.earlier):
                self.skipped.append(Skip(file, f"skipped {file}: a snapshot is read only if you name it"))
            return []
        if not self._rules.renders or self.saved:
            raise InputError(f"{file}: is a snapshot, of which only `diff` and `check` take one")
        self.saved = header_of(manifest)
        return objects_in(manifest)

    def _note_joined(self, document: Document) -> None:
        for kind, line in document.overwritten_kinds():
            message = f'{document.file}:{line}: the {kind} above is lost; put "---" between the two objects'
            if kind.removesuffix("List") in ("", *unrendered.JUDGED_OR_RELEASE):
                raise InputError(message)
            self.skipped.append(Skip(document.file, message))

    def _note_empty_list(self, document: Document, is_list: bool) -> None:
        self.empty_lists += [document.file] if is_list else []
        self.skipped.append(Skip(document.file, f"{document.file}: holds a list with no items"))

    @contextlib.contextmanager
    def _going_on(self, path: str, *, is_kustomization: bool = False) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            impact = (
                Impact.UNJUDGED if isinstance(error, TemplateError | NotRenderedError) else Impact.INVALID
            )
            matters = is_kustomization or _may_hold_judged_kind(path)
            self._skip_or_refuse(path, str(error), impact if matters else Impact.NONE)

    def _skip_or_refuse(self, path: str, cause: str, impact: Impact) -> None:
        if not self._rules.goes_on:
            raise InputError(cause) from None
        self.skipped.append(Skip(path, f"skipped {cause}", impact))


def _folder_of(path: str) -> str:
    return path if os.path.isdir(path) else os.path.dirname(path) or "."


def _identity(path: str) -> str:
    return path if path == STDIN else os.path.realpath(path)


def _patches_in(folder: str) -> set[str]:
    found = kustomization_in(folder)
    return set(map(os.path.realpath, found.patches)) if found else set()


def _is_object(data: object, *, strictly: bool) -> bool:
    """Folders also hold Helm values, which may have a `kind`, and the agent's config."""
    if not isinstance(data, dict):
        return False
    if strictly:
        return "kind" in data or "metadata" in data
    has_version = bool(closest("apiVersion", data, 0.8))
    has_body = not data.keys().isdisjoint(("metadata", "spec", "items"))
    return ("kind" in data) + has_version + has_body >= 2 or {"metadata", "spec"} <= data.keys()


def _may_hold_judged_kind(path: str) -> bool:
    text = glance(path, _GLANCED_BYTES)
    return text is None or unrendered.may_hold_judged_kind(text)
