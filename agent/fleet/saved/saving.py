"""Reads from a cluster all that `diff` could ask it, and keeps of that what no one need keep secret."""

import contextlib
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from agent.core import keys
from agent.core.checks.config_references import CONFIG_REFERENCES_CHECK
from agent.core.errors import FieldError
from agent.core.evaluation.diagnosis import known_last_words
from agent.core.evaluation.grouping import questions_of
from agent.core.kinds.catalog import build_catalog
from agent.core.kinds.daemon_set import DAEMON_SET_KIND
from agent.core.membership.policy import POLICY_NAME
from agent.core.model import shape
from agent.core.model.essentials import is_read_annotation
from agent.core.model.references import reference_in
from agent.core.model.wire import Json, Node, Pod, WarningEvent, Wire
from agent.core.objects.config_data import CONFIG_MAP_KIND, SECRET_KIND
from agent.core.objects.daemon_profile import BUILT_IN_PROFILE_KIND, PROFILE_KIND
from agent.core.objects.devices import CLAIM_TEMPLATE_KIND
from agent.core.objects.karpenter_node_pool import KARPENTER_POOL_KIND
from agent.core.objects.kind import Kind, Scope
from agent.core.objects.node import NODE_KIND
from agent.core.objects.pod import POD_KIND
from agent.fleet.diff.kept_fields import LAST_APPLIED, MERGED
from agent.fleet.saved.api import EVENT_KIND, POLICY_KIND, SAVED_KINDS, name_of
from agent.fleet.saved.hiding import Hider, hidden_values
from agent.fleet.snapshot.capabilities import read_capabilities
from agent.fleet.snapshot.images import NodeImages
from agent.inputs.manifests import Inventory
from agent.inputs.saved import FORMAT_VERSION, SavedCluster, as_document
from agent.kube.api import Api, decode
from agent.kube.concurrency import for_each
from agent.kube.errors import ApiError
from agent.kube.resources import get_one, list_all, resource_of

_IDENTITY = ("name", "namespace", "uid", "generation", "creationTimestamp", "deletionTimestamp", "labels")
_NODE_SELECTOR = "scheduler.alpha.kubernetes.io/node-selector"
# What follows the first words of these is a command, or a program's output.
_QUOTING = ("Unhealthy", "ProbeWarning", "FailedPostStartHook", "FailedPreStopHook", "PostStartHookError")
# A shorter value would also match the kubelet's own words, unless it follows a quote or an equals sign.
_MIN_SCRUBBED = 8
# A driver that fails to mount repeats its command, with options that it took from a Secret.
_MOUNT_OPTIONS = re.compile(r"(?<=\s-o )\S+")


async def save(api: Api, built_in: Inventory) -> tuple[Json, list[str]]:
    """The file's content, and what could not be read."""
    saver = _Saver(api)
    (daemon_sets,) = await saver.read([Scope(DAEMON_SET_KIND)])
    special = (DAEMON_SET_KIND, POLICY_KIND, CONFIG_MAP_KIND, SECRET_KIND)
    await saver.read([Scope(kind) for kind in SAVED_KINDS if kind not in special])
    parsed = {kind: _parsed(kind, saver.found[kind]) for kind in (DAEMON_SET_KIND, PROFILE_KIND)}
    catalog = build_catalog(built_in.by_kind | parsed)
    # Secrets are never listed. Only those that a daemon needs are asked for.
    secrets = {
        Scope(kind, daemon.namespace, name): None
        for daemon in catalog.daemons
        for kind, name, _ in CONFIG_REFERENCES_CHECK.value_of(daemon) or ()
        if kind is SECRET_KIND
    }
    maps = {Scope(CONFIG_MAP_KIND, each.namespace): None for each in catalog.daemons}
    await saver.read([Scope(POLICY_KIND, name=POLICY_NAME), *maps, *secrets])

    profiles = (*built_in.others.get(BUILT_IN_PROFILE_KIND, ()), *catalog.profiles)
    hider = Hider(profiles, (*catalog.standing_questions, *questions_of(catalog.daemons)))
    hidden: dict[str, list[str]] = {}
    for each in daemon_sets:
        template = hider.template_of(each)
        hidden[each["metadata"]["uid"]] = list(filter(None, hidden_values(each, template)))
        each["spec"]["template"] = template
    _trim_pods_and_events(saver.found, hidden)
    for each in saver.found[CONFIG_MAP_KIND]:
        each["data"] = {key: hider.text_of(text) for key, text in each["data"].items()}
    used = {_repository(image) for each in catalog.daemons for image in each.images}
    for status in (each["status"] for each in saver.found[NODE_KIND]):
        if names := sorted(name for name in status.pop("images") if _repository(name) in used):
            status["images"] = [{"names": names}]

    cluster = await read_capabilities(api)
    header = SavedCluster(
        FORMAT_VERSION, cluster.kube_version, cluster.api_versions, tuple(sorted(saver.covers))
    )
    objects = [each for kind in SAVED_KINDS for each in sorted(saver.found[kind], key=_place)]
    return as_document(msgspec.to_builtins(header), objects), list(dict.fromkeys(saver.forbidden))


