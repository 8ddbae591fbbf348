"""Reads Kubernetes objects from files, folders and standard input."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from agent.core import keys
from agent.core.errors import FieldError, InputError, closest, printable, quote
from agent.core.kinds.all import KINDS
from agent.core.kinds.daemon_profile import BUILT_IN_PROFILE_KIND, PROFILE_KIND
from agent.core.kinds.daemon_set import DAEMON_SET_KIND
from agent.core.kinds.karpenter_node_pool import KARPENTER_POOL_KIND, KarpenterPool
from agent.core.kinds.kind import Kind
from agent.core.kinds.node import NODE_KIND
from agent.core.kinds.openyurt_node_pool import YURT_POOL_KIND, YurtPool
from agent.core.kinds.pool import POOL_KIND, Pool
from agent.core.kinds.runtime_class import RUNTIME_CLASS_KIND, RuntimeClass
from agent.core.model import shape
from agent.core.model.daemons import DEFAULT_NAMESPACE, Daemon
from agent.core.model.names import require_name
from agent.core.model.objects import Json, Metadata, Node
from agent.inputs.built_in_profiles import load_built_in_profiles
from agent.inputs.documents import Document, parse_documents
from agent.inputs.text import display_name, expand, read_text

_KINDS = {kind.type: kind for kind in KINDS}
# A document that misspells one of these is an error, since passing over it would lose it in silence.
_GUARDED = (NODE_KIND, DAEMON_SET_KIND, POOL_KIND, PROFILE_KIND, RUNTIME_CLASS_KIND)


class Manifest(msgspec.Struct, frozen=True):
    """One object of any kind."""

    document: Document
    api_version: str
    kind: str

    @property
    def data(self) -> Json:
        data: Json = self.document.data
        return data

    @property
    def type(self) -> tuple[str, str]:
        return self.api_version.rpartition("/")[0], self.kind

    @property
    def name(self) -> str:
        return self._metadata_text("name")

    @property
    def namespace(self) -> str:
        return self._metadata_text("namespace")

    def _metadata_text(self, key: str) -> str:
        metadata = self.data.get("metadata")
        value = metadata.get(key) if isinstance(metadata, dict) else None
        return value if isinstance(value, str) else ""

    def __str__(self) -> str:
        return printable(f"{self.kind} {self.namespace}{'/' if self.namespace else ''}{self.name}".rstrip())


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

    def add(self, kind: Kind[Any], item: object) -> None:
        listed = self.by_kind.get(kind)
        (self.others.setdefault(kind, []) if listed is None else listed).append(item)


def load(
    paths: Iterable[str],
    *,
    keep_going: bool = False,
    namespace: str = DEFAULT_NAMESPACE,
    built_in_profiles: bool = True,
) -> Inventory:
    """With `keep_going`, a bad object is kept as unreadable.

    A file that cannot be parsed is always an error.
    """
    inventory = Inventory(
        others={BUILT_IN_PROFILE_KIND: list(load_built_in_profiles())} if built_in_profiles else {}
    )
    for path, named in expand(paths):
        documents = parse_documents(read_text(path), display_name(path))
        if named and not documents:
            inventory.warnings.append(f"{display_name(path)}: is empty")
        for document in documents:
            inventory.manifests += _manifests_in(document, named, inventory.warnings)
    return parse_manifests(inventory, namespace, keep_going=keep_going)


def parse_manifests(inventory: Inventory, namespace: str, *, keep_going: bool = False) -> Inventory:
    """Fills an inventory's lists from its manifests."""
    seen: dict[tuple[str, ...], Manifest] = {}
    for manifest in inventory.manifests:
        try:
            _add(manifest, inventory, seen, namespace)
        except InputError as error:
            cause = (
                manifest.document.describe(error, str(manifest))
                if isinstance(error, FieldError)
                else str(error)
            )
            if not keep_going:
                raise InputError(cause) from None
            _add_unreadable(manifest, cause, inventory)
    return inventory


