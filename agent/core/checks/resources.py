"""Whether the node has room for a daemon's requests, alone and beside the other daemons."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping

from agent.core.checks.check import POD_SPEC, Check, Reads, Rivals, Stage, Template
from agent.core.model.daemons import Daemon
from agent.core.model.nodes import NodeView
from agent.core.model.pod_resources import request_millis, with_overhead
from agent.core.model.quantity import Resources, format_amount, is_extended, parse_resource_list
from agent.core.results.reasons import FINE, Code, Finding, combine, count, name_some, no, unknown, warning
from agent.core.results.verdicts import Overhead

# The effective requests, and the unrounded ones that a RuntimeClass's overhead is added to.
_Requests = tuple[Resources, Mapping[str, int]]


def total_requests(daemons: Iterable[Daemon]) -> dict[str, int]:
    total: dict[str, int] = defaultdict(int)
    for daemon in daemons:
        total["pods"] += 1
        for resource, amount in daemon.requests.items():
            total[resource] += amount
    return dict(total)


def overhead_of(daemons: Iterable[Daemon]) -> Overhead:
    total = total_requests(daemons)
    return Overhead(total.get("cpu", 0), total.get("memory", 0), total.get("pods", 0))


def _take(template: Template) -> _Requests:
    pod = template.pod
    millis = request_millis(POD_SPEC, pod)
    overhead = parse_resource_list((*POD_SPEC, "overhead"), pod.overhead)
    return with_overhead(millis, overhead), millis if pod.runtime_class_name else {}


def _judge(_: _Requests, daemon: Daemon, node: NodeView) -> Finding:
    if node.allocatable is not None:
        return combine(
            [
                _too_small(name, amount, node)
                for name, amount in daemon.requests.items()
                if not node.has(name, amount)
            ]
        )
    if not daemon.requests:
        return FINE
    wanted = ", ".join(
        f"{name} {format_amount(name, amount)}" for name, amount in sorted(daemon.requests.items())
    )
    return unknown(
        Code.ALLOCATABLE_UNKNOWN, f"it requests {wanted}; this node reports no allocatable resources"
    )


def _too_small(resource: str, amount: int, node: NodeView) -> Finding:
    wanted = f"it requests {format_amount(resource, amount)} of {resource}"
    if node.has(resource, 1):
        has = format_amount(resource, (node.allocatable or {})[resource])
        return no(Code.INSUFFICIENT_RESOURCE, f"{wanted}; this node has {has} allocatable")
    if node.awaits_devices and is_extended(resource):
        return warning(Code.RESOURCE_DEFERRED, f"{wanted}, which this node does not advertise yet")
    return no(Code.INSUFFICIENT_RESOURCE, f"{wanted}; this node has none allocatable")


def _overflows(rivals: Rivals, node: NodeView) -> Iterator[tuple[int, Finding]]:
    if node.allocatable is None:
        return
    for resource, total in sorted(total_requests(rivals.values()).items()):
        available = node.allocatable.get(resource)
        # A resource that the node lacks was already refused or deferred for each daemon alone.
        if (
            available is None
            or node.has(resource, total)
            or not (resource == "pods" or node.has(resource, 1))
        ):
            continue
        if resource == "pods":
            finding = no(
                Code.TOO_MANY_PODS, f"the daemons need {count(total, 'pod')}; this node allows {available}"
            )
            yield from ((index, finding) for index in rivals)
            continue
        asking = {index: daemon for index, daemon in rivals.items() if resource in daemon.requests}
        largest = sorted(asking.values(), key=lambda daemon: (-daemon.requests[resource], daemon.ref))
        shares = name_some(
            (f"{each.ref} {format_amount(resource, each.requests[resource])}" for each in largest), 3
        )
        finding = no(
            Code.OVERHEAD_EXCEEDS_ALLOCATABLE,
            f"together the daemons request {format_amount(resource, total)} of {resource} ({shares}); "
            f"this node has {format_amount(resource, available)} allocatable",
        )
        yield from ((index, finding) for index in asking)


def _resource_names(node: NodeView) -> Hashable:
    return None if node.allocatable is None else frozenset(node.allocatable)


_READS = Reads(traits=(_resource_names,))

RESOURCES_CHECK = Check(
    "resources",
    Stage.SCHEDULER,
    _take,
    lambda _: _READS,
    _judge,
    _overflows,
    fields=("requests", "request_millis"),
)
