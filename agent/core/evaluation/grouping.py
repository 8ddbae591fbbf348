"""Which nodes must get the same verdicts. It follows from what the checks and the pools read of a node."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from operator import attrgetter
from typing import TypeVar

import msgspec

from agent.core import keys
from agent.core.checks.all import CHECKS
from agent.core.checks.check import Reads
from agent.core.checks.targeting import reads_of_terms, taints_of
from agent.core.kinds.catalog import Catalog
from agent.core.kinds.karpenter_node_pool import constraints_of
from agent.core.model.daemons import Daemon
from agent.core.model.node_pods import NodePods
from agent.core.model.nodes import NodeView
from agent.core.model.pool_names import MEMBER_LABELS
from agent.core.model.selectors import Requirement, from_labels

R = TypeVar("R")
# Whether a fact label is unknown or absent depends on these, whatever selector asks for it.
_FOR_UNREAD_LABELS = Reads(
    tuple(Requirement(key, "Exists") for key in keys.FACT_LABELS),
    (keys.ARCH,),
    traits=(attrgetter("kubelet_arch", "failed_labels"),),
)


def reads_of(catalog: Catalog) -> Iterator[Reads]:
    yield _FOR_UNREAD_LABELS
    # Taints also matter to the pools, even where there is no daemon.
    yield Reads(labels=tuple(MEMBER_LABELS.values()), traits=(taints_of,))
    for daemon in catalog.daemons:
        yield from _reads_of_daemon(daemon)
    for pool in catalog.pools:
        yield Reads(from_labels(pool.labels))
        yield reads_of_terms(pool.terms)
    yield from (Reads(constraints_of(pool)) for pool in catalog.karpenter_pools)


def _reads_of_daemon(daemon: Daemon) -> Iterator[Reads]:
    return (check.reads(value) for check in CHECKS if (value := check.value_of(daemon)))


def questions_of(daemons: Iterable[Daemon]) -> list[str]:
    """What their checks ask of a host."""
    return list(
        dict.fromkeys(
            each for daemon in daemons for reads in _reads_of_daemon(daemon) for each in reads.questions
        )
    )


class Signer:
    """Gives equal signatures to nodes that differ in nothing that is read, apart from their sizes.

    With `exact`, their sizes and the labels' values are equal too, and so is every message.
    """

    def __init__(self, reads: Iterable[Reads], *, exact: bool) -> None:
        self._exact = exact
        self._tests: dict[str, set[Requirement]] = defaultdict(set)
        self._by_value: set[str] = set()
        self._names: set[str] = set()
        self._questions: set[str] = set()
        self._traits: dict[Callable[[NodeView], Hashable], None] = {}
        for each in reads:
            for requirement in each.requirements:
                self._tests[requirement.key].add(requirement)
            self._by_value.update(each.labels)
            self._names.update(each.names)
            self._questions.update(each.questions)
            self._traits.update(dict.fromkeys(each.traits))
        self._keys = self._by_value | self._tests.keys()
        # A number for each label that was seen. Two values share one if no test can tell them apart.
        self._classes: dict[tuple[str, str], int] = {}
        self._numbers: dict[Hashable, int] = {}
        self._pods: dict[int, tuple[NodePods, Hashable]] = {}

    def sign(self, node: NodeView) -> Hashable:
        classes, read = self._classes, self._keys
        return (
            frozenset(
                [classes.get(each) or self._classify(each) for each in node.labels.items() if each[0] in read]
            ),
            node.name if node.name in self._names or (self._exact and self._names) else None,
            tuple([trait(node) for trait in self._traits]),
            frozenset([each for each in node.answers.items() if each[0] in self._questions]),
            node.answers_gap,
            node.pods and self._sign_pods(node.name, node.pods),
            tuple((node.allocatable or {}).items()) if self._exact else None,
        )

    def _sign_pods(self, node: str, pods: NodePods) -> Hashable:
        """No two nodes hold quite the same pods, so a node whose pods take up room is judged alone."""
        if pods.occupants or (self._exact and pods.own):
            return node
        # Nodes of which only the DaemonSets' counts are known share one object.
        if id(pods) not in self._pods:
            shown = frozenset(
                (uid, each.state, each.failure and each.failure.code, each.is_current, each.is_bound)
                for uid, each in pods.own.items()
            )
            self._pods[id(pods)] = pods, (shown, pods.occupants, pods.searched, pods.is_offline, pods.gap)
        return self._pods[id(pods)][1]

    def _classify(self, label: tuple[str, str]) -> int:
        key, value = label
        by_value = self._exact or key in self._by_value
        effect = value if by_value else tuple(each.holds(value) for each in self._tests[key])
        self._classes[label] = self._numbers.setdefault((key, effect), len(self._numbers) + 1)
        return self._classes[label]


class _Recording(NodeView, frozen=True, kw_only=True):
    # For each resource, the largest amount that the node had and the smallest that it lacked.
    bounds: dict[tuple[str, bool], int]

    def has(self, resource: str, amount: int) -> bool:
        answer = super().has(resource, amount)
        tighter = max if answer else min
        self.bounds[resource, answer] = tighter(self.bounds.get((resource, answer), amount), amount)
        return answer


def judge_for_sizes(node: NodeView, judge: Callable[[NodeView], R]) -> tuple[R, Callable[[NodeView], bool]]:
    """The node's result, and a test for whether another node of the same signature shares its answers.

    No two machines report quite the same memory. But a size only matters where a check compares it, so a node
    that passes and fails the same comparisons takes the same path through every check.
    """
    recording = _Recording(*msgspec.structs.astuple(node), bounds={})
    result = judge(recording)
    bounds = list(recording.bounds.items())
    return result, lambda other: all(other.has(name, amount) is had for (name, had), amount in bounds)
