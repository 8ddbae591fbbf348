"""A Flux Kustomization, read as kustomize-controller reads it."""

import os
from collections.abc import Sequence
from typing import Any

from agent.core.errors import quote
from agent.core.model.wire import Wire
from agent.inputs.folders import Contents, is_below, list_folder, may_hold_object
from agent.inputs.kustomize import FILE_NAMES, Kustomization, NotRenderedError, Tree, kustomization_in
from agent.inputs.rendering.checkout import Checkout, shown
from agent.inputs.rendering.context import AbsentError, Context, MadeInClusterError, spec_of
from agent.inputs.rendering.flux import CommonMetadata, Edits, Reference, local_source, with_names
from agent.inputs.rendering.source_ignore import SourceIgnore
from agent.inputs.rendering.substitution import Variables
from agent.inputs.rendering.unknowns import require_known
from agent.inputs.unpacking import Manifest

_SWITCH = "kustomize.toolkit.fluxcd.io/substitute"


class _PostBuild(Wire, frozen=True):
    substitute: dict[str, str] = {}
    substitute_from: tuple[Reference, ...] = ()


class Spec(Edits, frozen=True):
    path: str = ""
    source_ref: Reference = Reference()
    target_namespace: str = ""
    name_prefix: str = ""
    name_suffix: str = ""
    components: tuple[str, ...] = ()
    ignore_missing_components: bool = False
    post_build: _PostBuild = _PostBuild()
    common_metadata: CommonMetadata = CommonMetadata()


def trees(manifest: Manifest, context: Context, checkout: Checkout, exclude: Sequence[str]) -> list[Tree]:
    """The kustomization at its path, with its edits."""
    spec = spec_of(manifest, Spec)
    require_known([spec.path, spec.target_namespace, list(spec.components)])
    source = local_source(spec.source_ref, spec.path, context.namespace_of(manifest), context, checkout)
    if not os.path.isdir(folder := checkout.find(spec.path)):
        raise NotRenderedError(f"its path {quote(spec.path)} is no folder in {shown(checkout.root)}")
    if checkout.excludes(folder, exclude):
        return []
    ignore, ignored = SourceIgnore(checkout, source), set[str]()
    found = kustomization_in(shown(folder))
    if not found or ignore.leaves_out(found.file):
        contents = list_folder(shown(folder), exclude, root=checkout.root, with_hidden=True)
        ignored = set(
            filter(ignore.leaves_out, (*contents.files, *(each.file for each in contents.kustomizations)))
        )
        found = _generated(shown(folder), contents, ignored)
    components = [
        each
        for each in spec.components
        if not spec.ignore_missing_components or os.path.exists(checkout.find(each, folder))
    ]
    data = with_names(
        spec.added_to(found.data), spec.target_namespace, spec.name_prefix, spec.name_suffix, components
    )
    tree = Tree(Kustomization(found.file, data, found.flaw))
    lost = filter(ignore.leaves_out, sorted(tree.files - {os.path.realpath(found.file)}))
    tree.flaws += [f"Flux ignores {shown(each)}, which a kustomization needs" for each in lost]
    tree.passed_over = set(map(os.path.realpath, ignored))
    return [tree]


def _generated(folder: str, found: Contents, ignored: set[str]) -> Kustomization:
    """Without a kustomization, Flux takes every YAML file, and each folder that has one as a whole."""
    own = [each for each in found.kustomizations if each.file not in ignored]
    bases = [each.folder for each in own if not each.is_component]
    files = [each for each in found.files if each.endswith((".yaml", ".yml")) and each not in ignored]
    outermost = (
        each
        for each in (*filter(may_hold_object, files), *bases)
        if not any(is_below(each, one.folder) for one in own)
    )
    resources = sorted(f"./{os.path.relpath(each, folder)}" for each in outermost)
    return Kustomization(os.path.join(folder, FILE_NAMES[0]), {"resources": resources})


def variables_of(manifest: Manifest, context: Context) -> tuple[Variables | None, list[str]]:
    """None where Flux substitutes nothing. The list says which of the sources are not in the files."""
    wanted = spec_of(manifest, Spec).post_build
    values: dict[str, str | None] = {}
    absent, are_all = [], True
    for each in wanted.substitute_from:
        try:
            values |= context.data(each.kind, context.namespace_of(manifest), each.name)
        except (AbsentError, MadeInClusterError) as error:
            absent.append(f"{each.kind} {context.namespace_of(manifest)}/{each.name}")
            are_all &= each.optional and isinstance(error, AbsentError)
    values |= wanted.substitute
    return Variables(values, are_all=are_all) if values or not are_all else None, absent


def is_substituted(data: Any) -> bool:
    metadata = data.get("metadata")
    maps = [metadata.get(name) for name in ("labels", "annotations")] if isinstance(metadata, dict) else []
    return not any(isinstance(each, dict) and each.get(_SWITCH) == "disabled" for each in maps)
