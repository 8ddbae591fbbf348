"""The files of a repository that Flux's source-controller does not hand on."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from pathspec import PathSpec

from agent.core.errors import InputError
from agent.inputs.rendering.checkout import Checkout, shown
from agent.inputs.rendering.flux import Source
from agent.inputs.text import decode

_FILE = ".sourceignore"
# Those of Flux's defaults that may hold YAML. Any pattern of the user's takes the place of them all.
_DEFAULTS = """
    .github/ .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml
    codeship-services.yml codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml
"""


class SourceIgnore:
    def __init__(self, checkout: Checkout, source: Source) -> None:
        self._checkout, self._root = checkout, Path(checkout.root)
        self._sparse = [self._root / each.strip("/") for each in source.sparse_checkout]
        # It wins over every file.
        self._of_source = _patterns(source.ignore, "its source's ignore")
        self._in_folder = cache(self._read)

    def leaves_out(self, path: str) -> bool:
        """Unlike in Git, the last pattern that matches counts even below a folder that is left out."""
        file = Path(os.path.realpath(path))
        if not file.is_relative_to(self._root):
            return False
        if self._sparse and not any(map(file.is_relative_to, self._sparse)):
            return True
        folders = (each for each in file.parents if each.is_relative_to(self._root))
        layers = [(self._root, self._of_source), *((each, self._in_folder(each)) for each in folders)]
        for folder, patterns in [each for each in layers if each[1]] or [(self._root, _defaults())]:
            below = file.relative_to(folder)
            forms = (str(below), *(f"{each}{end}" for each in below.parents[:-1] for end in ("", "/")))
            if matches := {
                each.index: each.include for each in map(patterns.check_file, forms) if each.index is not None
            }:
                return bool(matches[max(matches)])
        return False

    def _read(self, folder: Path) -> PathSpec[Any]:
        path = str(folder / _FILE)
        is_there = self._checkout.holds(str(folder)) and os.path.isfile(path)
        return _patterns(decode(self._checkout.read(path), shown(path)) if is_there else "", shown(path))


@cache
def _defaults() -> PathSpec[Any]:
    return PathSpec.from_lines("gitignore", _DEFAULTS.split())


def _patterns(text: str, name: str) -> PathSpec[Any]:
    lines = (each for each in text.splitlines() if each.strip() and not each.startswith("#"))
    try:
        return PathSpec.from_lines("gitignore", lines)
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None
