"""Versions in image tags and kernel releases, and ranges of them such as `>=0.26,<2`."""

import operator
import re

import msgspec

from agent.core.errors import quote

Version = tuple[int, ...]
_NUMBERS = r"[0-9]{1,9}(?:\.[0-9]{1,9}){0,3}"
_SIGNS = {
    ">=": operator.ge,
    "<=": operator.le,
    "!=": operator.ne,
    "==": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}


class Range(msgspec.Struct, frozen=True, gc=False):
    text: str
    bounds: tuple[tuple[str, Version], ...]

    def holds(self, version: Version) -> bool | None:
        """A bound covers all that begins with it, so 1.2.3 is `<=1.2`. None if too short to tell."""
        answers = {
            None
            if len(version) < len(bound) and bound[: len(version)] == version and any(bound[len(version) :])
            else _SIGNS[sign]((*version, 0, 0, 0)[: len(bound)], bound)
            for sign, bound in self.bounds
        }
        return False if False in answers else None if None in answers else True


def parse_range(text: str) -> Range:
    """Raises ValueError with the cause."""
    bounds = []
    for part in text.split(","):
        found = re.fullmatch(rf"\s*(>=|<=|!=|==|>|<|=)?\s*v?({_NUMBERS})\s*", part)
        if not found:
            raise ValueError(f"cannot read {quote(part.strip())}; write it like >=0.26,<2")
        bounds.append((found[1] or "=", _numbers(found[2])))
    return Range(text, tuple(bounds))


def version_in(text: str) -> Version | None:
    """Of `v1.2.3`, `1.2-debian`, `distroless-v1.2`, `3` or `6.1.0-18-arm64`."""
    found = re.fullmatch(r"v?([0-9]{1,3})", text) or re.search(
        rf"(?:^v?|-v)(?=[0-9]+\.[0-9])({_NUMBERS})", text
    )
    return _numbers(found[1]) if found else None


def _numbers(text: str) -> Version:
    return tuple(map(int, text.split(".")))
