"""An Argo CD Application, read as its repository server reads them."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

import msgspec
from msgspec import field
from msgspec.structs import replace

from agent.core.errors import InputError, quote
from agent.core.model import shape
from agent.core.model.wire import Json, Wire
from agent.inputs.folders import list_folder, may_hold_object
from agent.inputs.kustomize import (
    FILE_NAMES,
    Kustomization,
    NotRenderedError,
    Tree,
    kustomization_in,
    without_login,
)
from agent.inputs.rendering.checkout import Checkout, shown
from agent.inputs.rendering.context import Context, spec_of
from agent.inputs.rendering.flux import Edits, with_names
from agent.inputs.rendering.release import ChartFile, Release, RemoteChart, chart_in, escape_commas
from agent.inputs.rendering.unknowns import require_known
from agent.inputs.text import MAX_FILE_BYTES, decode, glance
from agent.inputs.unpacking import Manifest
from agent.inputs.unrendered import CHART_FILE

_OVERRIDES = ".argocd-source"
_SKIP_MARK = "+argocd:skip-file-rendering"
# Only the server can tell a tag from a branch. These are versions, ranges of them, and commits.
_PINNED = re.compile(r"(?!refs/heads/).*\d\.[\d*x].*|refs/tags/.+|v\d+|[<>=~^*].*|[0-9a-f]{7,40}")
_FOLLOWED = {"version", "patches", "images", "components", "namespace", "namePrefix", "nameSuffix"}


class NoChartError(NotRenderedError):
    """The source needs a plug-in, Jsonnet or an option that is not followed here."""


class _Parameter(Wire, frozen=True):
    name: str = ""
    value: str = ""
    force_string: bool = False
    path: str = ""


class _Helm(Wire, frozen=True):
    release_name: str = ""
    namespace: str = ""
    value_files: tuple[str, ...] = ()
    ignore_missing_value_files: bool = False
    values: str = ""
    values_object: Json | None = None
    parameters: tuple[_Parameter, ...] = ()
    file_parameters: tuple[_Parameter, ...] = ()
    kube_version: str = ""
    api_versions: tuple[str, ...] = ()


class _Directory(Wire, frozen=True):
    recurse: bool = False
    include: str = ""
    exclude: str = ""


class _Kustomize(Edits, frozen=True):
    images: tuple[Any, ...] = ()
    components: tuple[str, ...] = ()
    namespace: str = ""
    name_prefix: str = ""
    name_suffix: str = ""


class _Source(Wire, frozen=True):
    repo_url: str = field(default="", name="repoURL")
    chart: str = ""
    path: str = ""
    target_revision: str = ""
    ref: str = ""
    helm: _Helm = _Helm()
    plugin: Json | None = None
    directory: _Directory = _Directory()
    kustomize: Json = {}


class _Destination(Wire, frozen=True):
    namespace: str = ""


class _Spec(Wire, frozen=True):
    source: _Source = _Source()
    sources: tuple[_Source, ...] = ()
    destination: _Destination = _Destination()


def releases(manifest: Manifest, context: Context, checkout: Checkout) -> Iterator[Release]:
    spec = spec_of(manifest, _Spec)
    require_known(manifest.data.get("spec"), ("values", "valuesObject", "parameters"))
    for source in spec.sources or [spec.source]:
        if (source.chart or source.path or not source.ref) and not _plain_folder(source, checkout):
            yield _Reader(manifest.name, spec, source, context, checkout).release()


def trees(manifest: Manifest, context: Context, checkout: Checkout, exclude: Sequence[str]) -> list[Tree]:
    """Of its sources that are kustomizations or folders of manifests. `releases` speaks of all others."""
    found = []
    with contextlib.suppress(InputError):
        spec = spec_of(manifest, _Spec)
        for source in spec.sources or [spec.source]:
            if (folder := _plain_folder(source, checkout)) and not checkout.excludes(folder, exclude):
                own = kustomization_in(shown(folder))
                found.append(
                    Tree(_edited(own, source))
                    if own
                    else _listed(shown(folder), source.directory, checkout, exclude)
                )
    return found


def namespace_of(manifest: Manifest) -> str:
    return spec_of(manifest, _Spec).destination.namespace


def _plain_folder(source: _Source, checkout: Checkout) -> str | None:
    is_git = source.path and source.repo_url and not (source.chart or source.repo_url.startswith("oci://"))
    if not is_git or source.plugin is not None or not source.kustomize.keys() <= _FOLLOWED:
        return None
    with contextlib.suppress(InputError, OSError):
        shape.pick(source.kustomize, _Kustomize)
        names = os.listdir(folder := _local(source, source.path, checkout))
        if source.directory.recurse:
            names += (name for _, _, below in os.walk(folder) for name in below if name.endswith(".jsonnet"))
        if not any(
            each == CHART_FILE or each.endswith(".jsonnet") or each.startswith(_OVERRIDES) for each in names
        ):
            return folder
    return None


def _edited(found: Kustomization, source: _Source) -> Kustomization:
    wanted = shape.pick(source.kustomize, _Kustomize)
    data = replace(wanted, images=tuple(map(_image, wanted.images))).added_to(found.data)
    return Kustomization(
        found.file,
        with_names(data, wanted.namespace, wanted.name_prefix, wanted.name_suffix, wanted.components),
        found.flaw,
    )


def _image(text: object) -> dict[str, str]:
    """From the form of `kustomize edit set image`: [OLD=]NAME[:TAG][@DIGEST]."""
    old, _, new = str(text).rpartition("=")
    named, _, digest = new.partition("@")
    name, tag = (
        re.split(r":(?=[^/]*$)", named, maxsplit=1) if ":" in named.rpartition("/")[2] else (named, "")
    )
    fields = {"name": old or name, "newName": name if old else "", "newTag": tag, "digest": digest}
    return {key: value for key, value in fields.items() if value}


def _listed(folder: str, wanted: _Directory, checkout: Checkout, exclude: Sequence[str]) -> Tree:
    files = filter(may_hold_object, list_folder(folder, exclude, root=checkout.root, with_hidden=True).files)
    names = {
        each: name
        for each in files
        if ("/" not in (name := os.path.relpath(each, folder)) or wanted.recurse)
        and _matches(name, wanted.include or "*")
        and not _matches(name, wanted.exclude)
    }
    skipped = {each for each in names if _SKIP_MARK in (glance(each, MAX_FILE_BYTES) or "")}
    resources = [f"./{name}" for each, name in names.items() if each not in skipped]
    tree = Tree(Kustomization(os.path.join(folder, FILE_NAMES[0]), {"resources": resources}))
    tree.passed_over = set(map(os.path.realpath, skipped))
    return tree


def _matches(name: str, pattern: str) -> bool:
    """A shell pattern, which may have one list of alternatives in braces."""
    if found := re.fullmatch(r"([^{]*)\{([^}]*)\}(.*)", pattern):
        return any(fnmatchcase(name, found[1] + each + found[3]) for each in found[2].split(","))
    return fnmatchcase(name, pattern)


def _local(source: _Source, path: str, checkout: Checkout) -> str:
    checkout.require_source(source.repo_url, path)
    if _PINNED.fullmatch(source.target_revision):
        raise NotRenderedError(
            f"its source is pinned to {quote(source.target_revision)}, and not to this checkout"
        )
    return checkout.find(path)


class _Reader:
    def __init__(self, name: str, spec: _Spec, source: _Source, context: Context, checkout: Checkout) -> None:
        self._name, self._spec, self._source = name, spec, source
        self._context, self._checkout = context, checkout
        self._chart = self._find_chart()

    def release(self) -> Release:
        helm = self._source.helm
        files = (self._file(each, is_optional=helm.ignore_missing_value_files) for each in helm.value_files)
        inline = (
            helm.values.encode() if helm.values_object is None else msgspec.json.encode(helm.values_object)
        )
        return Release(
            name=helm.release_name or self._name,
            namespace=helm.namespace or self._spec.destination.namespace or "default",
            chart=self._chart,
            values=(*files, inline),
            settings=(*map(self._setting, helm.parameters), *map(self._file_setting, helm.file_parameters)),
            kube_version=helm.kube_version,
            api_versions=helm.api_versions,
        )

    def _find_chart(self) -> RemoteChart | str:
        source, url = self._source, self._source.repo_url
        version = "" if source.target_revision in ("*", "HEAD") else source.target_revision
        if source.plugin is not None or not url:
            raise NoChartError("it has no chart")
        if url.startswith("oci://"):
            # With this scheme the address is the whole artifact's.
            is_whole = not source.chart or url.rstrip("/").endswith(f"/{source.chart}")
            return RemoteChart(url, version=version) if is_whole else chart_in(url, source.chart, version)
        if source.chart:
            return chart_in(url if "://" in url else f"oci://{url}", source.chart, version)
        self._context.used.add(folder := _local(source, source.path, self._checkout))
        if not os.path.isdir(folder):
            raise NotRenderedError(
                f"its path {quote(source.path)} is no folder in {shown(self._checkout.root)}"
            )
        if not os.path.isfile(os.path.join(folder, CHART_FILE)):
            raise NoChartError("it has no chart")
        if any(name.startswith(_OVERRIDES) for name in os.listdir(folder)):
            raise NotRenderedError("an .argocd-source file overrides its parameters")
        return folder

    def _file(self, name: str, *, is_optional: bool = False, is_yaml: bool = True) -> bytes | ChartFile:
        first, _, rest = name.partition("/")
        if "://" in name or re.search(r"[*?\[]", name):
            raise NotRenderedError(
                f"its values in {quote(without_login(name))} are not one file of the repository"
            )
        if source := next((each for each in self._spec.sources if f"${each.ref}" == first), None):
            # Without a remote to compare, a file that may be missing cannot show whose it is.
            path = (
                _local(source, self._expand(rest), self._checkout)
                if self._checkout.remotes or not is_optional
                else self._checkout.find(self._expand(rest))
            )
        elif isinstance(self._chart, str):
            path = self._checkout.find(self._expand(name), self._chart)
        else:
            return ChartFile(self._expand(name), is_optional)
        self._context.used.add(path)
        read = self._checkout.read_values if is_yaml else self._checkout.read
        return b"" if is_optional and not os.path.exists(path) else read(path)

    def _setting(self, parameter: _Parameter) -> tuple[str, str]:
        value = self._expand(parameter.value)
        value = value if value.startswith("{") and value.endswith("}") else escape_commas(value)
        return "set-string" if parameter.force_string else "set", f"{parameter.name}={value}"

    def _file_setting(self, parameter: _Parameter) -> tuple[str, str]:
        if not isinstance(content := self._file(parameter.path, is_yaml=False), bytes):
            raise NotRenderedError(f"its parameter {quote(parameter.name)} is a file of a remote chart")
        return "set-literal", f"{parameter.name}={decode(content, parameter.path)}"

    def _expand(self, text: str) -> str:
        """Argo CD knows only the variables of its build environment. Any other is empty."""
        known = {
            "ARGOCD_APP_NAME": self._name,
            "ARGOCD_APP_NAMESPACE": self._spec.destination.namespace,
            "ARGOCD_APP_SOURCE_PATH": self._source.path,
            "ARGOCD_APP_SOURCE_REPO_URL": self._source.repo_url,
            "ARGOCD_APP_SOURCE_TARGET_REVISION": self._source.target_revision,
            "$": "$",
        }

        def value(found: re.Match[str]) -> str:
            name = found[1] or found[2]
            if name not in known and name.startswith(("ARGOCD_", "KUBE_")):
                raise NotRenderedError(f"the value of ${name} is not known")
            return known.get(name, "")

        return re.sub(r"\$(?:\{(\w+)\}|(\w+|\$))", value, text)
