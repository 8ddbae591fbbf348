"""A Flux HelmRelease, read as helm-controller and source-controller read it."""

import hashlib
import os
from pathlib import Path

import msgspec

from agent.core.errors import quote
from agent.core.model.wire import Json, Wire
from agent.inputs.kustomize import NotRenderedError
from agent.inputs.rendering.checkout import Checkout, shown
from agent.inputs.rendering.context import AbsentError, Context, spec_of
from agent.inputs.rendering.flux import SOURCES, CommonMetadata, Edits, Reference, local_source, source_of
from agent.inputs.rendering.pruning import ORIGIN
from agent.inputs.rendering.release import ChartFile, Release, RemoteChart, chart_in
from agent.inputs.rendering.source_ignore import SourceIgnore
from agent.inputs.rendering.unknowns import require_known
from agent.inputs.unpacking import Manifest
from agent.inputs.unrendered import CHART_FILE

_MAX_NAME = 53


class _Chart(Wire, frozen=True):
    chart: str = ""
    version: str = ""
    source_ref: Reference = Reference()
    values_files: tuple[str, ...] = ()
    values_file: str = ""
    ignore_missing_values_files: bool = False


class _Template(Wire, frozen=True):
    spec: _Chart = _Chart()


class _Values(Reference, frozen=True):
    values_key: str = "values.yaml"
    target_path: str = ""
    literal: bool = False


class _PostRenderer(Wire, frozen=True):
    kustomize: Edits = Edits()


class _Spec(Wire, frozen=True):
    chart: _Template = _Template()
    chart_ref: Reference | None = None
    release_name: str = ""
    target_namespace: str = ""
    values: Json = {}
    values_from: tuple[_Values, ...] = ()
    post_renderers: tuple[_PostRenderer, ...] = ()
    common_metadata: CommonMetadata = CommonMetadata()


def releases(manifest: Manifest, context: Context, checkout: Checkout) -> list[Release]:
    spec, namespace = spec_of(manifest, _Spec), context.namespace_of(manifest)
    require_known(manifest.data.get("spec"), ("values", "postRenderers", "commonMetadata"))
    chart, defaults, ignored = _chart(spec, namespace, context, checkout)
    values, settings = [], []
    for each in spec.values_from:
        try:
            text = context.value(each.kind, namespace, each.name, each.values_key)
        except AbsentError as error:
            if not each.optional:
                raise
            context.notes.append(f"{manifest} is rendered without optional values: {error}")
            continue
        if not each.target_path:
            values.append(text.encode())
        elif each.literal:
            settings.append(("set-literal", f"{each.target_path}={text}"))
        elif text[:1] in ("'", '"') and text[-1] == text[0]:
            settings.append(("set-string", each.target_path + "=" + text.strip("'\"")))
        else:
            settings.append(("set", f"{each.target_path}={text}"))
    origin = dict(zip(ORIGIN, (namespace, manifest.name), strict=True))
    name = spec.release_name or "-".join(filter(None, (spec.target_namespace, manifest.name)))
    if len(name) > _MAX_NAME:
        name = f"{name[: _MAX_NAME - 13]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    return [
        Release(
            name=name,
            namespace=spec.target_namespace or namespace,
            chart=chart,
            ignored=ignored,
            defaults=defaults,
            values=(*values, msgspec.json.encode(spec.values)),
            settings=tuple(settings),
            post_renderers=tuple(filter(None, (each.kustomize.added_to({}) for each in spec.post_renderers))),
            labels=spec.common_metadata.labels | origin,
            annotations=spec.common_metadata.annotations,
        )
    ]


def _chart(
    spec: _Spec, namespace: str, context: Context, checkout: Checkout
) -> tuple[RemoteChart | str, tuple[bytes | ChartFile, ...], frozenset[str]]:
    wanted = spec.chart.spec
    if reference := spec.chart_ref:
        if reference.kind == "OCIRepository":
            return _artifact(reference, namespace, context), (), frozenset()
        if reference.kind != "HelmChart":
            raise NotRenderedError(f"its chart is in a source of the kind {quote(reference.kind)}")
        namespace = reference.namespace or namespace
        wanted = spec_of(context.find(SOURCES, reference.kind, namespace, reference.name), _Chart)
    if not (wanted.chart and wanted.source_ref.name):
        raise NotRenderedError("it does not name both a chart and its source")
    names = [*filter(None, [wanted.values_file]), *wanted.values_files]
    if wanted.source_ref.kind == "HelmRepository":
        source = source_of(wanted.source_ref, namespace, context)
        require_known(source.url)
        version = "" if wanted.version == "*" else wanted.version
        chart = chart_in(source.url, wanted.chart, version, plain_http=source.insecure)
        return (
            chart,
            tuple(ChartFile(name, wanted.ignore_missing_values_files) for name in names),
            frozenset(),
        )
    ignore = SourceIgnore(
        checkout, local_source(wanted.source_ref, wanted.chart, namespace, context, checkout)
    )
    folder, paths = checkout.find(wanted.chart), list(map(checkout.find, names))
    context.used |= {folder, *paths}
    if wanted.ignore_missing_values_files:
        paths = [each for each in paths if os.path.exists(each) and not ignore.leaves_out(each)]
    if needed := next(filter(ignore.leaves_out, (os.path.join(folder, CHART_FILE), *paths)), None):
        raise NotRenderedError(f"Flux ignores {shown(needed)}, which it needs")
    files = (each for each in Path(folder).rglob("*") if ignore.leaves_out(str(each)))
    return (
        folder,
        tuple(map(checkout.read_values, paths)),
        frozenset(str(each.relative_to(folder)) for each in files),
    )


def _artifact(reference: Reference, namespace: str, context: Context) -> RemoteChart:
    source = source_of(reference, namespace, context)
    ref = source.ref
    require_known([source.url, ref.tag, ref.semver, ref.digest])
    if ref.digest:
        return RemoteChart(f"{source.url}@{ref.digest}", plain_http=source.insecure)
    if ref.semver_filter:
        raise NotRenderedError("helm cannot apply the semverFilter of its OCIRepository")
    # A tag cannot hold a plus, so helm writes it as an underscore.
    version = ref.semver or (ref.tag or "latest").replace("_", "+")
    chart = RemoteChart(source.url, version=version, plain_http=source.insecure)
    if ref.semver or chart.is_pinned:
        return chart
    # helm would take a tag such as 1.2 for a range.
    return RemoteChart(f"{source.url}:{ref.tag or 'latest'}", plain_http=source.insecure)