def _manifests_in(
    document: Document, named: bool, warnings: list[str], default: Json | None = None
) -> Iterator[Manifest]:
    data = document.data
    if isinstance(data, list):
        for index, item in enumerate(data):
            if item is not None:
                # Lines of repeated keys cannot be told apart per item, so the first item answers for all.
                repeated = () if index else document.repeated_keys
                inner = msgspec.structs.replace(
                    document, data=item, prefix=(*document.prefix, index), repeated_keys=repeated
                )
                yield from _manifests_in(inner, named, warnings, default)
        return
    if isinstance(data, dict) and default:
        data = default | data
        document = msgspec.structs.replace(document, data=data)
    if data == {} or (not named and _is_other_file(data)):
        if data:
            warnings.append(f"{document.file}: skipped a document that is not a Kubernetes object")
        return
    api_version, kind = _type_of(document)
    if kind.endswith("List") and (kind == "List" or isinstance(data.get("items"), list)):
        items = data.get("items") or []
        if not isinstance(items, list):
            raise InputError(
                f"{document.locate(('items',))}: items must be a list, not {shape.describe_value(items)}"
            )
        # The API server leaves the type off a typed list's items.
        item_type = None if kind == "List" else {"apiVersion": api_version, "kind": kind.removesuffix("List")}
        inner = msgspec.structs.replace(document, data=items, prefix=(*document.prefix, "items"))
        yield from _manifests_in(inner, True, warnings, item_type)
    else:
        yield Manifest(document, api_version, kind)


def _is_other_file(data: object) -> bool:
    """Folders also hold Helm values, kustomizations and the agent's config."""
    return not isinstance(data, dict) or not ("kind" in data or "metadata" in data)


def _type_of(document: Document) -> tuple[str, str]:
    data = document.data
    if not isinstance(data, dict):
        # Not quoted: a stray environment file holds secrets.
        found = "plain text" if isinstance(data, str) else shape.describe_value(data)
        raise InputError(document.describe(FieldError((), f"expected a Kubernetes object, found {found}")))
    for key in ("apiVersion", "kind"):
        if key not in data:
            misspelled = closest(key, data, 0.7)
            error = (
                FieldError((misspelled,), f"is not a field; did you mean {key}?")
                if misspelled
                else FieldError((key,), "is missing")
            )
            raise InputError(document.describe(error))
        if not isinstance(data[key], str) or "{{" in data[key]:
            raise InputError(
                document.describe(
                    FieldError((key,), f"must be a name, not {shape.describe_value(data[key])}")
                )
            )
    return data["apiVersion"], data["kind"]


def _add(
    manifest: Manifest, inventory: Inventory, seen: dict[tuple[str, ...], Manifest], namespace: str
) -> None:
    _refuse_near_miss(manifest)
    if (kind := _KINDS.get(manifest.type)) is None:
        return
    document, data = manifest.document, manifest.data
    if kind.is_auxiliary and not kind.is_strict:
        if manifest.name:
            _add_auxiliary(manifest, kind, inventory, namespace)
        return
    if manifest.name and kind is not POOL_KIND:
        require_name(("metadata", "name"), manifest.name)
    in_namespace = (manifest.namespace or namespace) if kind.namespaced else ""
    earlier = seen.setdefault((*manifest.type, in_namespace, manifest.name), manifest)
    if earlier is not manifest:
        if earlier.data == data:
            return
        inventory.warnings.append(
            f"{document.file}: {manifest} replaces the one in {earlier.document.file}, as with kubectl apply"
        )
    if kind.group == keys.GROUP:
        document.refuse_repeated_keys()
    inventory.warnings += [
        f"{document.file}:{line}: the key {quote(key)} is repeated; its last value counts"
        for key, line in document.repeated_keys
    ]
    if kind.namespaced:
        require_name(("metadata", "namespace"), in_namespace)
    inventory.add(kind, kind.parse(_placed(data, in_namespace) if kind.namespaced else data))


def _add_auxiliary(manifest: Manifest, kind: Kind[Any], inventory: Inventory, namespace: str) -> None:
    """These only inform checks. One that cannot be read must not keep the daemons from being judged."""
    try:
        inventory.add(
            kind, kind.parse(_placed(manifest.data, (manifest.namespace or namespace) * kind.namespaced))
        )
    except FieldError as error:
        inventory.warnings.append(f"{manifest.document.describe(error, str(manifest))}; it is left out")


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
        meant = closest(kind, [each.name for each in KINDS if each.group == group]) or POOL_KIND.name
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
