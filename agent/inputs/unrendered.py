"""What stands for objects without holding them: charts, releases and templates."""

import os
import re
import shlex

from agent.core.errors import printable
from agent.core.kinds.all import KINDS
from agent.core.objects.node import NODE_KIND
from agent.inputs.documents import Document
from agent.inputs.rules import Impact, Skip
from agent.inputs.unpacking import Manifest

CHART_FILE = "Chart.yaml"
TEMPLATE_SUFFIXES = (
    *(".j2", ".jinja", ".jinja2", ".tpl", ".tmpl", ".gotmpl", ".template", ".jsonnet", ".tftpl"),
    *(f"{suffix}.{tool}" for suffix in (".yaml", ".yml") for tool in ("in", "erb", "envsubst")),
)
_HELMFILE = re.compile(r"helmfile\.(?:d|ya?ml(?:\.gotmpl)?)")
# The other kinds only inform checks, which are named as skipped without them.
JUDGED = frozenset(kind.name for kind in KINDS if kind.is_strict or not kind.is_auxiliary)

_KIND = re.compile(r"""(?i)\bkind["']?[^\S\n]*:[^\S\n]*["']?(\w*)([{$%<(]?)""")
_OBJECT_KEY = re.compile(r"""(?im)^["']?(?:apiVersion|metadata|spec)\b""")
_ACTION_LINE = re.compile(r"(?m)^\{[{%][^\n]{0,200}?\b(?:include|template|tpl|toYaml|import)\b")
HELM_RELEASE = ("helm.toolkit.fluxcd.io", "HelmRelease")
KUSTOMIZATION = ("kustomize.toolkit.fluxcd.io", "Kustomization")
APPLICATION = ("argoproj.io", "Application")
HELM_CHART = ("helm.cattle.io", "HelmChart")
# These may lead to a folder of the repository.
FOLLOWED = (KUSTOMIZATION, APPLICATION)
RENDERED = (HELM_RELEASE, KUSTOMIZATION, APPLICATION, HELM_CHART)
_INSTALLED = "helm get manifest {release} --namespace {namespace}"
# By group and kind: what prints the objects that it brings.
_COMMANDS = {
    ("helm.k0sproject.io", "Chart"): _INSTALLED,
    ("helm.crossplane.io", "Release"): _INSTALLED,
    ("addons.cluster.x-k8s.io", "HelmChartProxy"): _INSTALLED,
    ("helm.fluxcd.io", "HelmRelease"): _INSTALLED,
    ("fleet.cattle.io", "HelmOp"): _INSTALLED,
    ("fluxcd.controlplane.io", "ResourceSet"): "flux-operator build resourceset -f {file}",
    ("template.openshift.io", "Template"): "oc process --local -f {file}",
    APPLICATION: "argocd app manifests {name}",
    ("argoproj.io", "ApplicationSet"): "argocd appset generate {file} -o yaml",
}
# Losing one of these changes the answer, since a release may bring DaemonSets.
JUDGED_OR_RELEASE = JUDGED | {name for _, name in (*RENDERED, *_COMMANDS)} | {"HelmChartConfig"}


def may_hold_judged_kind(text: str) -> bool:
    """For text that cannot be parsed. In doubt, it may."""
    judged = {name.lower() for name in JUDGED_OR_RELEASE}
    kinds = _KIND.findall(text)
    if any(
        placeholder or not name or name.lower().removesuffix("list") in judged for name, placeholder in kinds
    ):
        return True
    return not kinds and bool(_OBJECT_KEY.search(text) or _ACTION_LINE.search(text))


def names_node(text: str) -> bool:
    return any(name.removesuffix("List") == NODE_KIND.name for name, _ in _KIND.findall(text))


def stands_for_charts(path: str) -> bool:
    """A chart's own file, a packaged chart, or a helmfile."""
    name = os.path.basename(path)
    return (
        name == CHART_FILE or bool(_HELMFILE.fullmatch(name)) or (name.endswith(".tgz") and _is_package(path))
    )


def _is_package(path: str) -> bool:
    """`helm package` writes NAME/Chart.yaml first, and a tar header starts with the name."""
    # Imported here, since few folders hold an archive.
    import gzip
    import zlib

    if not os.path.isfile(path):
        return False
    try:
        with gzip.open(path) as archive:
            return archive.read(100).rstrip(b"\0").endswith(f"/{CHART_FILE}".encode())
    except (OSError, EOFError, zlib.error):
        return False


def is_helmfile(path: str) -> bool:
    return bool(_HELMFILE.fullmatch(os.path.basename(path)))


def is_fleet_release(document: Document) -> bool:
    is_named = os.path.basename(document.file) in ("fleet.yaml", "fleet.yml")
    return is_named and isinstance(document.data, dict) and "helm" in document.data


def describe_chart(folder: str, cause: str = "") -> str:
    """`folder` may also be a path that `stands_for_charts`."""
    if is_helmfile(folder):
        command = f"helmfile --file {shlex.quote(folder)} template"
        return f"{folder}: is a helmfile, and is not rendered; {_advice(command)}"
    if os.path.basename(folder) == CHART_FILE:
        folder = os.path.dirname(folder) or "."
    advice = _advice(f"helm template {shlex.quote(folder)}")
    return f"{folder}: is a Helm chart, and is not rendered{f': {cause}' if cause else ''}; {advice}"


def is_release(manifest: Manifest) -> bool:
    """Whether it makes a controller render other objects."""
    return manifest.type in _COMMANDS or manifest.type in RENDERED


def skip_release(manifest: Manifest) -> Skip:
    file = manifest.document.file
    words = {
        "name": manifest.name,
        "release": text_at(manifest, "releaseName") or manifest.name,
        "namespace": text_at(manifest, "namespace")
        or text_at(manifest, "forProvider", "namespace")
        or "default",
        "file": file,
    }
    quoted = {key: shlex.quote(printable(value)) for key, value in words.items()}
    if command := _COMMANDS.get(manifest.type):
        advice = _advice(command.format_map(quoted))
        cause = "its kind is not rendered"
    else:
        advice = cause = "`nodemuster check` and `nodemuster diff` render this kind"
    return Skip(
        file,
        f"{file}: {manifest} is not rendered; {advice}",
        Impact.UNJUDGED,
        manifest.kind,
        cause,
        manifest.name,
    )


def _advice(command: str) -> str:
    return f"use `{command} | nodemuster check -f -`"


def value_at(manifest: Manifest, *keys: str) -> object:
    value = manifest.data.get("spec")
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(manifest: Manifest, *keys: str) -> str:
    return value if isinstance(value := value_at(manifest, *keys), str) else ""