class _Saver:
    def __init__(self, api: Api) -> None:
        self._api = api
        self.found: dict[Kind[Any], list[Json]] = {kind: [] for kind in SAVED_KINDS}
        self.covers: list[str] = []
        self.forbidden: list[str] = []

    async def read(self, scopes: list[Scope]) -> list[list[Json]]:
        return await for_each(scopes, self._read)

    async def _read(self, scope: Scope) -> list[Json]:
        kind = scope.kind
        resource = resource_of(kind).read_as(
            lambda raw: _trimmed(kind, decode(raw, dict, f"read a {kind.name}"))
        )
        resource = resource.within(scope.namespace) if scope.namespace else resource
        resource = resource.where(fieldSelector="type=Warning") if kind is EVENT_KIND else resource
        try:
            items = (
                [await get_one(self._api, resource, scope.name)]
                if scope.name
                else await list_all(self._api, resource)
            )
        except ApiError as error:
            if error.status not in (403, 404) or kind in (NODE_KIND, DAEMON_SET_KIND):
                raise
            if error.status == 403:
                self.forbidden.append(resource.noun)
                return []
            items = []
        self.covers.append("/".join(filter(None, (name_of(kind), scope.namespace, scope.name))))
        self.found[kind] += (found := [each for each in items if each])
        return found


def _parsed(kind: Kind[Any], objects: Iterable[Json]) -> list[Any]:
    parsed = []
    for each in objects:
        with contextlib.suppress(FieldError):
            parsed.append((kind.parse_served or kind.parse)(each))
    return parsed


def _place(data: Json) -> tuple[str, str]:
    return data["metadata"].get("namespace", ""), data["metadata"]["name"]


def _repository(image: str) -> object:
    named = reference_in(image)
    return named and (named.registry, named.repository)


def _as(type_: type[Wire], data: Json) -> Json:
    """Only the fields that the type declares."""
    return msgspec.json.decode(msgspec.json.encode(shape.pick(data, type_)), type=dict)


def _trimmed(kind: Kind[Any], data: Json) -> Json:
    """As each is read, so that a fleet's pods are never held whole."""
    head: Json = {
        "apiVersion": data.get("apiVersion") or kind.api_version,
        "kind": kind.name,
        "metadata": _metadata(kind, data["metadata"]),
    }
    if kind is NODE_KIND:
        body, held = _as(Node, data), shape.pick(data, NodeImages).status.images
        body["status"] = body.get("status", {}) | {
            "images": [name for each in held for name in each.names or ()]
        }
    elif kind is POD_KIND:
        body = _as(Pod, data)
        head["metadata"]["ownerReferences"] = body["metadata"].get("ownerReferences", [])
    elif kind is EVENT_KIND:
        body = _as(WarningEvent, data) | {"type": "Warning"}
    elif kind.is_confidential:
        # What checks cannot read of the cluster's, they cannot read of the binary data here.
        found = kind.parse(data)
        unread = dict.fromkeys(sorted(found.keys - found.texts.keys()), "")
        body = {"data": unread} if kind is SECRET_KIND else {"data": found.texts, "binaryData": unread}
    elif kind in (KARPENTER_POOL_KIND, CLAIM_TEMPLATE_KIND):
        # They hold the metadata of what is made from them.
        body = _without(_without(data, "annotations"), "parameters")
    else:
        # A StorageClass's and a device's are a driver's own, and may hold a password.
        body = (
            _without(data, "parameters")
            if kind.group.endswith(".k8s.io") and kind is not POLICY_KIND
            else data
        )
    return head | {key: value for key, value in body.items() if key not in head}


