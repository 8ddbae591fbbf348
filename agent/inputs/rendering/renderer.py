"""Follows Kustomizations and renders releases, and then those that they bring, until none is left."""

import contextlib
import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cached_property, partial
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from agent.core.errors import InputError, printable
from agent.core.kinds.all import KINDS
from agent.core.objects.node import NODE_KIND
from agent.core.objects.pod import POD_KIND
from agent.core.results.reasons import name_some
from agent.inputs import unrendered
from agent.inputs.documents import Document, parse_documents
from agent.inputs.kustomize import NotRenderedError, Tree
from agent.inputs.rendering import (
    argo,
    builds,
    destinations,
    flux_kustomization,
    flux_release,
    helm,
    k3s,
    pruning,
)
from agent.inputs.rendering.charts import Charts, NoHelmError, NotFetchedError, about, unpacked
from agent.inputs.rendering.checkout import Checkout
from agent.inputs.rendering.claims import FOLDERS
from agent.inputs.rendering.context import Context, spec_of
from agent.inputs.rendering.entry import OWN, Entry
from agent.inputs.rendering.flux import with_syncs
from agent.inputs.rendering.release import Release
from agent.inputs.rendering.substitution import Variables
from agent.inputs.rendering.unknowns import require_known_object
from agent.inputs.rendering.workshop import Workshop
from agent.inputs.rules import Capabilities, Cause, Deployed, Impact, Rules, Skip
from agent.inputs.saved import SNAPSHOT, SavedCluster, is_saved
from agent.inputs.text import read_text
from agent.inputs.unpacking import Manifest, items_of, manifests_in

T = TypeVar("T")
U = TypeVar("U")
_READERS: dict[tuple[str, str], Callable[[Manifest, Context, Checkout], Iterable[Release]]] = {
    unrendered.HELM_RELEASE: flux_release.releases,
    unrendered.APPLICATION: argo.releases,
    unrendered.HELM_CHART: k3s.releases,
}
_CLUSTER_WIDE = {kind.type for kind in KINDS if not kind.namespaced}
_READ_BY_CHECKS = {kind.type for kind in KINDS if not kind.is_confidential} - {POD_KIND.type}
# Releases that bring releases, which bring releases.
_MAX_DEPTH = 12


class LocalChart(msgspec.Struct, frozen=True):
    path: str
    turn: int
    checkout: Checkout
    is_named: bool = False


