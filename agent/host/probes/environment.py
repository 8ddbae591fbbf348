"""The stack and the requested pool, from the config or from the file that first boot leaves."""

from agent.core import keys
from agent.host.assignments import read_assignments
from agent.host.probes.probe import Found, Host, Probe, known
from agent.inputs.settings import ENV_PREFIX


def _facts(assignments: dict[str, str] | None, host: Host) -> Found:
    settings, found = host.settings, assignments or {}
    return {
        "stack": settings.stack or found.get(settings.stack_variable) or None,
        "requested_pool": settings.pool or found.get(f"{ENV_PREFIX}POOL") or None,
    }


ENVIRONMENT_PROBE = Probe(
    "environment",
    lambda host: read_assignments(host.root, host.settings.environment_file),
    _facts,
    label_keys=(keys.STACK,),
    labels=lambda facts: known({keys.STACK: facts["stack"]}),
    rows=lambda facts: {"stack": facts["stack"] or "none set"},
)
