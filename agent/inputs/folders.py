"""Sorts what lies below a folder, without reading any manifest."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from agent.inputs.kustomize import FILE_NAMES, Kustomization, kustomization_in
from agent.inputs.text import MAX_FILE_BYTES, SUFFIXES, glance
from agent.inputs.unrendered import CHART_FILE, TEMPLATE_SUFFIXES, stands_for_charts

# Other people's code, and fixtures of tests.
_VENDORED = ("vendor", "node_modules", "testdata")


@dataclass
class Contents:
    files: list[str] = field(default_factory=list)
    # Outer ones come before those inside them.
    kustomizations: list[Kustomization] = field(default_factory=list)
    charts: list[str] = field(default_factory=list)
    templates: list[str] = field(default_factory=list)
    # Links to folders elsewhere, which are not followed.
    links: list[str] = field(default_factory=list)
    errors: list[OSError] = field(default_factory=list)
    vendored: list[str] = field(default_factory=list)


def list_folder(
    top: str,
    exclude: Sequence[str],
    *,
    root: str = "",
    without_vendored: bool = False,
    with_hidden: bool = False,
) -> Contents:
    """`root` is the folder that the patterns start from, if that lies above."""
    found = Contents()

    def wanted(parent: str, names: Iterable[str]) -> list[str]:
        # Hidden entries are editors' leftovers, `.git`, and the `..data` copies in a mounted ConfigMap.
        shown = (name for name in sorted(names) if (name != ".git" if with_hidden else name[0] != "."))
        return [name for name in shown if not is_excluded(os.path.join(parent, name), root or top, exclude)]

    for parent, folders, all_names in os.walk(top, onerror=found.errors.append):
        folders[:], names = wanted(parent, folders), wanted(parent, all_names)
        kustomization = kustomization_in(parent) if any(name in FILE_NAMES for name in names) else None
        if kustomization:
            found.kustomizations.append(kustomization)
        elif CHART_FILE in names:
            found.charts.append(parent)
            folders.clear()
            continue
        if without_vendored:
            vendored = [os.path.join(parent, name) for name in folders if name in _VENDORED]
            found.vendored += filter(_holds_manifests, vendored)
            folders[:] = [name for name in folders if name not in _VENDORED]
        charts = [name for name in (*names, *folders) if stands_for_charts(os.path.join(parent, name))]
        found.charts += [os.path.join(parent, name) for name in charts]
        folders[:] = [name for name in folders if name not in charts]
        paths = [os.path.join(parent, name) for name in names if name not in charts]
        own = kustomization and kustomization.file
        found.files += [each for each in paths if each.lower().endswith(SUFFIXES) and each != own]
        found.templates += [each for each in paths if each.lower().endswith(TEMPLATE_SUFFIXES)]
        below = (os.path.join(parent, name) for name in folders)
        found.links += [each for each in below if os.path.islink(each) and not _leads_into(each, top)]
    return found


def _holds_manifests(folder: str) -> bool:
    return any(name.lower().endswith(SUFFIXES) for _, _, names in os.walk(folder) for name in names)


def may_hold_object(path: str) -> bool:
    return "apiVersion" in (glance(path, MAX_FILE_BYTES) or "")


def is_below(path: str, folder: str) -> bool:
    return os.path.abspath(path).startswith(os.path.join(os.path.abspath(folder), ""))


def _leads_into(link: str, top: str) -> bool:
    inside = os.path.relpath(os.path.realpath(link), os.path.realpath(top))
    return inside == "." or not any(part.startswith(".") for part in inside.split(os.sep))


def is_excluded(path: str, top: str, patterns: Sequence[str]) -> bool:
    """A pattern may name the whole path, or any tail of it below the folder."""
    if not patterns:
        return False
    parts = os.path.relpath(path, top).split(os.sep)
    forms = [os.path.normpath(path), os.path.abspath(path), *("/".join(parts[n:]) for n in range(len(parts)))]
    return any(
        fnmatchcase(form, os.path.normpath(pattern).removeprefix("**/"))
        for pattern in patterns
        for form in forms
    )