class Renderer:
    def __init__(self, rules: Rules) -> None:
        self._rules, self._workshop = rules, Workshop()
        self._charts = Charts(self._workshop, may_fetch=rules.may_fetch)
        self._entries: list[Entry] = []
        self._saved: SavedCluster | None = None
        self._followed: set[bytes] = set()
        self._rendered: set[bytes] = set()
        # Variables, and sources of them.
        self._unknown: set[str] = set()
        self._absent: set[str] = set()
        self.skipped: list[Skip] = []
        self.kustomized: list[str] = []
        self.released: list[str] = []
        # Of the releases that were rendered in full, and whose upgrade deletes what they no longer bring.
        self.brought: dict[str, list[Manifest]] = {}
        self.deployed = Deployed()
        self._incomplete: set[str] = set()
        self._clusters: set[tuple[str, str]] = set()
        # Real paths: of the files, kustomizations and charts that a Kustomization or a release uses.
        self.used: set[str] = set()

    def build_all(self, trees: Sequence[Tree], checkout: Checkout) -> list[list[Any] | InputError]:
        return self._in_parallel(
            lambda tree: builds.build(tree, checkout, self._workshop), trees, "rendering kustomizations"
        )

    def expand(
        self, entries: Sequence[Entry], charts: Sequence[LocalChart], saved: SavedCluster | None
    ) -> list[Entry]:
        """With all that they bring, and without a second reading of the files that this comes from."""
        self._entries, self._saved = list(entries), saved
        self._drop_orphans()
        self._expand()
        self._render_alone([each for each in charts if os.path.realpath(each.path) not in self.used])
        self._drop_orphans()
        self._expand()
        self._keep_one_cluster(
            roots={each.manifest.identity for each in entries if unrendered.is_release(each.manifest)}
        )
        self.brought = {key: made for key, made in self.brought.items() if key not in self._incomplete}
        self.skipped += k3s.lone_configs([each.manifest for each in self._entries], self._rules)
        self._workshop.cache.trim()
        self.kustomized.sort()
        if self._absent:
            self._note(
                f"not in the files, so taken to override no variable: {name_some(sorted(self._absent))}"
            )
        if self._unknown:
            self._note(f"variables whose values are not known: {name_some(sorted(self._unknown), 20)}")
        return self._entries

    def _drop_orphans(self) -> None:
        self._entries, skips = destinations.without_orphans(self._entries, self._rules)
        self.skipped += skips

    def _keep_one_cluster(self, roots: set[tuple[str, str, str, str]]) -> None:
        judged = destinations.judged_cluster(self._entries, self._rules)
        self.skipped += destinations.skips_for(self._entries, judged, self._rules)
        here = destinations.names_of(judged, self._rules)
        self._incomplete |= {key for key, cluster in self._clusters if cluster not in here}
        reached = {each.manifest.identity for each in self._entries if each.is_followed}
        self._entries = [each for each in self._entries if each.cluster in here]
        suspended = frozenset(each.manifest.identity for each in self._entries if each.is_suspended)
        self.deployed = Deployed(frozenset(reached - roots), suspended, judged)

    def _expand(self) -> None:
        # A release may take its values from any folder that is deployed, so those come first.
        while True:
            self._follow()
            if not (due := self._due(_READERS, self._rendered)):
                return
            self._render(due)

    def _due(self, types: Collection[tuple[str, str]], seen: set[bytes]) -> list[Entry]:
        due = []
        for entry in (each for each in self._entries if each.manifest.type in types):
            manifest = entry.manifest
            if not _is_new(entry, seen) or self._rules.excludes(manifest.kind, manifest.name):
                continue
            if entry.depth < _MAX_DEPTH:
                due.append(entry)
            else:
                self._fail(entry, NotRenderedError(f"it lies more than {_MAX_DEPTH} releases deep"))
        return due

    def _context(self, more: Iterable[Manifest] = ()) -> Context:
        # A snapshot's ConfigMaps and Secrets have no values.
        known = (each.manifest for each in self._entries if not is_saved(each.manifest))
        return Context((*known, *more), self._rules.namespace)

    def _follow(self) -> None:
        """A Kustomization whose variables may yet come from another waits for that one."""
        waiting: list[tuple[Entry, list[Manifest]]] = []
        while (due := self._due(FOLDERS, self._followed)) or waiting:
            waiting += self._build_each(due)
            context = self._context()
            ready = [each for each in waiting if not _lacks_variables(each[0].manifest, context)]
            for entry, built in ready or waiting:
                try:
                    # One may bring its own variables, which Flux finds at its second try.
                    self._deploy(entry, built, context if ready else self._context(built))
                except InputError as error:
                    self._fail(entry, error)
            waiting = [each for each in waiting if ready and not any(each is one for one in ready)]

    def _build_each(self, due: list[Entry]) -> list[tuple[Entry, list[Manifest]]]:
        done = []
        context = self._context()
        results = self._in_parallel(partial(self._build, context=context), due, "following folders")
        self._note(*sorted(context.notes))
        for entry, result in zip(due, results, strict=True):
            if isinstance(result, InputError):
                self._fail(
                    entry, result, Impact.UNJUDGED if isinstance(result, NotRenderedError) else Impact.INVALID
                )
                continue
            # The one that Flux starts from is among its own objects, and may be patched there.
            first = entry.manifest
            own = [each for each in result if (each.type, str(each)) == (first.type, str(first))]
            if own and entry.depth == 0 and _is_new(replace(entry, manifest=own[0]), self._followed):
                done += self._build_each([replace(entry, manifest=own[0], depth=1)])
            else:
                done.append((entry, result))
        files = {each.manifest.document.file for each in self._entries if not each.depth}
        gone = {each for each in files if os.path.realpath(each) in self.used}
        # Whatever deploys a file decides its form, and no other reading of it does.
        self._entries = [
            each for each in self._entries if each.depth or each.manifest.document.file not in gone
        ]
        return done

    def _build(self, entry: Entry, context: Context) -> list[Manifest]:
        documents: list[Document] = []
        for tree in FOLDERS[entry.manifest.type](
            entry.manifest, context, entry.checkout, self._rules.exclude
        ):
            builds.require_inside(tree, entry.checkout)
            self.used.update(tree.files, tree.members, tree.passed_over)
            tree.require_renderable(may_fetch=self._rules.may_fetch)
            if tree.only_lists:
                paths = map(os.path.normpath, tree.listed_files())
                documents += (each for path in paths for each in parse_documents(read_text(path), path))
            else:
                made = builds.build(tree, entry.checkout, self._workshop, is_edited=True)
                documents += documents_of(made, tree.root.folder)
                self.kustomized.append(str(entry.manifest))
        return _unpack(documents)

    def _deploy(self, entry: Entry, built: list[Manifest], context: Context) -> None:
        if entry.manifest.type == unrendered.APPLICATION:
            self._add(entry, (_stamped(each, argo.namespace_of(entry.manifest), {}, {}) for each in built))
            return
        variables, absent = flux_kustomization.variables_of(entry.manifest, context)
        self._absent.update(absent)
        if variables:
            built = _unpack(self._substituted(each, variables).document for each in built)
        common = spec_of(entry.manifest, flux_kustomization.Spec).common_metadata
        self._add(entry, (_stamped(each, "", common.labels, common.annotations) for each in built))

    def _substituted(self, manifest: Manifest, variables: Variables) -> Manifest:
        if not flux_kustomization.is_substituted(manifest.data):
            return manifest
        data = variables.substitute(manifest.data)
        self._unknown |= variables.unknown
        return replace(manifest, document=replace(manifest.document, data=data))

    def _render(self, due: list[Entry]) -> None:
        context, jobs = self._context(), []
        for entry in due:
            try:
                manifest = entry.manifest
                if manifest.type == unrendered.HELM_RELEASE and not entry.depth:
                    # The Kustomization that would give it variables was not read.
                    manifest = self._substituted(manifest, Variables({}, are_all=False))
                # A source that cannot be read leaves those before it rendered.
                for release in _READERS[manifest.type](manifest, context, entry.checkout):
                    jobs.append((entry, release))
            except InputError as error:
                self._fail(entry, error)
        self.used |= context.used
        self._note(*context.notes)
        results = self._template_all(
            [(release, entry.checkout, entry.manifest.document.file) for entry, release in jobs]
        )
        for (entry, _), result in zip(jobs, results, strict=True):
            if isinstance(result, InputError):
                self._fail(entry, result)
            else:
                self.released.append(str(entry.manifest))
                self._add(entry, result)
                if pruning.prunes(entry.manifest):
                    self.brought.setdefault(self._key(entry.manifest), []).extend(result)

    def _key(self, each: Manifest) -> str:
        return f"{each.kind} {each.namespace or self._rules.namespace}/{each.name}"

    def _render_alone(self, charts: list[LocalChart]) -> None:
        """A chart that no release uses is rendered with its own values."""
        jobs = []
        for chart in charts:
            try:
                found = about(unpacked(self._charts.get(os.path.realpath(chart.path), chart.checkout)))
            except (InputError, OSError) as error:
                self._fail_chart(chart, error)
                continue
            if found.type != "library":
                name = re.sub("[^a-z0-9]+", "-", found.name.lower())[:53].strip("-") or "chart"
                release = Release(
                    name=name, namespace=self._rules.namespace, chart=os.path.realpath(chart.path)
                )
                jobs.append((chart, release))
        jobs = [(chart, release) for chart, release in jobs if release.chart not in self._charts.depended_on]
        results = self._template_all([(release, chart.checkout, chart.path) for chart, release in jobs])
        for (chart, release), result in zip(jobs, results, strict=True):
            if isinstance(result, InputError):
                self._incomplete.add(f"chart {release.name}")
                self._fail_chart(chart, result)
            else:
                self.released.append(f"{chart.path}, with its default values,")
                self.brought.setdefault(f"chart {release.name}", []).extend(result)
                self._entries += [Entry(each, chart.turn, chart.checkout, True, 1) for each in result]

    def _template_all(self, jobs: list[tuple[Release, Checkout, str]]) -> list[list[Manifest] | InputError]:
        cluster = self._capabilities if jobs else Capabilities()
        batches = self._charts.batches(release.chart for release, _, _ in jobs)
        self._in_parallel(self._charts.fetch_together, batches, "fetching charts")

        def template(job: tuple[Release, Checkout, str]) -> list[Manifest]:
            release, checkout, file = job
            made = helm.template(release, self._charts.get(release.chart, checkout), cluster, self._workshop)
            return [
                _stamped(each, release.namespace, dict(release.labels), dict(release.annotations))
                for each in _unpack(documents_of(made, file))
                # A Pod in the files would be taken for one that runs.
                if each.type != POD_KIND.type and pruning.is_deployed(each)
            ]

        return self._in_parallel(template, jobs, "rendering releases")

    @cached_property
    def _capabilities(self) -> Capabilities:
        return self._rules.capabilities.over(
            self._rules.ask_cluster()
            or capabilities_of((each.manifest for each in self._entries), self._saved)
        )

    def _in_parallel(self, work: Callable[[T], U], items: Sequence[T], activity: str) -> list[U | InputError]:
        def attempt(item: T) -> U | InputError:
            try:
                return work(item)
            except InputError as error:
                return error
            except (OSError, UnicodeError) as error:
                return NotRenderedError(str(error))

        if not items:
            return []
        # More than the cores, since some wait for a download.
        pool = ThreadPoolExecutor(min(len(os.sched_getaffinity(0)) + 2, 16))
        try:
            with self._rules.progress() as show:
                futures = [pool.submit(attempt, each) for each in items]
                show(f"{activity}: 0 of {len(items)}")
                for number, _ in enumerate(as_completed(futures), 1):
                    show(f"{activity}: {number} of {len(items)}")
        finally:
            pool.shutdown(cancel_futures=True)
        return [each.result() for each in futures]

    def _add(self, parent: Entry, manifests: Iterable[Manifest]) -> None:
        release = parent.manifest
        cluster = destinations.destination_of(release, parent.cluster)
        self._clusters.add((self._key(release), cluster))
        if is_suspended := unrendered.value_at(release, "suspend") is True:
            self._incomplete.add(self._key(release))
            self._note(f"{release} is suspended, and is judged as it will be once it is resumed")
        # A Kustomization goes on following its folder while the one above it is suspended.
        is_suspended |= parent.is_suspended and release.type != unrendered.KUSTOMIZATION
        below = replace(
            parent,
            is_built=True,
            depth=parent.depth + 1,
            is_followed=parent.is_followed or release.type in FOLDERS,
            cluster=cluster,
            is_suspended=is_suspended,
        )
        for each in manifests:
            entry = replace(below, manifest=each)
            try:
                if each.type in _READ_BY_CHECKS and not self._rules.excludes(each.kind, each.name):
                    require_known_object(each.data)
            except InputError as error:
                self._fail(entry, error)
            else:
                self._entries.append(entry)

    def _note(self, *messages: str) -> None:
        self.skipped += [Skip("", printable(each)) for each in messages]

    def _fail(self, entry: Entry, error: InputError, impact: Impact = Impact.UNJUDGED) -> None:
        manifest = entry.manifest
        self._incomplete.add(self._key(manifest))
        if isinstance(error, argo.NoChartError):
            self.skipped.append(unrendered.skip_release(manifest))
        else:
            message = f"{manifest.document.file}: {manifest} is not rendered: {error}"
            self.skipped.append(
                Skip(manifest.document.file, message, impact, manifest.kind, _cause(error), manifest.name)
            )

    def _fail_chart(self, chart: LocalChart, error: Exception) -> None:
        message = f"skipped {unrendered.describe_chart(chart.path, str(error))}"
        impact = Impact.INVALID if chart.is_named else Impact.UNJUDGED
        self.skipped.append(Skip(chart.path, message, impact, "chart", _cause(error)))


