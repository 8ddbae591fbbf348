"""Two pods on one node cannot have the same host port."""

from collections import defaultdict
from collections.abc import Iterator

from agent.core.checks.check import POD_SPEC, Check, Rivals, Stage
from agent.core.model.host_ports import HostPort, host_ports
from agent.core.model.nodes import NodeView
from agent.core.results.reasons import Code, Finding, name_some, no


def _port_conflicts(rivals: Rivals, _node: NodeView) -> Iterator[tuple[int, Finding]]:
    users: dict[tuple[int, str], list[tuple[int, HostPort]]] = defaultdict(list)
    for index, daemon in rivals.items():
        for port in daemon.host_ports:
            users[port.port, port.protocol].append((index, port))
    for _, sharing in sorted(item for item in users.items() if len(item[1]) > 1):
        for index, port in sharing:
            clashing = {other for other, theirs in sharing if other != index and port.conflicts_with(theirs)}
            if clashing:
                names = name_some(sorted(rivals[each].ref for each in (index, *clashing)))
                yield (
                    index,
                    no(
                        Code.HOST_PORT_CONFLICT,
                        f"host port {port} is wanted by {names}; only one can have it",
                    ),
                )


HOST_PORTS_CHECK = Check(
    "host-ports",
    Stage.SCHEDULER,
    take=lambda template: host_ports(POD_SPEC, template.pod),
    judge_together=_port_conflicts,
    fields=("host_ports",),
)
