"""Random pod templates, and the namespaces' rules that the API server holds them to."""

from tests.lab import objects
from tests.lab.daemon_cases import HARDENED

_CONTAINER_CHANGES = [
    {"privileged": True, "allowPrivilegeEscalation": None},
    {"allowPrivilegeEscalation": True},
    {"allowPrivilegeEscalation": None},
    {"capabilities": None},
    *(
        {"capabilities": {"drop": ["ALL"], "add": [name]}}
        for name in ("NET_BIND_SERVICE", "CHOWN", "NET_RAW")
    ),
    {"runAsNonRoot": None},
    {"runAsNonRoot": False},
    {"runAsUser": 0},
    {"seccompProfile": None},
    {"seccompProfile": {"type": "Unconfined"}},
    {"seccompProfile": {"type": "Localhost", "localhostProfile": "p"}},
    {"appArmorProfile": {"type": "Unconfined"}},
    {"appArmorProfile": {"type": "RuntimeDefault"}},
    *(
        {"seLinuxOptions": each}
        for each in ({"type": "spc_t"}, {"type": "container_engine_t"}, {"user": "u"}, {"level": "s0"})
    ),
]
_SYSCTLS = (
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem",
    "kernel.msgmax",
)
_POD_CHANGES = [
    *({field: True} for field in ("hostNetwork", "hostPID", "hostIPC")),
    *(
        {"volumes": [{"name": "v", **each}]}
        for each in ({"hostPath": {"path": "/"}}, {"emptyDir": {}}, {"nfs": {"server": "s", "path": "/"}})
    ),
    *({"securityContext": {"sysctls": [{"name": name, "value": "1"}]}} for name in _SYSCTLS),
    *({"securityContext": {"runAsNonRoot": each}} for each in (True, False)),
    *({"securityContext": {"seccompProfile": {"type": each}}} for each in ("RuntimeDefault", "Unconfined")),
    {"securityContext": {"runAsUser": 0}},
]
_CONTAINER_FIELDS = [
    {"ports": [{"containerPort": 80, "hostPort": 80}]},
    {"ports": [{"containerPort": 80}]},
    {"livenessProbe": {"httpGet": {"host": "192.0.2.1", "port": 80}}},
    {"lifecycle": {"preStop": {"httpGet": {"port": 80}}}},
]
_VERSIONS = (
    "latest",
    "latest",
    "v1.0",
    "v1.7",
    "v1.18",
    "v1.21",
    "v1.22",
    "v1.26",
    "v1.28",
    "v1.30",
    "v1.31",
    "v1.33",
    "v1.99",
)
_AMOUNTS = {"cpu": ["0", "50m", "100m", "200m", "400m"], "memory": ["0", "50Mi", "100Mi", "200Mi", "400Mi"]}


def _maybe(rng, chance, choices):
    return rng.choice(choices) if rng.random() < chance else {}


def pod_security(rng, name):
    def container(role, **fields):
        return objects.container(
            role, securityContext=HARDENED | _maybe(rng, 0.5, _CONTAINER_CHANGES), **fields
        )

    spec = {
        "containers": [container("main", **_maybe(rng, 0.2, _CONTAINER_FIELDS))],
        "initContainers": [container("setup") for _ in range(rng.random() < 0.3)],
        **_maybe(rng, 0.5, _POD_CHANGES),
    }
    namespace = objects.enforcing(name, rng.choice(["baseline", "restricted"]), rng.choice(_VERSIONS))
    return [namespace], objects.daemon_set("d", namespace=name, **spec)


def _ascending(rng, fields, chance):
    """Amounts for some of these fields, each at least as large as the one before."""
    made = {field: {} for field in fields}
    for resource, amounts in _AMOUNTS.items():
        for field, index in zip(fields, sorted(rng.choices(range(len(amounts)), k=len(fields))), strict=True):
            if rng.random() < chance:
                made[field][resource] = amounts[index]
    return made


def _sized(rng, name, **spec):
    def container(role, **fields):
        return objects.container(role, **_ascending(rng, ("requests", "limits"), 0.6), **fields)

    setup = [
        container("setup", **_maybe(rng, 0.5, [{"restartPolicy": "Always"}]))
        for _ in range(rng.random() < 0.3)
    ]
    containers = [container(f"main-{number}") for number in range(rng.choice([1, 1, 2]))]
    return objects.daemon_set("d", namespace=name, containers=containers, initContainers=setup, **spec)


def _limit_range(rng, name):
    if rng.random() < 0.25:
        return objects.limit_range(name, "Pod", **_ascending(rng, ("min", "max"), 0.4))
    item = _ascending(rng, ("min", "defaultRequest", "default", "max"), 0.3)
    if not item["max"] and rng.random() < 0.3:
        item["maxLimitRequestRatio"] = {"cpu": rng.choice(["1", "2", "2.5"])}
    return objects.limit_range(name, **item)


def limit_range(rng, name):
    return [objects.manifest("Namespace", name), _limit_range(rng, name)], _sized(rng, name)


def quota(rng, name):
    resource = rng.choice(list(_AMOUNTS))
    hard = {f"{rng.choice(['', 'requests.', 'limits.'])}{resource}": rng.choice(_AMOUNTS[resource][1:])}
    by_class = {
        "scopeName": "PriorityClass",
        **rng.choice(
            [
                {"operator": "Exists"},
                {"operator": "DoesNotExist"},
                *({"operator": each, "values": ["high"]} for each in ("In", "NotIn")),
            ]
        ),
    }
    scopes = [{"scopes": [each]} for each in ("Terminating", "NotTerminating", "NotBestEffort", "BestEffort")]
    scope = _maybe(rng, 0.6, [*scopes, *[{"scopeSelector": {"matchExpressions": [by_class]}}] * 3])
    if scope == scopes[-1] or rng.random() < 0.2:
        hard = {"pods": rng.choice("01")}
    others = [objects.manifest("Namespace", name), objects.quota(name, hard, **scope)]
    others += [objects.limit_range(name, default={"cpu": "100m", "memory": "100Mi"})] * (rng.random() < 0.5)
    return others, _sized(
        rng,
        name,
        **_maybe(rng, 0.5, [{"priorityClassName": each} for each in ("high", "system-node-critical")]),
    )
