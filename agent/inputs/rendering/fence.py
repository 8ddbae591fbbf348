"""Keeps the links and the plain kustomizations of a folder from leading out of its repository."""

import os
from pathlib import Path

from agent.core.errors import quote
from agent.inputs.folders import is_below
from agent.inputs.kustomize import NotRenderedError, Tree
from agent.inputs.rendering.builds import leaves
from agent.inputs.rendering.checkout import Checkout, shown, top_of


class Fence:
    """The Git checkout around a folder, or else that folder."""

    def __init__(self, folder: str) -> None:
        self._folder = os.path.realpath(folder)
        self._top = top_of(Path(self._folder))
        root = str(self._top or self._folder)
        self._checkout = Checkout(root, root)

    def require_file(self, path: str) -> None:
        if not self._checkout.holds(os.path.realpath(path)):
            raise NotRenderedError(f"{path}: is a link that leads outside {shown(self._checkout.root)}")

    def require_tree(self, tree: Tree) -> None:
        if reference := leaves(tree, self._checkout) if self._top else self._stray_file(tree):
            raise NotRenderedError(
                f"{tree.root.folder}: refers to {quote(reference)}, outside {shown(self._checkout.root)}"
            )

    def _stray_file(self, tree: Tree) -> str | None:
        """Without Git, a folder of overlays looks like a whole repository, so bases may lie beside it.

        They may not where the folder is the working directory, unless that is the overlay itself.
        """
        is_whole = self._folder == os.getcwd() and self._folder not in tree.members
        folders = (self._folder, *(() if is_whole else tree.members))
        strays = (file for file in sorted(tree.files) if not any(is_below(file, each) for each in folders))
        return next(map(shown, strays), None)
