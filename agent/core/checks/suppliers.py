"""Whether a daemon brings to the host what a rule needs, as far as its containers' commands show."""

import re
from collections.abc import Sequence

from agent.core.checks.host_paths import HostPath, creator_of
from agent.core.checks.targeting import Placement, place
from agent.core.model.daemons import Daemon
from agent.core.model.nodes import NodeView
from agent.core.model.questions import Topic


def supplier_of(question: str, daemon: Daemon, neighbours: Sequence[Daemon], node: NodeView) -> Daemon | None:
    """The daemon itself counts, for an init container may load the module that it needs."""
    topic, _, subject = question.partition(":")
    if topic == Topic.PATH:
        return creator_of(HostPath(subject, ""), daemon, neighbours, node)
    if not (pattern := _command_for(topic, subject)):
        return None
    return next(
        (
            each
            for each in (daemon, *(other for other in neighbours if other.ref != daemon.ref))
            if any(pattern.search(invocation.arguments) for invocation in each.invocations)
            and (each is daemon or place(each, node) is Placement.STARTS)
        ),
        None,
    )


def _command_for(topic: str, subject: str) -> re.Pattern[str] | None:
    if topic == Topic.MODULE:
        name = subject.replace("_", "[-_]")
        return re.compile(rf"(?s)^(?=.*\b(modprobe|insmod)\b).*\b{name}\b")
    if topic == Topic.SYSCTL:
        name = "[./]".join(re.split("[./]", subject))
        return re.compile(rf"\b{name}\s*=|(>|tee)\s*\S*/sys/{name}\b")
    if topic == Topic.PROGRAM:
        # A package is seldom named after its program.
        name = {"iscsiadm": "iscsi", "mount.nfs": "nfs", "mount.nfs4": "nfs"}.get(subject, re.escape(subject))
        return re.compile(rf"(?s)^(?=.*\b(install|cp|apk add)\b).*{name}")
    return None
