"""Every check, in the order in which a pod meets them."""

from typing import Any

from agent.core.checks.check import Check
from agent.core.checks.host_ports import HOST_PORTS_CHECK
from agent.core.checks.needs import NEEDS_CHECK
from agent.core.checks.operating_system import OPERATING_SYSTEM_CHECK
from agent.core.checks.platforms import PLATFORMS_CHECK
from agent.core.checks.resources import RESOURCES_CHECK
from agent.core.checks.runtime_class import RUNTIME_CLASS_CHECK
from agent.core.checks.targeting import TARGETING_CHECK

CHECKS: tuple[Check[Any], ...] = (
    TARGETING_CHECK,
    RESOURCES_CHECK,
    RUNTIME_CLASS_CHECK,
    HOST_PORTS_CHECK,
    OPERATING_SYSTEM_CHECK,
    PLATFORMS_CHECK,
    NEEDS_CHECK,
)
