"""Finds a cluster and a user: in kubeconfig files, merged as kubectl does, or in a pod's service account."""

import ipaddress
import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import msgspec

from agent.core.errors import InputError, did_you_mean, quote
from agent.core.model.objects import Json
from agent.inputs.documents import parse_documents
from agent.inputs.text import read_text

SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_MAX_BYTES = 16 * 2**20
_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class Source(msgspec.Struct, frozen=True):
    """Where credentials come from. With no files, the pod's service account."""

    files: tuple[str, ...] = ()
    context: str | None = None
    server: str | None = None


class Profile(msgspec.Struct, frozen=True):
    cluster: Json
    user: Json
    namespace: str | None
    # Every file that it was made from, to notice a rotation.
    files: tuple[str, ...]


class _Entry(msgspec.Struct):
    name: str
    cluster: Json | None = None
    user: Json | None = None
    context: Json | None = None


class _File(msgspec.Struct, rename="kebab"):
    clusters: list[_Entry] | None = None
    users: list[_Entry] | None = None
    contexts: list[_Entry] | None = None
    current_context: str | None = None


def in_pod(environ: Mapping[str, str]) -> bool:
    return bool(environ.get("KUBERNETES_SERVICE_HOST")) and os.path.exists(f"{SERVICE_ACCOUNT}/token")


def find_like_kubectl(kubeconfig: str | None, context: str | None, environ: Mapping[str, str]) -> Source:
    if kubeconfig:
        return Source((kubeconfig,), context)
    listed = [path for path in environ.get("KUBECONFIG", "").split(os.pathsep) if path] or [
        os.path.expanduser("~/.kube/config")
    ]
    existing = tuple(path for path in listed if os.path.exists(path))
    if not existing and not in_pod(environ):
        raise InputError(f"no kubeconfig at {', '.join(listed)}; give one with --kubeconfig or KUBECONFIG")
    return Source(existing, context)


def load_profile(source: Source, environ: Mapping[str, str]) -> Profile:
    profile = _from_files(source) if source.files else _from_service_account(environ)
    if source.server:
        profile.cluster["server"] = source.server
    if not _is_url(profile.cluster.get("server")):
        raise InputError(
            f"{', '.join(source.files)}: the cluster's server must be a URL like https://192.0.2.1:6443"
        )
    return profile


def _is_url(server: object) -> bool:
    try:
        url = urlsplit(str(server))
        return url.scheme in ("https", "http") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def _from_service_account(environ: Mapping[str, str]) -> Profile:
    host, port = environ.get("KUBERNETES_SERVICE_HOST", ""), environ.get("KUBERNETES_SERVICE_PORT", "443")
    authority, token = f"{SERVICE_ACCOUNT}/ca.crt", f"{SERVICE_ACCOUNT}/token"
    cluster = {
        "server": f"https://{f'[{host}]' if ':' in host else host}:{port}",
        "certificate-authority": authority,
    }
    return Profile(cluster, {"tokenFile": token}, None, (authority, token))


def _from_files(source: Source) -> Profile:
    tables: dict[str, dict[str, Json]] = {"cluster": {}, "user": {}, "context": {}}
    current = source.context
    # The first file to define something wins.
    for path in source.files:
        parsed = _parse(path)
        current = current or parsed.current_context
        for noun, table in tables.items():
            for entry in getattr(parsed, f"{noun}s") or ():
                table.setdefault(entry.name, _with_absolute_paths(getattr(entry, noun) or {}, path))

    def look_up(noun: str, name: Any) -> Json:
        if not isinstance(name, str) or not name:
            raise InputError(f"{', '.join(source.files)}: names no current {noun}")
        if name not in tables[noun]:
            raise InputError(
                f"{', '.join(source.files)}: has no {noun} {quote(name)}{did_you_mean(name, tables[noun])}"
            )
        return tables[noun][name]

    context = look_up("context", current)
    cluster = look_up("cluster", context.get("cluster"))
    user = look_up("user", context["user"]) if context.get("user") else {}
    referenced = tuple(part[field] for part in (cluster, user) for field in _PATH_FIELDS if field in part)
    return Profile(cluster, user, context.get("namespace"), source.files + referenced)


def _parse(path: str) -> _File:
    documents = parse_documents(read_text(path, _MAX_BYTES), path)
    try:
        return msgspec.convert(documents[0].data, _File) if documents else _File()
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: is not a kubeconfig: {error}") from None


def _with_absolute_paths(entry: Json, kubeconfig: str) -> Json:
    folder = os.path.dirname(os.path.abspath(kubeconfig))
    resolved = {key: value for key, value in entry.items() if value not in (None, "")}
    for field in _PATH_FIELDS:
        if field in resolved:
            resolved[field] = os.path.join(folder, str(resolved[field]))
    plugin = resolved.get("exec")
    if isinstance(plugin, dict) and "/" in str(plugin.get("command")):
        resolved["exec"] = plugin | {"command": os.path.join(folder, plugin["command"])}
    return resolved


def proxy_for(cluster: Json, environ: Mapping[str, str]) -> str | None:
    """As Go decides it: loopback is never proxied, and NO_PROXY holds names, addresses and CIDRs."""
    if cluster.get("proxy-url"):
        return str(cluster["proxy-url"])
    url = urlsplit(cluster["server"])
    proxy = environ.get(f"{url.scheme.upper()}_PROXY") or environ.get(f"{url.scheme}_proxy")
    exceptions = (environ.get("NO_PROXY") or environ.get("no_proxy") or "").lower().split(",")
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    if not proxy or any(
        _covers(each.strip(), host, port) for each in ("localhost", "127.0.0.0/8", "::1", *exceptions)
    ):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(exception: str, host: str, port: int) -> bool:
    if exception.count(":") == 1 or exception.startswith("["):
        exception = exception.removesuffix(f":{port}").strip("[]")
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(exception, strict=False)
    except ValueError:
        suffix = exception.removeprefix("*")
        if exception == "*" or (suffix.startswith(".") and host.endswith(suffix)):
            return True
        return bool(exception) and (host == exception or host.endswith(f".{exception}"))
