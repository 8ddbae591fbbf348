"""Installs the shipped manifests as a user does, with kustomize."""

import os
import re
import shlex

import yaml

from tests.lab import PROJECT

MANIFESTS = PROJECT / "configs/kubernetes"
NAMESPACE = "nodemuster-system"


def overlay(folder, *components, manifests=MANIFESTS, **fields):
    folder.mkdir(parents=True, exist_ok=True)
    base = os.path.relpath(manifests, folder)
    layers = {"resources": [base], "components": [f"{base}/components/{each}" for each in components]}
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(fields | layers))
    return folder


def documented(key, page="install.md"):
    """That part of a kustomization or of a chart's values, from the page's first example that has it."""
    text = (PROJECT / "docs" / page).read_text()
    blocks = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)
    return next(example[key] for example in map(yaml.safe_load, blocks) if key in example)


def documented_commands(page, first):
    """The words of each command in the page's example that starts so."""
    blocks = re.findall(r"```sh\n(.*?)```", (PROJECT / "docs" / page).read_text(), re.DOTALL)
    lines = next(each for each in blocks if each.startswith(first)).splitlines()
    return [shlex.split(each, comments=True) for each in lines]
