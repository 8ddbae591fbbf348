"""How a command reads the paths that it is given, and what it passed over."""

from enum import StrEnum

import msgspec


class Rules(msgspec.Struct, frozen=True):
    """The defaults are the agent's, which runs no program and never acts on part of its files."""

    may_run_kustomize: bool = False
    may_fetch: bool = False
    # A named input that holds nothing is an error, since the command that made it has probably failed.
    refuses_empty: bool = False
    # In a folder, what cannot be read is skipped. A file that the user names is still an error.
    goes_on: bool = False
    # Shell patterns for paths below a folder, or for KIND/NAME.
    exclude: tuple[str, ...] = ()
    # Folders or URLs, as for `kubectl -k`.
    kustomizations: tuple[str, ...] = ()


class Impact(StrEnum):
    """What a skip means for the answer."""

    NONE = "none"
    # It may hold a kind that is judged, once something has rendered it.
    UNJUDGED = "unjudged"
    # It may hold a kind that is judged, and has a mistake.
    INVALID = "invalid"


class Skip(msgspec.Struct, frozen=True):
    path: str
    # It names the path too.
    message: str
    impact: Impact = Impact.NONE
