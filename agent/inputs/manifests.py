"""Reads Kubernetes objects from files, folders and standard input."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from agent.core import keys
from agent.core.errors import FieldError, InputError, closest, quote
from agent.core.kinds.all import KINDS
from agent.core.kinds.daemon_set import DAEMON_SET_KIND
from agent.core.model import shape
from agent.core.model.daemons import DEFAULT_NAMESPACE, Daemon
from agent.core.model.names import require_name
from agent.core.model.wire import Json, Metadata, Node
from agent.core.objects.daemon_profile import BUILT_IN_PROFILE_KIND, PROFILE_KIND
from agent.core.objects.karpenter_node_pool import KARPENTER_POOL_KIND, KarpenterPool
from agent.core.objects.kind import Kind
from agent.core.objects.node import NODE_KIND
from agent.core.objects.openyurt_node_pool import YURT_POOL_KIND, YurtPool
from agent.core.objects.pool import POOL_KIND, Pool
from agent.core.objects.runtime_class import RUNTIME_CLASS_KIND, RuntimeClass
from agent.core.objects.saved_machine import MACHINE_KIND
from agent.inputs.built_in_profiles import load_built_in_profiles
from agent.inputs.rules import Deployed, Impact, Rules, Skip, folded
from agent.inputs.saved import SNAPSHOT, SavedCluster, is_saved
from agent.inputs.text import encodable
from agent.inputs.unpacking import Manifest as Manifest
from agent.inputs.unrendered import RENDERED

_KINDS = {kind.type: kind for kind in KINDS}
# A document that misspells one of these is an error, since passing over it would lose it in silence.
_GUARDED = (NODE_KIND, DAEMON_SET_KIND, POOL_KIND, PROFILE_KIND, RUNTIME_CLASS_KIND, MACHINE_KIND)


@dataclass
class Inventory:
    nodes: list[Node] = field(default_factory=list)
    daemons: list[Daemon] = field(default_factory=list)
    pools: list[Pool] = field(default_factory=list)
    runtime_classes: list[RuntimeClass] = field(default_factory=list)
    yurt_pools: list[YurtPool] = field(default_factory=list)
    karpenter_pools: list[KarpenterPool] = field(default_factory=list)
    # Every object in the order read, whatever its kind.
    manifests: list[Manifest] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Of the kinds that have no list above.
    others: dict[Kind[Any], list[Any]] = field(default_factory=dict)
    # Each is among the warnings too.
    skipped: list[Skip] = field(default_factory=list)
    # The folders that kustomize rendered, and the files that hold a List without items.
    rendered: list[str] = field(default_factory=list)
    empty_lists: list[str] = field(default_factory=list)
    # The releases and charts that helm rendered.
    released: list[str] = field(default_factory=list)
    # What helm rendered for each release whose upgrade deletes what it no longer brings.
    brought: dict[str, list[Manifest]] = field(default_factory=dict)
    deployed: Deployed = field(default_factory=Deployed)
    # The objects that were left out since they have several forms.
    rivals: list[Manifest] = field(default_factory=list)
    # Of a snapshot among the files. Its objects are among the manifests.
    saved: SavedCluster | None = None

    @property
    def by_kind(self) -> dict[Kind[Any], list[Any]]:
        return {
            NODE_KIND: self.nodes,
            DAEMON_SET_KIND: self.daemons,
            POOL_KIND: self.pools,
            RUNTIME_CLASS_KIND: self.runtime_classes,
            YURT_POOL_KIND: self.yurt_pools,
            KARPENTER_POOL_KIND: self.karpenter_pools,
            **self.others,
        }

    @property
    def built_in(self) -> "Inventory":
        """Only what does not come from the user's files."""
        return Inventory(others={BUILT_IN_PROFILE_KIND: self.others.get(BUILT_IN_PROFILE_KIND, [])})

    def skip(self, *skips: Skip) -> None:
        added = [
            replace(
                each,
                path=encodable(each.path),
                message=encodable(each.message),
                cause=encodable(each.cause),
                name=encodable(each.name),
            )
            for each in skips
        ]
        self.skipped += added
        self.warnings += folded(added)

    def data_of(self, daemon: Daemon) -> Json | None:
        named = [
            each for each in self.manifests if (each.type, each.name) == (DAEMON_SET_KIND.type, daemon.name)
        ]
        return next((each.data for each in reversed(named) if each.namespace in ("", daemon.namespace)), None)

    def add(self, kind: Kind[Any], item: object) -> None:
        listed = self.by_kind.get(kind)
        (self.others.setdefault(kind, []) if listed is None else listed).append(item)