def _without(data: Any, name: str) -> Any:
    if isinstance(data, dict):
        return {
            key: _without(value, name) for key, value in data.items() if key not in (name, "mountOptions")
        }
    return [_without(each, name) for each in data] if isinstance(data, list) else data


def _metadata(kind: Kind[Any], metadata: Json) -> Json:
    kept = {
        name: metadata[name]
        for name in _IDENTITY[: 2 if kind.is_confidential else None]
        if metadata.get(name)
    }
    given = {} if kind.is_confidential or kind is POD_KIND else metadata.get("annotations") or {}
    annotations = {
        key: value
        for key, value in given.items()
        if is_read_annotation(key) or key.startswith(f"{keys.GROUP}/") or key == _NODE_SELECTOR
    }
    if kind.type in MERGED:
        kept["managedFields"] = [
            {key: value for key, value in each.items() if key in ("manager", "operation", "fieldsV1")}
            for each in metadata.get("managedFields") or ()
            if not each.get("subresource")
        ]
        with contextlib.suppress(KeyError, ValueError):
            annotations[LAST_APPLIED] = msgspec.json.encode(
                _outline(msgspec.json.decode(given[LAST_APPLIED]))
            ).decode()
    return kept | ({"annotations": annotations} if annotations else {})


def _outline(data: Any, *, is_item: bool = False) -> Any:
    """Which fields there are, and which named items."""
    if isinstance(data, dict):
        return {key: value if is_item and key == "name" else _outline(value) for key, value in data.items()}
    return (
        [_outline(each, is_item=True) for each in data if isinstance(each, dict)]
        if isinstance(data, list)
        else 0
    )


def _trim_pods_and_events(found: dict[Kind[Any], list[Json]], hidden: dict[str, list[str]]) -> None:
    """`hidden` has the values of each DaemonSet, by its UID. Other pods only take up room."""
    pods = []
    for pod in found[POD_KIND]:
        status = pod.pop("status", {})
        owner = next(
            (each["uid"] for each in pod["metadata"]["ownerReferences"] if each.get("uid") in hidden), None
        )
        if owner:
            values = hidden[pod["metadata"]["uid"]] = hidden[owner]
            pods.append(pod | {"status": _scrubbed(status, values)})
        elif status.get("phase") not in ("Succeeded", "Failed"):
            for field in ("containers", "initContainers"):
                for container in pod["spec"].get(field, ()):
                    container.pop("image", None)
            pods.append(pod | {"status": _without(status, "message")})
    found[POD_KIND] = pods
    about = ((each, hidden.get(each.get("involvedObject", {}).get("uid"))) for each in found[EVENT_KIND])
    found[EVENT_KIND] = [_scrubbed(each, values) for each, values in about if values is not None]


def _scrubbed(data: Any, values: list[str], field: str = "") -> Any:
    """Keeps what Kubernetes says of a pod. Of what a program says, it keeps only a known cause of death."""
    if isinstance(data, list):
        return [_scrubbed(each, values) for each in data]
    if not isinstance(data, dict):
        return data
    result = {key: _scrubbed(value, values, key) for key, value in data.items()}
    if isinstance(message := result.get("message"), str):
        if field == "terminated" and data.get("reason") not in ("StartError", "ContainerCannotRun"):
            message = known_last_words(message)
        elif data.get("reason") in _QUOTING:
            message = re.split(r"[:(\[]", message)[0].strip()
        for value in sorted(values, key=len, reverse=True):
            # Go's programs quote a value as JSON does.
            message = message.replace(msgspec.json.encode(value).decode(), '"..."')
            if len(value) >= _MIN_SCRUBBED:
                message = message.replace(value, "...")
            else:
                message = re.sub(rf"(?<=[='`]){re.escape(value)}(?!\w)", "...", message)
        result["message"] = _MOUNT_OPTIONS.sub("...", message)
    return result
