"""The objects from files and from a cluster, as one set that checks can look things up in."""

from collections import defaultdict
from typing import Any, TypeVar

from agent.core.kinds.kind import Given, Kind, Reading, Readings, Scope
from agent.core.results.reasons import Reason

T = TypeVar("T")


class NotReadError(Exception):
    """A lookup has no answer. Without a `failure`, that part of the cluster was not asked."""

    def __init__(self, scope: Scope, failure: Reason | None) -> None:
        self.scope, self.failure = scope, failure


class Objects:
    def __init__(self, files: Given, cluster: Readings | None, *, files_win: bool) -> None:
        self._cluster = cluster or {}
        self.has_cluster = cluster is not None
        served = [(scope.kind, reading.items) for scope, reading in self._cluster.items()]
        self._by_kind: dict[Kind[Any], dict[tuple[str, str], Any]] = defaultdict(dict)
        for kind, items in (*served, *files.items()) if files_win else (*files.items(), *served):
            self._by_kind[kind].update((kind.identify(item), item) for item in items)
        # What lookups wanted from the cluster, and nobody has read yet.
        self.unread: dict[Scope, None] = {}

    def known(self, kind: Kind[T]) -> list[T]:
        """All that were seen. `failure` says whether there may be more."""
        return list(self._by_kind[kind].values())

    def failure(self, kind: Kind[Any]) -> Reason | None:
        return self._cluster.get(Scope(kind), Reading()).failure

    def find(self, kind: Kind[T], name: str, namespace: str = "") -> T | None:
        """None means that the cluster has no such object. Raises NotReadError where that is not known."""
        found: T | None = self._by_kind[kind].get((namespace, name))
        if found is None:
            self._require(Scope(kind) if Scope(kind) in self._cluster else Scope(kind, namespace, name))
        return found

    def _require(self, scope: Scope) -> None:
        reading = self._cluster.get(scope)
        if reading is None:
            self.unread[scope] = None
        if reading is None or reading.failure:
            raise NotReadError(scope, reading.failure if reading else None)
