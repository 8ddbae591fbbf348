"""This host as the Node that a kubelet would register for it."""

import re

from msgspec.structs import replace

from agent.core import keys
from agent.core.errors import InputError, quote
from agent.core.membership.ownership import FORMAT_VERSION, Owned
from agent.core.membership.patch import HostReport, with_host_labels
from agent.core.model.machine import Machine
from agent.core.model.names import is_object_name, to_label_value
from agent.core.model.quantity import Quantity
from agent.core.model.wire import Metadata, Node, NodeStatus
from agent.host.facts import Facts
from agent.host.root import HostRoot
from agent.inputs.settings import Settings

# For a copied tree that holds no host name.
_UNNAMED = "unnamed"
_DEFAULT_MAX_PODS = 110
_DEFAULT_EVICTION_RESERVE = 100 * 2**20


def machine_of_host(name: str, facts: Facts, report: HostReport) -> Machine:
    labels = {keys.KUBELET_OS: "linux"} | (
        {keys.KUBELET_ARCH: facts.userland_arch} if facts.userland_arch else {}
    )
    labels |= {f"beta.{key}": value for key, value in labels.items()}
    labels[keys.KUBELET_HOSTNAME] = to_label_value(name)
    allocatable: dict[str, Quantity] = {}
    # Another machine's figures would be a guess; without any, fit is unknown.
    if facts.cpu.cores and facts.memory_bytes:
        memory = max(facts.memory_bytes - _DEFAULT_EVICTION_RESERVE, 0)
        allocatable = {"cpu": facts.cpu.cores, "memory": memory, "pods": _DEFAULT_MAX_PODS}
        # The kubelet keeps a tenth of the disk free by default.
        allocatable |= {"ephemeral-storage": facts.disk_bytes * 9 // 10} if facts.disk_bytes else {}
    node = Node(Metadata(name=name, labels=labels), status=NodeStatus(allocatable=allocatable))
    unread = () if facts.userland_arch else (keys.KUBELET_ARCH, f"beta.{keys.KUBELET_ARCH}")
    report = replace(
        report,
        failed_labels=report.failed_labels.union(unread),
        unread_resources=() if facts.disk_bytes else ("ephemeral-storage",),
    )
    return with_host_labels(node, Owned(FORMAT_VERSION), report)[0]


def node_name_for(settings: Settings) -> str:
    if settings.node_name:
        return settings.node_name
    # Imported here, since a pod is told its name.
    from agent.host.kubelet_name import read_kubelet_name

    root = HostRoot(settings.host_root)
    try:
        name = read_kubelet_name(root) or read_hostname(root)
    except OSError as error:
        raise InputError(f"cannot read the host name: {error}; set --node-name") from None
    if not is_object_name(name):
        raise InputError(f"the host name {quote(name)} is not a valid Node name; set --node-name")
    return name


def read_hostname(root: HostRoot) -> str:
    """As the kubelet names its Node by default."""
    text = root.text("proc/sys/kernel/hostname") or root.text("etc/hostname") or ""
    # hostname(5) allows comment lines.
    return re.sub(r"(?m)^\s*#.*", "", text).strip().lower() or _UNNAMED
