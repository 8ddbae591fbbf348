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
    parsed = Range(text, tuple(bounds))
    # The lowest version in a range is 0, one of its bounds, or the first version after one.
    starts = [(0,), *(each for _, bound in bounds for each in (bound, (*bound[:-1], bound[-1] + 1)))]
    if not any(parsed.holds((*each, 0, 0, 0)) for each in starts):
        raise ValueError(f"no version is in {quote(text)}; a comma means that both bounds must hold")
    return parsed


def parse_up_to(text: str) -> Range:
    """All versions up to this one. Raises ValueError with the cause."""
    if not re.fullmatch(rf"\s*v?{_NUMBERS}\s*", text):
        raise ValueError(f'{quote(text)} is not one version; write it like "1.2"')
    return parse_range(f"<={text}")


def version_in(text: str) -> Version | None:
    """Of `v1.2.3`, `1.2-debian`, `distroless-v1.2`, `3` or `6.1.0-18-arm64`."""
    found = re.fullmatch(r"v?([0-9]{1,3})", text) or re.search(
        rf"(?:^v?|-v)(?=[0-9]+\.[0-9])({_NUMBERS})", text
    )
    return _numbers(found[1]) if found else None


def _numbers(text: str) -> Version:
    return tuple(map(int, text.split(".")))
