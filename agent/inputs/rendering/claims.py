"""The folders that Kustomizations and Applications deploy. Their files are read only through them."""

import contextlib
import os
from collections.abc import Callable, Sequence

from agent.core.errors import InputError
from agent.core.results.reasons import name_some
from agent.inputs import unrendered
from agent.inputs.kustomize import Tree
from agent.inputs.rendering import (
    argo,
    builds,
    flux_kustomization,
)
from agent.inputs.rendering.checkout import Checkout
from agent.inputs.rendering.context import Context
from agent.inputs.rendering.entry import Entry
from agent.inputs.rules import Rules, Skip
from agent.inputs.unpacking import Manifest

FOLDERS: dict[tuple[str, str], Callable[[Manifest, Context, Checkout, Sequence[str]], list[Tree]]] = {
    unrendered.KUSTOMIZATION: flux_kustomization.trees,
    unrendered.APPLICATION: argo.trees,
}


def claims(entries: Sequence[Entry], rules: Rules) -> tuple[dict[str, set[str]], list[Entry]]:
    """Before anything is rendered: the files that Kustomizations and Applications stand for, by their folder.

    Also those that are among their own files, since nothing else leads to them.
    """
    context, roots = Context((each.manifest for each in entries), rules.namespace), []
    claimed: dict[str, set[str]] = {}
    for entry in (each for each in entries if each.manifest.type in FOLDERS):
        manifest = entry.manifest
        if rules.excludes(manifest.kind, manifest.name):
            continue
        with contextlib.suppress(InputError):
            for tree in FOLDERS[manifest.type](manifest, context, entry.checkout, rules.exclude):
                builds.require_inside(tree, entry.checkout)
                claimed.setdefault(tree.root.folder, set()).update(tree.files, tree.passed_over)
                roots += [entry] * (os.path.realpath(manifest.document.file) in tree.files)
    return claimed, roots


def unreached(claimed: dict[str, set[str]], used: set[str]) -> list[Skip]:
    folders = [each for each in claimed if os.path.realpath(each) not in used]
    message = f"skipped {name_some(folders)}: the Kustomization or Application with that path is not deployed"
    return [Skip(folders[0], message)] if folders else []
