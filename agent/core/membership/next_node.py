"""The next node of a member's kind. It has no pods and no pool yet, and may have a startup taint."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from agent.core import keys
from agent.core.checks.csi_drivers import KUBELET_ROOT_CHECK
from agent.core.checks.host_paths import HOST_PATHS_CHECK
from agent.core.checks.virtual_node import is_virtual
from agent.core.evaluation.forecast import Landing, matching
from agent.core.evaluation.pool_admission import deadlock, match_terms, settled
from agent.core.evaluation.pool_labels import Membership, without_pool
from agent.core.evaluation.verdicts import targeted_at
from agent.core.membership.choice import Choice, enter
from agent.core.model.daemons import Daemon
from agent.core.model.machine import Machine
from agent.core.model.questions import Topic
from agent.core.model.taints import NO_SCHEDULE, tolerated, waits_for_gate
from agent.core.model.wire import Taint, Toleration
from agent.core.objects.catalog import Catalog
from agent.core.objects.pool import Pool
from agent.core.results.reasons import FINE, Answer, Finding, combine

# By the pool's name.
StartupTaints = Mapping[str, tuple[Taint, ...]]
# They tell what has happened to one node, and not what kind it is.
_OF_ITS_STATE = (
    "node.kubernetes.io/*",
    "node.cloudprovider.kubernetes.io/*",
    "karpenter.sh/*",
    "*ClusterAutoscaler",
    "aws-node-termination-handler/*",
)


def can_have_agent(node: Machine) -> bool:
    return node.os in (None, "linux") and not is_virtual(node.labels)


def as_new(node: Machine, membership: Membership | None, catalog: Catalog) -> Machine:
    bare = settled(without_pool(node, membership), catalog).without_taints(_OF_ITS_STATE)
    # Its own daemons' pods may be what listens.
    answers = {key: each for key, each in bare.answers.items() if not key.startswith(Topic.PORT)}
    return replace(bare, pods=None, pressures=(), answers=answers)


def next_of_its_kind(
    node: Machine, membership: Membership, catalog: Catalog, starts: StartupTaints
) -> Machine:
    new = as_new(node, membership, catalog)
    return replace(new, taints=(*new.taints, *starts.get(membership.name, ())))


def renamed(node: Machine) -> Machine:
    """A new node seldom has the name of one that is there."""
    name = "new-node"
    return replace(node, name=name, labels={**node.labels, keys.KUBELET_HOSTNAME: name})


def entering(pool: str, node: Machine, catalog: Catalog) -> Finding:
    """Whether a new node would get into this pool, and then through its gate."""
    choice = enter(pool, node, None, catalog, {})
    return combine((choice.finding, gate_deadlock(node, choice, catalog)))


def gate_deadlock(node: Machine, choice: Choice, catalog: Catalog) -> Finding:
    """No agent foresees this: it takes no refusal from a daemon that its pool does not require."""
    pool = catalog.pool(choice.membership.name) if choice.membership else None
    if not (pool and choice.admission):
        return FINE
    reasons = []
    for awaited, daemons in gate_suppliers(pool, choice.admission.node, catalog):
        if daemons and all(stuck := [deadlock(each, node) for each in daemons]):
            subject = f"pool {pool.name}: {daemons[0].ref} brings {awaited} that the gate waits for"
            reasons += [each.about(subject) for each in stuck[:1] if each]
    return Finding(Answer.NO, tuple(reasons)) if reasons else FINE


def gate_suppliers(pool: Pool, member: Machine, catalog: Catalog) -> Iterator[tuple[str, list[Daemon]]]:
    """Each CSI driver and resource of its gate, with the daemons there of which one must bring it."""
    if not (pool.gate.csi_drivers or pool.gate.resources):
        return
    daemons = list(targeted_at(settled(member, catalog), catalog.daemons))
    for driver in pool.gate.csi_drivers:
        # Most drivers keep their socket in a folder of their own name.
        own = [
            each
            for each in daemons
            if (plugin := KUBELET_ROOT_CHECK.value_of(each)) and driver in plugin.folders
        ]
        yield f"the CSI driver {driver}", own
    plugins = list(filter(_is_device_plugin, daemons))
    # The kubelet itself counts the resources that have no domain, such as huge pages.
    for resource in (each for each in pool.gate.resources if "/" in each):
        # No pod states its resource. The vendor's name, as in nvidia.com/gpu, tells plug-ins apart.
        vendor = resource.partition("/")[0].split(".")[-2:][0]
        named = [each for each in plugins if any(vendor in word for word in (each.name, *each.images))]
        yield f"the resource {resource}", named or plugins


def _is_device_plugin(daemon: Daemon) -> bool:
    mounted = HOST_PATHS_CHECK.value_of(daemon)
    return bool(mounted and any(each.path.endswith("/device-plugins") for each in mounted.paths))


def with_startup_taints(node: Machine, pools: Iterable[Pool], starts: StartupTaints) -> Machine:
    """With those of the pools that are meant for it, unless it says itself which it has."""
    if any(map(waits_for_gate, node.taints)):
        return node
    meant = (each for each in pools if starts.get(each.name) and _may_match(each, node))
    return replace(
        node, taints=(*node.taints, *dict.fromkeys(t for each in meant for t in starts[each.name]))
    )


def startup_taints(nodes: Iterable[Machine], catalog: Catalog, today: Catalog | None = None) -> StartupTaints:
    """Which taints each pool's nodes register with. `today` is the catalog before a change."""
    tainted = [each for each in nodes if each.taints and any(map(waits_for_gate, each.taints))]
    return {
        pool.name: tuple(dict.fromkeys(_seen(pool, tainted, catalog))) or _inferred(pool, today or catalog)
        for pool in catalog.pools
        if pool.gate.starts_tainted is not False
    }


def _may_match(pool: Pool, node: Machine) -> bool:
    return match_terms(pool, node).answer is not Answer.NO


def _seen(pool: Pool, tainted: Iterable[Machine], catalog: Catalog) -> Iterator[Taint]:
    taints = [
        taint
        for node in tainted
        if (node.labels[keys.POOL] == pool.name if keys.POOL in node.labels else _may_match(pool, node))
        for taint in node.taints
    ]
    for each in catalog.karpenter_pools:
        if each.startup_taints and matching(each, pool.terms) is not Landing.CANNOT:
            taints += each.startup_taints
    return (replace(each, time_added=None) for each in taints if waits_for_gate(each))


def _tolerations_today(daemon: Daemon) -> tuple[Toleration, ...]:
    return daemon.live.old_tolerations or daemon.tolerations


def _inferred(pool: Pool, today: Catalog) -> tuple[Taint, ...]:
    earlier = today.pool(pool.name) or pool
    required = [list(map(_tolerations_today, each.among(today.daemons))) for each in earlier.required]
    named = {
        Taint(each.key, each.effect or NO_SCHEDULE, each.value if each.operator != "Exists" else "")
        for daemons in required
        for tolerations in daemons
        for each in tolerations
    }
    # A daemon may name every kind of startup taint. The one in use is among those that all of them tolerate.
    candidates = sorted(
        filter(waits_for_gate, named), key=lambda each: (keys.GATE_TAINTS.index(each.key), str(each))
    )
    common = [
        taint
        for taint in candidates
        if all(any(tolerated(taint, each) for each in daemons) for daemons in required if daemons)
    ]
    default = [Taint(keys.STARTUP_TAINT, NO_SCHEDULE)] if pool.gate.starts_tainted else []
    return tuple(common or candidates[:1] or default)
