"""Each type's place in the order. A type is a group and a kind together.

So Calico's NetworkPolicy, OpenKruise's DaemonSet and Longhorn's Node count as custom resources.
"""

from enum import StrEnum

from agent.core.kinds.daemon_set import DAEMON_SET_KIND
from agent.core.objects.pool import POOL_KIND
from agent.core.objects.runtime_class import RUNTIME_CLASS_KIND

Type = tuple[str, str]

_ADMISSION, _RBAC = "admissionregistration.k8s.io", "rbac.authorization.k8s.io"
DAEMON_SET, POOL = DAEMON_SET_KIND.type, POOL_KIND.type
NAMESPACE = ("", "Namespace")
SECRET = ("", "Secret")
POD = ("", "Pod")
CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")
API_SERVICE = ("apiregistration.k8s.io", "APIService")
WEBHOOK_CONFIGURATIONS = (
    (_ADMISSION, "MutatingWebhookConfiguration"),
    (_ADMISSION, "ValidatingWebhookConfiguration"),
)
LONG_RUNNING = (
    DAEMON_SET,
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("apps", "ReplicaSet"),
    ("", "ReplicationController"),
    POD,
)
# Listed, since CRDs also use k8s.io: gateway.networking.k8s.io is one. A CRD's group always has a dot.
_DOTTED_BUILT_IN_GROUPS = frozenset(
    f"{name}.k8s.io"
    for name in (
        *("admissionregistration", "apiextensions", "apiregistration", "authentication", "authorization"),
        *(
            "certificates",
            "coordination",
            "discovery",
            "events",
            "flowcontrol.apiserver",
            "internal.apiserver",
        ),
        *(
            "networking",
            "node",
            "rbac.authorization",
            "resource",
            "scheduling",
            "storage",
            "storagemigration",
        ),
    )
)


class Phase(StrEnum):
    DEFINITIONS = "namespaces and CRDs"
    PREREQUISITES = "prerequisites"
    CUSTOM = "custom resources"
    WORKLOADS = "workloads"
    WEBHOOKS = "webhooks"
    GUARDED = "guarded custom resources"
    POOLS = "pools"
    DEFERRED = "daemons that wait for the pools"


_OTHER_BUILT_IN, _OTHER_CUSTOM, _GUARDED = ("*", "built-in"), ("*", "custom"), ("*", "guarded")
# One row is written at the same time, and after every row above it.
_ROWS: tuple[tuple[Phase, tuple[Type, ...]], ...] = (
    (Phase.DEFINITIONS, (NAMESPACE,)),
    (Phase.DEFINITIONS, (CRD,)),
    (Phase.PREREQUISITES, (("", "ResourceQuota"), ("", "LimitRange"))),
    (Phase.PREREQUISITES, (("networking.k8s.io", "NetworkPolicy"),)),
    (
        Phase.PREREQUISITES,
        (
            ("", "ConfigMap"),
            ("", "PersistentVolume"),
            ("storage.k8s.io", "StorageClass"),
            ("scheduling.k8s.io", "PriorityClass"),
            ("networking.k8s.io", "IngressClass"),
            RUNTIME_CLASS_KIND.type,
        ),
    ),
    (Phase.PREREQUISITES, (("", "PersistentVolumeClaim"),)),
    (Phase.PREREQUISITES, (("", "ServiceAccount"),)),
    (Phase.PREREQUISITES, ((_RBAC, "ClusterRole"), (_RBAC, "Role"))),
    (Phase.PREREQUISITES, ((_RBAC, "ClusterRoleBinding"), (_RBAC, "RoleBinding"))),
    (Phase.PREREQUISITES, (SECRET,)),
    (Phase.PREREQUISITES, (_OTHER_BUILT_IN,)),
    (Phase.CUSTOM, (_OTHER_CUSTOM,)),
    (Phase.WORKLOADS, (*LONG_RUNNING, ("batch", "Job"), ("batch", "CronJob"))),
    (Phase.WORKLOADS, (("autoscaling", "HorizontalPodAutoscaler"),)),
    (Phase.WEBHOOKS, (*WEBHOOK_CONFIGURATIONS, API_SERVICE)),
    (Phase.GUARDED, (_GUARDED,)),
    (Phase.POOLS, (POOL,)),
    (Phase.DEFERRED, ()),
)
DEFERRED_ROW = len(_ROWS) - 1
_ROW_OF = {type_: row for row, (_, types) in enumerate(_ROWS) for type_ in types}


def is_built_in(group: str) -> bool:
    return "." not in group or group in _DOTTED_BUILT_IN_GROUPS


def row_of(type_: Type, *, guarded: bool = False) -> int:
    other = _OTHER_BUILT_IN if is_built_in(type_[0]) else _GUARDED if guarded else _OTHER_CUSTOM
    return _ROW_OF.get(type_, _ROW_OF[other])


def phase_of(row: int) -> Phase:
    return _ROWS[row][0]
