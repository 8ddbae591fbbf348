"""What stands for objects without holding them: charts, releases and templates."""

import re
import shlex

from agent.core.errors import printable
from agent.core.kinds.all import KINDS
from agent.core.kinds.node import NODE_KIND
from agent.inputs.unpacking import Manifest

CHART_FILE = "Chart.yaml"
TEMPLATE_SUFFIXES = (".j2", ".jinja", ".jinja2", ".tpl", ".tmpl", ".gotmpl", ".template", ".jsonnet")
# The other kinds only inform checks, which are named as skipped without them.
JUDGED = frozenset(kind.name for kind in KINDS if kind.is_strict or not kind.is_auxiliary)

_KIND = re.compile(r"""(?i)\bkind["']?[^\S\n]*:[^\S\n]*["']?(\w*)([{$%<(]?)""")
_OBJECT_KEY = re.compile(r"""(?im)^["']?(?:apiVersion|metadata|spec)\b""")
_ACTION_LINE = re.compile(r"(?m)^\{[{%][^\n]{0,200}?\b(?:include|template|tpl|toYaml|import)\b")
# By group and kind. The words in capitals are for the user to fill in.
_COMMANDS = {
    ("helm.toolkit.fluxcd.io", "HelmRelease"): "helm template {name} {chart} --values VALUES",
    ("helm.cattle.io", "HelmChart"): "helm template {name} {chart} --values VALUES",
    ("kustomize.toolkit.fluxcd.io", "Kustomization"): "flux build kustomization {name} --path {path}",
    ("argoproj.io", "Application"): "argocd app manifests {name}",
    ("argoproj.io", "ApplicationSet"): "argocd app manifests APPLICATION",
}


def may_hold_judged_kind(text: str) -> bool:
    """For text that cannot be parsed. In doubt, it may."""
    judged = {name.lower() for name in JUDGED}
    kinds = _KIND.findall(text)
    if any(
        placeholder or not name or name.lower().removesuffix("list") in judged for name, placeholder in kinds
    ):
        return True
    return not kinds and bool(_OBJECT_KEY.search(text) or _ACTION_LINE.search(text))


def names_node(text: str) -> bool:
    return any(name.removesuffix("List") == NODE_KIND.name for name, _ in _KIND.findall(text))


def describe_chart(folder: str) -> str:
    return (
        f"{folder}: is a Helm chart, and is not rendered; {_advice(f'helm template {shlex.quote(folder)}')}"
    )


def describe_release(manifest: Manifest) -> str | None:
    """None for an object that makes no controller render others."""
    if (command := _COMMANDS.get(manifest.type)) is None:
        return None
    words = {
        "name": manifest.name or "NAME",
        "chart": _text_at(manifest, "chart", "spec", "chart") or _text_at(manifest, "chart") or "CHART",
        "path": _text_at(manifest, "path") or ".",
    }
    filled = command.format_map({key: shlex.quote(printable(value)) for key, value in words.items()})
    return f"{manifest.document.file}: {manifest} is not rendered; {_advice(filled)}"


def _advice(command: str) -> str:
    return f"use `{command} | nodemuster check -f -`"


def _text_at(manifest: Manifest, *keys: str) -> str:
    value = manifest.data.get("spec")
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""