def load(
    paths: Iterable[str],
    *,
    keep_going: bool = False,
    namespace: str = DEFAULT_NAMESPACE,
    built_in_profiles: bool = True,
    rules: Rules | None = None,
) -> Inventory:
    """With `keep_going`, a bad object is kept as unreadable.

    A file that cannot be parsed is an error, unless the `rules` say to go on.
    """
    inventory = Inventory(
        others={BUILT_IN_PROFILE_KIND: list(load_built_in_profiles())} if built_in_profiles else {}
    )
    paths, rules = tuple(paths), rules or Rules()
    if paths or rules.kustomizations:
        # Imported here, since most agents read no files.
        from agent.inputs.repository import Reader

        found = Reader(replace(rules, namespace=namespace))
        found.read(paths)
        inventory.manifests, inventory.rendered = found.manifests, found.rendered
        inventory.empty_lists, inventory.released = found.empty_lists, found.released
        inventory.rivals, inventory.saved = [each for each, _ in found.rivals], found.saved
        inventory.brought, inventory.deployed = found.brought, found.deployed
        inventory.skip(*found.skipped)
    return parse_manifests(inventory, namespace, keep_going=keep_going)


def parse_manifests(inventory: Inventory, namespace: str, *, keep_going: bool = False) -> Inventory:
    """Fills an inventory's lists from its manifests."""
    seen: dict[tuple[str, ...], Manifest] = {}
    whole = {_identity(each, namespace) for each in inventory.manifests if _has_selector(each)}
    kept = []
    for manifest in inventory.manifests:
        document = manifest.document
        try:
            if not _has_selector(manifest) and _identity(manifest, namespace) in whole:
                raise FieldError(
                    ("spec", "selector"),
                    "is missing, so this looks like a patch for the other DaemonSet of that name; "
                    "render the two together first",
                )
            _add(manifest, inventory, seen, namespace)
        except InputError as error:
            cause = document.describe(error, str(manifest)) if isinstance(error, FieldError) else str(error)
            if document.may_be_skipped:
                inventory.skip(Skip(document.file, f"skipped {cause}", Impact.INVALID))
                continue
            if not keep_going:
                raise InputError(cause) from None
            _add_unreadable(manifest, cause, inventory)
        kept.append(manifest)
    inventory.manifests = kept
    return inventory


def possible_patches(inventory: Inventory) -> list[str]:
    """A warning for each DaemonSet without a selector. It is still judged, since it may be a sketch."""
    return [
        f"{each.document.file}: {each} has no spec.selector, so the API server would not create it. "
        "If it is a patch, the answer is wrong; render it with its base first"
        for each in inventory.manifests
        if each.type == DAEMON_SET_KIND.type and not _has_selector(each)
    ]


def _has_selector(manifest: Manifest) -> bool:
    spec = manifest.data.get("spec")
    return manifest.type == DAEMON_SET_KIND.type and isinstance(spec, dict) and "selector" in spec


def _identity(manifest: Manifest, namespace: str) -> tuple[str, ...]:
    return *manifest.type, manifest.namespace or namespace, manifest.name


def _add(
    manifest: Manifest, inventory: Inventory, seen: dict[tuple[str, ...], Manifest], namespace: str
) -> None:
    _refuse_near_miss(manifest)
    if (kind := _KINDS.get(manifest.type)) is None:
        if error := _near_miss_of_other_kind(manifest):
            _leave_out(manifest, error, inventory)
        return
    document, data = manifest.document, manifest.data
    if kind.is_auxiliary and not kind.is_strict:
        _add_auxiliary(manifest, kind, inventory, namespace)
        return
    if kind is RUNTIME_CLASS_KIND and not manifest.name:
        raise FieldError(("metadata", "name"), "is missing")
    if manifest.name and kind is not POOL_KIND:
        require_name(("metadata", "name"), manifest.name)
    in_namespace = (manifest.namespace or namespace) if kind.namespaced else ""
    identity = *manifest.type, in_namespace, manifest.name
    earlier = seen.get(identity)
    if earlier and earlier.data == data:
        return
    if kind.group == keys.GROUP:
        document.refuse_repeated_keys()
    inventory.warnings += [
        f"{document.file}:{line}: the key {quote(key)} is repeated; its last value counts"
        for key, line in document.repeated_keys
    ]
    if kind.namespaced:
        require_name(("metadata", "namespace"), in_namespace)
    inventory.add(kind, kind.parse(_placed(data, in_namespace) if kind.namespaced else data))
    seen[identity] = manifest
    if earlier and not (is_saved(earlier) or is_saved(manifest)):
        inventory.warnings.append(
            f"{document.file}: {manifest} replaces the one in {earlier.document.file}, as with kubectl apply"
        )


