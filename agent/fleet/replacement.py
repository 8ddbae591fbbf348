"""What a file's DaemonSet keeps of the one that it would replace in the cluster: its pods, as evidence."""

from msgspec.structs import replace

from agent.core.checks.all import CHECKS
from agent.core.checks.check import Stage
from agent.core.model.daemons import Daemon
from agent.core.model.objects import Json

# The fields that the API server fills in, which a file may therefore lack.
_DEFAULTED = """apiVersion creationTimestamp defaultMode divisor dnsPolicy expirationSeconds failureThreshold
    hostPort imagePullPolicy kubectl.kubernetes.io/restartedAt periodSeconds protocol restartPolicy
    schedulerName scheme serviceAccount serviceAccountName successThreshold terminationGracePeriodSeconds
    terminationMessagePath terminationMessagePolicy timeoutSeconds"""


def as_replacement(daemon: Daemon, template: Json, served: Daemon, served_template: Json) -> Daemon:
    """`template` and `served_template` are the two pod templates as plain data."""
    looks_the_same = all(
        check.value_of(daemon) == check.value_of(served)
        for check in CHECKS
        if check.stage is Stage.API_SERVER
    ) and (daemon.size, daemon.runtime_class) == (served.size, served.runtime_class)
    live = served.live
    if not (looks_the_same and _is_same(template, served_template)):
        live = replace(live, replaced=served.size, is_proven=live.is_proven and looks_the_same)
    return replace(daemon, uid=served.uid, live=live)


def _is_same(written: object, served: object, key: str = "") -> bool:
    if isinstance(written, list) and isinstance(served, list):
        return len(written) == len(served) and all(map(_is_same, written, served))
    if isinstance(served, dict) and isinstance(written or {}, dict):
        fields: Json = written or {}  # type: ignore[assignment]
        # Quantities have many spellings, and are compared once parsed.
        return all(
            _is_same(fields.get(name), served.get(name), name) for name in {*fields, *served} - {"resources"}
        )
    if written is None and key in _DEFAULTED.split():
        return True
    return written == served or (not written and served is None) or (written is None and served in ("", []))
