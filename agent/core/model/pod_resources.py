"""A pod's effective requests, as the scheduler adds them up."""

from collections import Counter
from collections.abc import Mapping

from agent.core.errors import FieldError, FieldPath, did_you_mean, require_choice
from agent.core.model.objects import Container, PodSpec, ResourceRequirements
from agent.core.model.quantity import Resources, parse_resource_list, to_scheduler_units

_STANDARD_RESOURCES = ("cpu", "memory", "ephemeral-storage")


def request_millis(path: FieldPath, pod: PodSpec) -> dict[str, int]:
    """The scheduler's sum for the pod that this template would make, before any overhead."""
    running: Counter[str] = Counter()
    peak: dict[str, int] = {}
    for index, container in enumerate(pod.init_containers):
        own = _container_requests((*path, "initContainers", index), container)
        if container.is_sidecar:
            running.update(own)
        else:
            for name, amount in own.items():
                peak[name] = max(peak.get(name, 0), running[name] + amount)
    for index, container in enumerate(pod.containers):
        running.update(_container_requests((*path, "containers", index), container))
    total = {name: max(running[name], peak.get(name, 0)) for name in (*running, *peak)}

    requests, limits = _parse((*path, "resources"), pod.resources)
    # A pod-level limit stands in for a missing request only where no container asks, except for huge pages.
    defaults = {name: amount for name, amount in limits.items() if name not in total or _is_huge_pages(name)}
    pod_level = {
        name: amount
        for name, amount in (defaults | requests).items()
        if name in ("cpu", "memory") or _is_huge_pages(name)
    }
    return total | pod_level


def _container_requests(path: FieldPath, container: Container) -> dict[str, int]:
    require_choice((*path, "restartPolicy"), container.restart_policy, ("", "Always", "OnFailure", "Never"))
    requests, limits = _parse((*path, "resources"), container.resources)
    return limits | requests


def _parse(path: FieldPath, resources: ResourceRequirements) -> tuple[dict[str, int], dict[str, int]]:
    for field, listed in (("requests", resources.requests), ("limits", resources.limits)):
        for name in listed:
            if "/" not in name and name not in _STANDARD_RESOURCES and not _is_huge_pages(name):
                raise FieldError(
                    (*path, field, name), f"is not a resource{did_you_mean(name, _STANDARD_RESOURCES)}"
                )
    return (
        parse_resource_list((*path, "requests"), resources.requests),
        parse_resource_list((*path, "limits"), resources.limits),
    )


def _is_huge_pages(resource: str) -> bool:
    return resource.startswith("hugepages-")


def with_overhead(millis: Mapping[str, int], overhead: Mapping[str, int]) -> Resources:
    # Adding counters also drops zero requests, which the scheduler does not check.
    return to_scheduler_units(Counter(millis) + Counter(overhead))
