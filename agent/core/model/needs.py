"""The `needs` of a daemon: a label selector, mostly over the labels that agents give their nodes."""

import functools

from agent.core import keys
from agent.core.errors import closest
from agent.core.model.selectors import Selector, parse_selector

# Facts that people expect to be labels. A profile's rule has a field for each.
_RULE_FIELDS = {
    "kernel": 'kernel: ">=5.10"',
    "kernel-version": 'kernel: ">=5.10"',
    "kernel-config": "kernelConfig: [BPF_SYSCALL]",
    "btf": "btf: true",
    "cgroup": "cgroupVersion: 2",
    "cgroup-version": "cgroupVersion: 2",
    "module": "modules: [vxlan]",
    "modules": "modules: [vxlan]",
}


@functools.lru_cache(maxsize=256)
def fact_meant_by(key: str) -> str | None:
    """For a fact's label that is misspelled, or lacks its prefix."""
    name = key.removeprefix(keys.PREFIX)
    if key in keys.FACT_LABELS or key == keys.POOL or "/" in name:
        return None
    meant = closest(name, (each.removeprefix(keys.PREFIX) for each in keys.FACT_LABELS), 0.85)
    return meant and keys.PREFIX + meant


def mistake_in(key: str) -> str | None:
    """For a key under this project's prefix that no agent sets, and that looks as if one should."""
    name = key.removeprefix(keys.PREFIX)
    if name == key or key in keys.FACT_LABELS:
        return None
    if field := next(
        (field for word, field in _RULE_FIELDS.items() if word in (name, name.partition(".")[0])), None
    ):
        return f"{key} is not a label; write a DaemonProfile with a rule like {{{field}}}"
    meant = fact_meant_by(key)
    return meant and f"{key} is not a label; did you mean {meant}?"


def parse_needs(text: str) -> Selector:
    """Raises ValueError with the cause."""
    needs = parse_selector(text)
    for mistake in filter(None, (mistake_in(need.key) for need in needs)):
        raise ValueError(mistake)
    return needs
