"""Files of NAME=value lines: os-release, and the environment file that first boot leaves."""

import re
import shlex

from agent.core.errors import InputError
from agent.host.root import HostRoot
from agent.inputs.text import decode

_ASSIGNMENT = re.compile(r"\s*(?:export\s+)?([A-Za-z_][A-Za-z0-9_]*)\s*=(.*)")


def read_assignments(root: HostRoot, path: str) -> dict[str, str] | None:
    data = root.read(path)
    if data is None:
        return None
    try:
        return parse_assignments(decode(data, path))
    except InputError:
        # A shell does not mind a comment in Latin-1 either.
        return parse_assignments(data.decode("latin-1"))


def parse_assignments(text: str) -> dict[str, str]:
    """The last assignment wins, as in a shell. Nothing is expanded or run."""
    assignments = {}
    for line in text.split("\n"):
        if found := _ASSIGNMENT.match(line):
            assignments[found[1]] = _unquote(found[2])
    return assignments


def _unquote(raw: str) -> str:
    value = raw.strip()
    if not value.startswith(("'", '"')):
        return re.split(r"\s#", raw, maxsplit=1)[0].strip()
    # Within double quotes, the shell and systemd also let a backslash guard `$` and a backtick.
    if found := re.fullmatch(r'"((?:[^"\\]|\\.)*)"\s*(?:#.*)?', value):
        return re.sub(r'\\([\\"$`])', r"\1", found[1])
    try:
        return " ".join(shlex.split(value, comments=True))
    except ValueError:
        return value.strip("'\"")
