"""DaemonSets. Each check takes what it needs from one, and the rest is not kept."""

import msgspec

from agent.core.checks.all import CHECKS
from agent.core.checks.check import Template
from agent.core.errors import FieldError
from agent.core.kinds.kind import Kind
from agent.core.model import shape
from agent.core.model.daemons import DEFAULT_NAMESPACE, Daemon
from agent.core.model.objects import DaemonSet, Json, Metadata
from agent.core.results.reasons import Code, Reason


def compile_daemon(daemon_set: DaemonSet, data: Json | None = None) -> Daemon:
    """`data` is the same object as plain data, for the checks that declare fields of their own."""
    metadata, pod = daemon_set.metadata, daemon_set.spec.template.spec
    if not metadata.name:
        raise FieldError(("metadata", "name"), "is missing")
    template = Template(daemon_set, (data or msgspec.to_builtins(daemon_set))["spec"]["template"]["spec"])
    daemon = Daemon(
        namespace=metadata.namespace or DEFAULT_NAMESPACE,
        name=metadata.name,
        uid=metadata.uid,
        labels=metadata.labels,
        deleting=metadata.deletion_timestamp is not None,
        images=tuple(
            dict.fromkeys(each.image for each in (*pod.init_containers, *pod.containers) if each.image)
        ),
    )
    for check in CHECKS:
        daemon = check.prepare(template, daemon)
    return daemon


def unreadable_daemon(metadata: Metadata, cause: str) -> Daemon:
    return Daemon(
        metadata.namespace or DEFAULT_NAMESPACE,
        metadata.name,
        metadata.uid,
        metadata.labels,
        Reason(Code.INVALID_OBJECT, cause),
    )


DAEMON_SET_KIND = Kind(
    "apps",
    "DaemonSet",
    "daemonsets",
    lambda data: compile_daemon(shape.read(data, DaemonSet), data),
    namespaced=True,
    needed=lambda _: True,
    parse_served=lambda data: compile_daemon(shape.pick(data, DaemonSet), data),
    unreadable=lambda metadata, _, cause: unreadable_daemon(metadata, cause),
    # A DaemonSet can take 30 KiB. Pages keep an agent's memory flat however many there are.
    page_size=250,
)
