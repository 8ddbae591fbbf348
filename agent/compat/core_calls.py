"""Released functions of the core that no longer exist in that form, in terms of their successors."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Protocol

from agent.core.checks.runtime_class import RUNTIME_CLASS_CHECK
from agent.core.checks.targeting import Placement, place
from agent.core.evaluation.changes import DaemonChanges
from agent.core.evaluation.pool_admission import Admission
from agent.core.evaluation.verdicts import describe_admission, targeted_at
from agent.core.kinds.catalog import Catalog, build_catalog
from agent.core.kinds.daemon_set import DAEMON_SET_KIND
from agent.core.kinds.karpenter_node_pool import KARPENTER_POOL_KIND
from agent.core.kinds.kind import Reading, Scope
from agent.core.kinds.node import NODE_KIND
from agent.core.kinds.objects import Objects
from agent.core.kinds.openyurt_node_pool import YURT_POOL_KIND
from agent.core.kinds.pool import POOL_KIND, Pool
from agent.core.kinds.runtime_class import RUNTIME_CLASS_KIND, RuntimeClass
from agent.core.model.daemons import Daemon
from agent.core.model.nodes import NodeView
from agent.core.results.reasons import Reason
from agent.core.results.verdicts import Outcome, PoolVerdict
from agent.inputs.manifests import Inventory

NODE, DAEMON_SET, POOL = NODE_KIND.type, DAEMON_SET_KIND.type, POOL_KIND.type
RUNTIME_CLASS, YURT_POOL, KARPENTER_POOL = (
    RUNTIME_CLASS_KIND.type,
    YURT_POOL_KIND.type,
    KARPENTER_POOL_KIND.type,
)
RUNS = Outcome.RUNS.value


class Judged(Protocol):
    @property
    def outcome(self) -> Hashable: ...

    @property
    def has_room(self) -> bool: ...


def with_runtime_classes(
    daemons: Iterable[Daemon],
    classes: Iterable[RuntimeClass],
    *,
    from_cluster: bool,
    failure: Reason | None = None,
) -> tuple[Daemon, ...]:
    cluster = {Scope(RUNTIME_CLASS_KIND): Reading(failure=failure)} if from_cluster or failure else None
    objects = Objects({RUNTIME_CLASS_KIND: list(classes)}, cluster, files_win=True)
    return tuple(RUNTIME_CLASS_CHECK.complete(daemon, objects) for daemon in daemons)


def catalog_of_files(files: Inventory, transient_taints: tuple[str, ...]) -> Catalog:
    return build_catalog(files.by_kind, transient_taints=transient_taints)


def changes(
    running: Sequence[Daemon], after: Sequence[Daemon], future: NodeView
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    before = set(map(id, running))
    starts = tuple(daemon.ref for daemon in after if id(daemon) not in before)
    return starts, tuple(daemon.ref for daemon in running if place(daemon, future) is Placement.REMOVES)


def judge_pool(pool: Pool, admission: Admission, running: Sequence[Daemon], catalog: Catalog) -> PoolVerdict:
    change = changes(running, targeted_at(admission.node, catalog.daemons), admission.node)
    return describe_admission(pool, admission, DaemonChanges(*change), catalog)
