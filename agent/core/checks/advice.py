"""Fixes that several checks suggest."""

import json

from agent.core.model.selectors import Requirement


def keep_off(requirement: Requirement) -> str:
    if requirement.operator == "In" and len(requirement.values) == 1:
        return (
            "To keep it off such nodes, add the nodeSelector "
            f"{{{requirement.key}: {json.dumps(requirement.values[0])}}}"
        )
    values = f", values: {json.dumps(requirement.values)}" if requirement.values else ""
    expression = f"{{key: {requirement.key}, operator: {requirement.operator}{values}}}"
    return f"To keep it off such nodes, add {expression} to each of its required node affinity terms"
