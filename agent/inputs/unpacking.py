"""Takes the Kubernetes objects out of a document, which may be a list of them."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from agent.core.errors import FieldError, InputError, closest, printable, quote
from agent.core.model import shape
from agent.core.model.wire import Json
from agent.inputs.documents import Document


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

    @property
    def identity(self) -> tuple[str, str, str, str]:
        return *self.type, self.namespace, self.name

    def __str__(self) -> str:
        return printable(f"{self.kind} {self.namespace}{'/' if self.namespace else ''}{self.name}".rstrip())


def items_of(document: Document) -> Iterator[Document]:
    """Each item of a bare array, or else the document itself."""
    if not isinstance(document.data, list):
        yield document
        return
    for index, item in enumerate(document.data):
        if item is not None:
            # Lines of repeated keys cannot be told apart per item, so the first item answers for all.
            repeated = () if index else document.repeated_keys
            yield from items_of(
                replace(document, data=item, prefix=(*document.prefix, index), repeated_keys=repeated)
            )


def manifests_in(document: Document, default: Json | None = None) -> Iterator[Manifest]:
    """`document` is one object, or a List of them."""
    data = document.data
    if isinstance(data, dict) and default:
        data = default | data
        document = replace(document, data=data)
    if data == {}:
        return
    api_version, kind = _type_of(document)
    if not (kind.endswith("List") and (kind == "List" or isinstance(data.get("items", ()), list | None))):
        _refuse_misspelled_list(document, api_version, kind)
        yield Manifest(document, api_version, kind)
        return
    items = data.get("items") or []
    if not isinstance(items, list):
        raise InputError(
            f"{document.locate(('items',))}: items must be a list, not {shape.describe_value(items)}"
        )
    # The API server leaves the type off a typed list's items.
    item_type = None if kind == "List" else {"apiVersion": api_version, "kind": kind.removesuffix("List")}
    for item in items_of(replace(document, data=items, prefix=(*document.prefix, "items"))):
        yield from manifests_in(item, item_type)


def _refuse_misspelled_list(document: Document, api_version: str, kind: str) -> None:
    """Of the kinds in groups without a dot, which are Kubernetes' own, only lists have objects as items."""
    items = document.data.get("items")
    if "." in api_version or not isinstance(items, list):
        return
    if any(isinstance(each, dict) and "metadata" in each for each in items):
        error = FieldError(("kind",), f"{quote(kind)} is not a kind with items; did you mean List?")
        raise InputError(document.describe(error))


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
