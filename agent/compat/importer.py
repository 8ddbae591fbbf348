"""Serves the names in `MOVED` from their old modules. A name's new home is imported when it is first used."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from agent.compat.moved import MOVED


class _ReleasedModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [each for each in dir(self) if not each.startswith("_")]
        if home := self._home_of(name):
            return getattr(*home)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")

    def __setattr__(self, name: str, value: object) -> None:
        # Setting a constant must reach the code that reads it.
        home = None if name in vars(self) else self._home_of(name)
        if home:
            setattr(*home, value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        # `mock.patch` deletes a name that it did not find in the module, and then sets its old value.
        home = None if name in vars(self) else self._home_of(name)
        if home:
            delattr(*home)
        else:
            super().__delattr__(name)

    def __dir__(self) -> list[str]:
        moved = (each.partition("=")[0] for names in MOVED[self.__name__].values() for each in names.split())
        return [*vars(self), *moved]

    def _home_of(self, name: str) -> tuple[ModuleType, str] | None:
        for module, names in MOVED[self.__name__].items():
            for old, _, new in (each.partition("=") for each in names.split()):
                if old == name:
                    return importlib.import_module(module), new or old
        return None


class _Finder:
    """The finder of every module in `MOVED`, and the loader of those that have no file any more."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in MOVED:
            return None
        spec: Any = PathFinder.find_spec(name, path)
        if spec is None:
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        spec.loader.create_module = self.create_module
        found: ModuleSpec = spec
        return found

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _ReleasedModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def install() -> None:
    sys.meta_path.insert(0, _Finder())