def _add_auxiliary(manifest: Manifest, kind: Kind[Any], inventory: Inventory, namespace: str) -> None:
    """These only inform checks. One that cannot be read must not keep the daemons from being judged."""
    metadata, in_namespace = (
        manifest.data.get("metadata"),
        (manifest.namespace or namespace) * kind.namespaced,
    )
    # Nothing can refer to an object that the server has yet to name.
    if not manifest.name and isinstance(metadata, dict) and metadata.get("generateName"):
        return
    try:
        item = kind.parse(_placed(manifest.data, in_namespace))
        if not manifest.name:
            raise FieldError(("metadata", "name"), "is missing")
        require_name(("metadata", "name"), manifest.name)
        if kind.namespaced:
            require_name(("metadata", "namespace"), in_namespace)
        inventory.add(kind, item)
    except FieldError as error:
        _leave_out(manifest, error, inventory)


def _leave_out(manifest: Manifest, error: FieldError, inventory: Inventory) -> None:
    inventory.warnings.append(f"{manifest.document.describe(error, str(manifest))}; it is left out")


def _near_miss_of_other_kind(manifest: Manifest) -> FieldError | None:
    """For the kinds that are not guarded. A lost quota or LimitRange would turn a no into a yes."""
    group, kind = manifest.type
    letters = "".join(filter(str.isalpha, unicodedata.normalize("NFKC", kind)))
    siblings = {name: each.name for each in KINDS if each.group == group for name in (each.name, each.plural)}
    if meant := closest(letters, siblings, 0.9):
        return FieldError(("kind",), f"{quote(kind)} is not a kind; did you mean {siblings[meant]}?")
    for known in (each for each in KINDS if each.name == kind and each not in _GUARDED):
        if "." not in group or closest(group, [known.group], 0.9):
            wanted = f"in the group {known.group}" if known.group else "v1"
            return FieldError(("apiVersion",), f"must be {wanted}, not {quote(manifest.api_version)}")
    return None


def _placed(data: Json, namespace: str) -> Json:
    metadata = data.get("metadata")
    return data | {"metadata": metadata | {"namespace": namespace}} if isinstance(metadata, dict) else data


def _refuse_near_miss(manifest: Manifest) -> None:
    group, kind = manifest.type
    for known in _GUARDED:
        known_group, known_kind, api_version = known.group, known.name, known.api_version
        # Groups without a dot are Kubernetes' own, so nobody else's DaemonSet or Node lives there.
        ours = "." not in group or (known_group and closest(group, [known_group], 0.9))
        if kind == known_kind and ours and manifest.api_version != api_version:
            raise FieldError(
                ("apiVersion",), f"must be {api_version} for a {kind}, not {quote(manifest.api_version)}"
            )
        alike = closest(unicodedata.normalize("NFKC", kind), [known_kind], 0.85)
        if group == known_group and kind != known_kind and alike:
            raise FieldError(("kind",), f"{quote(kind)} is not a kind; did you mean {known_kind}?")
    if group == keys.GROUP and manifest.type not in _KINDS:
        own = [name for its_group, name in (*_KINDS, SNAPSHOT) if its_group == group]
        meant = closest(kind, own) or POOL_KIND.name
    else:
        releases = [name for its_group, name in RENDERED if its_group == group and name != kind]
        meant = closest(unicodedata.normalize("NFKC", kind), releases, 0.9) or ""
    if meant:
        raise FieldError(("kind",), f"{quote(kind)} is not a kind; did you mean {meant}?")


def _add_unreadable(manifest: Manifest, cause: str, inventory: Inventory) -> None:
    inventory.warnings.append(cause)
    try:
        metadata = shape.read(manifest.data.get("metadata"), Metadata)
    except FieldError:
        metadata = Metadata(manifest.name, manifest.namespace)
    for kind in KINDS:
        if kind.unreadable and metadata.name and manifest.kind.lower() == kind.name.lower():
            inventory.add(kind, kind.unreadable(metadata, manifest.data, cause))
