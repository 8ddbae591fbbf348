"""Turns the kubelet's kubeconfig, and the files that it names, into one that needs no other file."""

import base64
import contextlib
import os

from agent.core.errors import FieldError, InputError
from agent.core.model import shape
from agent.core.model.names import is_object_name
from agent.core.model.wire import Json, Wire
from agent.host.distributions import KUBEADM, KUBECONFIGS, find_kubeconfig
from agent.host.kubelet_name import read_kubelet_name
from agent.host.root import HostRoot
from agent.inputs.documents import parse_documents
from agent.inputs.settings import Settings
from agent.inputs.text import read_text
from agent.kube.kubeconfig import Profile, Source, load_profile

_MAX_BYTES = 2**20
_PEM_FIELDS = ("certificate-authority", "client-certificate", "client-key")
_NAME_EXTENSION = "nodemuster.io/node"


class _MetaServer(Wire, frozen=True):
    enable: bool = False
    server: str = "127.0.0.1:10550"


class _Module(Wire, frozen=True):
    hostname_override: str = ""
    meta_server: _MetaServer = _MetaServer()


class _Modules(Wire, frozen=True):
    edged: _Module = _Module()
    meta_manager: _Module = _Module()


class _EdgeCore(Wire, frozen=True):
    feature_gates: dict[str, bool] = {}
    modules: _Modules = _Modules()


def self_contained(settings: Settings, sources: list[str]) -> Json:
    """Adds each file that the result depends on to `sources`, also when it raises InputError."""
    path = _kubeconfig_for(settings.kubeconfig or "", sources)
    documents = parse_documents(read_text(path, _MAX_BYTES), path)
    first = documents[0].data if documents else None
    if isinstance(first, dict) and first.get("kind") == "EdgeCore":
        (cluster, name), user = _meta_server(first, path), {}
    else:
        profile = load_profile(Source((path,), settings.context, settings.api_server), {})
        sources += profile.files
        cluster, user = _inlined(profile.cluster), _inlined(profile.user)
        name = read_kubelet_name(HostRoot(settings.host_root))
    if name:
        named = {"name": _NAME_EXTENSION, "extension": name}
        cluster["extensions"] = [*cluster.get("extensions", ()), named]
    context = settings.context or "kubelet"
    return {
        "current-context": context,
        "contexts": [{"name": context, "context": {"cluster": "kubelet", "user": "kubelet"}}],
        "clusters": [{"name": "kubelet", "cluster": cluster}],
        "users": [{"name": "kubelet", "user": user}],
    }


def name_handed_over(profile: Profile) -> str | None:
    """For a credential that does not name the Node itself."""
    extensions = {each.get("name"): each.get("extension") for each in profile.cluster.get("extensions", ())}
    name = extensions.get(_NAME_EXTENSION)
    return name if isinstance(name, str) and is_object_name(name) else None


def _kubeconfig_for(named: str, sources: list[str]) -> str:
    """kubeadm's is the default, which is written before it is known what will be installed."""
    sources.append(named)
    if named != KUBEADM.kubeconfig or os.path.exists(named):
        return named
    sources += KUBECONFIGS
    if found := find_kubeconfig():
        return found
    others = ", ".join(each for each in KUBECONFIGS if each != named)
    raise InputError(f"{named} does not exist yet, nor does another distribution's: {others}")


def _inlined(entry: Json) -> Json:
    entry = dict(entry)
    for field in _PEM_FIELDS:
        if path := entry.pop(field, None):
            entry[f"{field}-data"] = base64.b64encode(read_text(path, _MAX_BYTES).encode()).decode()
    if path := entry.pop("tokenFile", None):
        # As in kubectl, a token beside it stands in while the file cannot be read.
        with contextlib.suppress(*((InputError,) if "token" in entry else ())):
            if not (token := read_text(path, _MAX_BYTES).strip()):
                raise InputError(f"{path}: the token file is empty")
            entry["token"] = token
    return entry


def _meta_server(data: Json, path: str) -> tuple[Json, str | None]:
    """The cluster and the Node's name. The rest stays behind: it holds the token for joining."""
    try:
        config = shape.pick(data, _EdgeCore)
    except FieldError as error:
        raise InputError(f"{path}: is not KubeEdge's config: {error}") from None
    edged, manager = config.modules.edged, config.modules.meta_manager
    if not manager.meta_server.enable:
        raise InputError(
            f"{path}: KubeEdge's MetaServer is off, and this node has no other way to the API server; "
            "set modules.metaManager.metaServer.enable to true, and restart edgecore"
        )
    if config.feature_gates.get("requireAuthorization"):
        raise InputError(
            f"{path}: with requireAuthorization, KubeEdge's MetaServer takes only a pod's token; "
            "use the DaemonSet"
        )
    return {"server": f"http://{manager.meta_server.server}"}, edged.hostname_override.lower()