def _cause(error: Exception) -> str:
    return {NotFetchedError: Cause.REMOTE, NoHelmError: Cause.NO_HELM}.get(type(error), str(error))  # type: ignore[arg-type]


def _is_new(entry: Entry, seen: set[bytes]) -> bool:
    each, cluster = entry.manifest, entry.cluster or OWN
    key = msgspec.json.encode((cluster, each.identity, each.data.get("spec")), order="sorted")
    is_new = key not in seen
    seen.add(key)
    return is_new


def _lacks_variables(manifest: Manifest, context: Context) -> bool:
    with contextlib.suppress(InputError):
        return bool(flux_kustomization.variables_of(manifest, context)[1])
    return False


def documents_of(made: Iterable[Any], name: str) -> list[Document]:
    """The lines of a program's output are in no file, so no message should cite them."""
    return [Document(each, name, "", 0, may_be_skipped=True) for each in made]


def _unpack(documents: Iterable[Document]) -> list[Manifest]:
    items = (item for each in documents for item in items_of(replace(each, may_be_skipped=True)))
    return with_syncs(each for item in items for each in manifests_in(item) if each.type != SNAPSHOT)


def _stamped(
    manifest: Manifest, namespace: str, labels: dict[str, str], annotations: dict[str, str]
) -> Manifest:
    if not isinstance(metadata := manifest.data.get("metadata"), dict):
        return manifest
    added: dict[str, Any] = {
        key: own | more
        for key, more in (("labels", labels), ("annotations", annotations))
        if more and isinstance(own := metadata.get(key) or {}, dict)
    }
    if namespace and not manifest.namespace and manifest.type not in _CLUSTER_WIDE:
        added["namespace"] = namespace
    data = manifest.data | {"metadata": metadata | added}
    return replace(manifest, document=replace(manifest.document, data=data))


def capabilities_of(manifests: Iterable[Manifest], saved: SavedCluster | None) -> Capabilities:
    """No kubelet should be newer than the API server, so the newest comes closest to its version."""
    if saved:
        return saved.capabilities
    versions = []
    for each in (one.data for one in manifests if one.type == NODE_KIND.type):
        with contextlib.suppress(LookupError, TypeError):
            versions += re.findall(
                r"^v(\d{1,4})\.(\d{1,4})\.(\d{1,4})", each["status"]["nodeInfo"]["kubeletVersion"]
            )
    newest = max(versions, key=lambda each: tuple(map(int, each)), default=None)
    return Capabilities(".".join(newest) if newest else "")
