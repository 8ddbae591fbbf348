"""What Flux's kinds share: their sources, and their edits of what was rendered."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from agent.core.errors import quote
from agent.core.model.wire import Json, Wire
from agent.inputs.kustomize import NotRenderedError
from agent.inputs.rendering.checkout import Checkout
from agent.inputs.rendering.context import AbsentError, Context, spec_of
from agent.inputs.unpacking import Manifest, manifests_in
from agent.inputs.unrendered import KUSTOMIZATION, text_at

SOURCES = "source.toolkit.fluxcd.io"
# `flux bootstrap` and the Flux operator give this name to the repository that they sync.
_OWN_SOURCE = "flux-system"
_INSTANCE = ("fluxcd.controlplane.io", "FluxInstance")


class Reference(Wire, frozen=True):
    kind: str = ""
    name: str = ""
    namespace: str = ""
    optional: bool = False


class Revision(Wire, frozen=True):
    tag: str = ""
    semver: str = ""
    semver_filter: str = ""
    digest: str = ""
    commit: str = ""
    # A whole reference, such as refs/tags/v1.
    name: str = ""


class Source(Wire, frozen=True):
    url: str = ""
    insecure: bool = False
    ref: Revision = Revision()
    ignore: str = ""
    sparse_checkout: tuple[str, ...] = ()


class CommonMetadata(Wire, frozen=True):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class _Patch(Wire, frozen=True):
    patch: str = ""
    target: dict[str, str] | None = None


class _JsonPatch(Wire, frozen=True):
    patch: tuple[Any, ...] = ()
    target: dict[str, str] | None = None


class Edits(Wire, frozen=True):
    patches: tuple[_Patch, ...] = ()
    images: tuple[dict[str, str], ...] = ()
    # Only the beta versions have these two.
    patches_strategic_merge: tuple[Json, ...] = ()
    patches_json6902: tuple[_JsonPatch, ...] = ()

    def added_to(self, kustomization: Json) -> Json:
        """Only text is passed on, so that no patch can name a file."""
        patches = [
            *({"patch": _as_text(each)} for each in self.patches_strategic_merge),
            *({"patch": each.patch, "target": each.target} for each in self.patches),
            *({"patch": _as_text(each.patch), "target": each.target} for each in self.patches_json6902),
        ]
        replaced = [each.get("name") for each in self.images]
        kept = [
            each
            for each in _listed(kustomization, "images")
            if not isinstance(each, dict) or each.get("name") not in replaced
        ]
        edited = {"patches": [*_listed(kustomization, "patches"), *patches], "images": [*kept, *self.images]}
        return kustomization | {key: value for key, value in edited.items() if value}


def with_names(data: Json, namespace: str, prefix: str, suffix: str, components: Sequence[str]) -> Json:
    edits = {
        "namespace": namespace,
        "namePrefix": prefix,
        "nameSuffix": suffix,
        "components": [*_listed(data, "components"), *components],
    }
    return data | {key: value for key, value in edits.items() if value}


def _listed(data: Json, key: str) -> list[Any]:
    return value if isinstance(value := data.get(key), list) else []


def _as_text(data: object) -> str:
    return msgspec.json.encode(data).decode()


def with_syncs(manifests: Iterable[Manifest]) -> list[Manifest]:
    """And for each FluxInstance the Kustomization that the Flux operator makes of its `sync`."""
    found = list(manifests)
    for each in [one for one in found if one.type == _INSTANCE and text_at(one, "sync", "path")]:
        namespace = each.namespace or _OWN_SOURCE
        source = {"kind": text_at(each, "sync", "kind"), "name": _OWN_SOURCE}
        made = {
            "apiVersion": f"{KUSTOMIZATION[0]}/v1",
            "kind": KUSTOMIZATION[1],
            "metadata": {"name": text_at(each, "sync", "name") or namespace, "namespace": namespace},
            "spec": {"path": text_at(each, "sync", "path"), "sourceRef": source},
        }
        found += manifests_in(replace(each.document, data=made))
    return found


def source_of(reference: Reference, namespace: str, context: Context) -> Source:
    return spec_of(
        context.find(SOURCES, reference.kind, reference.namespace or namespace, reference.name), Source
    )


def local_source(
    reference: Reference, path: str, namespace: str, context: Context, checkout: Checkout
) -> Source:
    """Raises unless the source is this repository. One that the files lack is taken to have no settings."""
    is_own = reference.name == _OWN_SOURCE
    if not is_own and reference.kind != "GitRepository":
        raise NotRenderedError(
            f"it takes {quote(path or '.')} from the {reference.kind} {quote(reference.name)}, "
            "and only a GitRepository can be this checkout"
        )
    try:
        source = source_of(reference, namespace, context)
    except AbsentError:
        source = Source()
    except NotRenderedError:
        # Each cluster of a repository has its own form of this source.
        if not is_own:
            raise
        source = Source()
    named = "" if source.ref.name.startswith("refs/heads/") else source.ref.name
    pinned = source.ref.commit or named or source.ref.semver or source.ref.tag
    if not is_own:
        checkout.require_source(source.url, path)
        if pinned:
            raise NotRenderedError(f"its source is pinned to {quote(pinned)}, and not to this checkout")
    elif pinned and reference.kind == "GitRepository":
        context.notes.append(f"Flux follows {quote(pinned)}; this checkout is judged as its next revision")
    return source
