"""The DaemonSets and pools that nodes are judged against, and the one function that assembles them."""

from collections.abc import Collection, Iterable
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from agent.core import keys
from agent.core.checks.all import CHECKS
from agent.core.kinds.all import KINDS
from agent.core.kinds.daemon_profile import BUILT_IN_PROFILE_KIND, DaemonProfile, profiles_in_force
from agent.core.kinds.daemon_set import DAEMON_SET_KIND
from agent.core.kinds.karpenter_node_pool import KARPENTER_POOL_KIND, KarpenterPool
from agent.core.kinds.kind import Demand, Given, Readings, Scope
from agent.core.kinds.objects import Objects
from agent.core.kinds.openyurt_node_pool import YURT_POOL_KIND, YurtPool
from agent.core.kinds.pool import POOL_KIND, Pool, by_preference
from agent.core.model.daemons import Daemon
from agent.core.model.pool_names import PoolRef
from agent.core.results.reasons import Code, Reason

P = TypeVar("P", Pool, YurtPool, KarpenterPool)


class Catalog(msgspec.Struct, frozen=True):
    """Its lists are sorted, so that no verdict depends on the order of the input."""

    daemons: tuple[Daemon, ...]
    pools: tuple[Pool, ...]
    # Why a list may be incomplete. "Not found" is then unknown, not no.
    daemons_gap: Reason | None
    pools_gap: Reason | None
    transient_taints: tuple[str, ...]
    yurt_pools: tuple[YurtPool, ...]
    yurt_gap: Reason | None
    karpenter_pools: tuple[KarpenterPool, ...]
    # Every read that failed.
    gaps: tuple[Reason, ...] = ()
    # What should be read from the cluster next, to make this catalog complete.
    unread: tuple[Scope, ...] = ()
    # With files alone, an object that is absent may well exist.
    has_cluster: bool = False
    profiles: tuple[DaemonProfile, ...] = ()
    # What a node's report always answers, even where no daemon asks it yet.
    standing_questions: tuple[str, ...] = ()

    def pool(self, name: str) -> Pool | None:
        return next((pool for pool in self.pools if pool.name == name), None)

    @property
    def pool_refs(self) -> tuple[PoolRef, ...]:
        """In the order of a node's verdicts."""
        return (
            *(PoolRef(pool.name) for pool in self.pools),
            *(PoolRef(pool.name, keys.YURT_GROUP) for pool in self.yurt_pools),
            *(PoolRef(pool.name, keys.KARPENTER_GROUP) for pool in self.karpenter_pools),
        )


def build_catalog(
    files: Given,
    cluster: Readings | None = None,
    *,
    transient_taints: tuple[str, ...] = keys.TRANSIENT_TAINTS,
    files_win: bool = True,
    shows_all_pools: bool = False,
    only_for: Collection[str] | None = None,
    reads_secrets: bool = False,
) -> Catalog:
    """`cluster` holds what has been read so far, and is None where there are only files.

    Commands judge the cluster as it would be once the files are applied, so there the files win. An agent's
    files only add what the cluster lacks. `only_for` names the daemons for which checks may ask the cluster
    for more. ConfigMaps and Secrets are asked for only with `reads_secrets`.
    """
    objects = Objects(files, cluster, files_win=files_win)
    daemons, pools = objects.known(DAEMON_SET_KIND), objects.known(POOL_KIND)
    demand = Demand(daemons, any(pool.yurt_pool for pool in pools), shows_all_pools)
    needed = [Scope(kind) for kind in KINDS if kind.needed(demand)]
    completed, lookups = [], dict[Scope, None]()
    for daemon in daemons:
        objects.unread.clear()
        completed.append(_complete(daemon, objects))
        lookups |= objects.unread if only_for is None or daemon.ref in only_for else {}
    catalog = catalog_of(
        completed,
        pools,
        daemons_gap=objects.failure(DAEMON_SET_KIND),
        pools_gap=objects.failure(POOL_KIND),
        transient_taints=transient_taints,
        yurt_pools=objects.known(YURT_POOL_KIND),
        yurt_gap=objects.failure(YURT_POOL_KIND),
        karpenter_pools=objects.known(KARPENTER_POOL_KIND),
    )
    profiles = profiles_in_force(objects)
    rules = (rule for each in (*objects.known(BUILT_IN_PROFILE_KIND), *profiles) for rule in each.rules)
    questions = dict.fromkeys(question for rule in rules for question in rule.questions)
    catalog = replace(catalog, profiles=profiles, standing_questions=tuple(questions))
    if cluster is None:
        return catalog
    # Whole lists come first, since they answer lookups too.
    unread = [scope for scope in needed if scope not in cluster] or [
        scope for scope in lookups if reads_secrets or not scope.kind.is_confidential
    ]
    return replace(catalog, gaps=failures_in(cluster), unread=tuple(unread), has_cluster=True)


def failures_in(readings: Readings) -> tuple[Reason, ...]:
    """A lookup that is forbidden only skips a check, so it is not among them."""
    return tuple(
        dict.fromkeys(
            reading.failure
            for scope, reading in readings.items()
            if reading.failure
            and not (scope.kind.is_auxiliary and reading.failure.code is Code.API_FORBIDDEN)
        )
    )


def _complete(daemon: Daemon, objects: Objects) -> Daemon:
    for check in () if daemon.problem else CHECKS:
        daemon = check.complete(daemon, objects)
    return daemon


def catalog_of(
    daemons: Iterable[Daemon] = (),
    pools: Iterable[Pool] = (),
    *,
    daemons_gap: Reason | None = None,
    pools_gap: Reason | None = None,
    transient_taints: tuple[str, ...] = keys.TRANSIENT_TAINTS,
    yurt_pools: Iterable[YurtPool] = (),
    yurt_gap: Reason | None = None,
    karpenter_pools: Iterable[KarpenterPool] = (),
) -> Catalog:
    """Sorts parts that are ready as they are. Of two objects with one name, the later counts."""
    by_ref = {(daemon.namespace, daemon.name): daemon for daemon in daemons}
    ordered = tuple(by_ref[ref] for ref in sorted(by_ref))
    return Catalog(
        ordered,
        by_preference(_by_name(pools)),
        daemons_gap,
        pools_gap,
        transient_taints,
        _by_name(yurt_pools),
        yurt_gap,
        _by_name(karpenter_pools),
        tuple(filter(None, (daemons_gap, pools_gap, yurt_gap))),
    )


def _by_name(pools: Iterable[P]) -> tuple[P, ...]:
    latest = {pool.name: pool for pool in pools}
    return tuple(latest[name] for name in sorted(latest))
