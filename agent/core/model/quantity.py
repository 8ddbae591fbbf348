"""Kubernetes quantities as exact integers."""

import re
from collections.abc import Mapping
from functools import lru_cache

from agent.core.errors import FieldError, FieldPath, quote

# YAML lets people write `cpu: 2` and `cpu: 0.5` without quotes.
Quantity = str | int | float
# The scheduler's units: millicores for cpu, whole units for everything else.
Resources = Mapping[str, int]

_QUANTITY = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]{1,3}))?")
_POWERS_OF_TEN = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_POWERS_OF_TWO = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_MAX_LENGTH = 100
_MAX_INT64 = 2**63 - 1


@lru_cache(maxsize=512)
def parse_millis(text: str) -> int:
    """Return thousandths of a unit, rounded up as the API server stores them."""
    found = _QUANTITY.fullmatch(text.strip()) if len(text) <= _MAX_LENGTH else None
    if not found or not (found[2] or found[3]):
        raise ValueError(f"is not a quantity: {quote(text)}{_hint(text)}")
    sign, whole, fraction, suffix, exponent = found.groups("")
    digits = int(whole + fraction) << _POWERS_OF_TWO.get(suffix, 0)
    if sign == "-" and digits:
        raise ValueError(f"must not be negative: {quote(text)}")
    scale = 3 - len(fraction) + _POWERS_OF_TEN.get(suffix, 0) + int(exponent or 0)
    millis: int = digits * 10**scale if scale >= 0 else -(-digits // 10**-scale)
    return min(millis, _MAX_INT64 * 1000) if suffix in _POWERS_OF_TWO else millis


def _hint(text: str) -> str:
    found = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]{1,20})?) ?([KMGT])(?:i?B|i)?", text.strip(), re.IGNORECASE)
    if found and not text.endswith(" m"):
        return f"; did you mean {found[1]}{found[2].upper()}i?"
    return "; write it like 250m, 0.5 or 128Mi"


def parse_resource_list(path: FieldPath, listed: Mapping[str, Quantity]) -> dict[str, int]:
    millis = {}
    for name, quantity in listed.items():
        try:
            millis[name] = parse_millis(str(quantity))
        except ValueError as error:
            raise FieldError((*path, name), str(error)) from None
    return millis


def to_scheduler_units(millis: Mapping[str, int]) -> dict[str, int]:
    return {name: value if name == "cpu" else -(-value // 1000) for name, value in millis.items()}


def is_extended(resource: str) -> bool:
    """Whether a device plug-in, rather than the kubelet, advertises this resource."""
    return "/" in resource and "kubernetes.io/" not in resource


def format_amount(resource: str, amount: int) -> str:
    """Write an amount exactly, in the shortest usual form."""
    if resource == "cpu":
        return str(amount // 1000) if amount % 1000 == 0 else f"{amount}m"
    if amount and (resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")):
        for suffix, size in (("Gi", 2**30), ("Mi", 2**20), ("G", 10**9), ("M", 10**6), ("Ki", 2**10)):
            if amount % size == 0:
                return f"{amount // size}{suffix}"
    return str(amount)
