"""Takes the values that may be secret out of a pod template, and puts them back where the files have them.

A diff must still tell whether a change restarts a daemon. So a value's place holds a short, slow digest of
all the values that were set together with it. No value has a digest of its own, unless it is the only one.
"""

import copy
import hashlib
import itertools
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from typing import Any

import msgspec

from agent.core.checks.suppliers import commands_that_bring
from agent.core.model import shape
from agent.core.model.essentials import is_read_annotation
from agent.core.model.images import HIDDEN
from agent.core.model.invocations import IDLE_GIST, Invocation, InvokedPod, is_unseen
from agent.core.model.wire import Json
from agent.core.objects.daemon_profile import DaemonProfile, squeezed
from agent.fleet.diff.kept_fields import with_kept_fields

_Path = tuple[str | int, ...]
# The list or the mapping that holds a value, and its key there.
_Slot = tuple[Any, str | int]
_DIGEST = re.compile(rf"\({HIDDEN}([0-9a-f]{{8}})\)")
_FLAG = re.compile(r"(--[a-z][a-z0-9.-]{0,63})(?:=|\Z)|-[a-z]{1,3}\Z")
_PROGRAM = re.compile(r"[\w./+-]{1,200}")
# Narrower, since a first argument is more often a value than a program.
_ARGUMENT_PROGRAM = re.compile(r"(?:/[a-z0-9_.-]{1,40}){1,6}")
# They decide which program starts, and what it loads.
_READ_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD")


class Hider:
    def __init__(self, profiles: Iterable[DaemonProfile], questions: Iterable[str]) -> None:
        self._questions = sorted(set(questions))
        # The words that profiles compare each flag and each variable with.
        self._flags: dict[str, set[str]] = defaultdict(set)
        self._variables: dict[str, set[str]] = defaultdict(set)
        # The flags that lead to a file, and what is looked for in files.
        self._path_flags: set[str] = set()
        self._in_files: set[str] = set()
        for rule in (each.written for profile in profiles for each in profile.rules):
            for setting in (*rule.when, *rule.unless):
                flag = setting.arg.lstrip("-")
                compared = (
                    self._flags[flag] if flag else self._variables[setting.env] if setting.env else set()
                )
                if setting.file:
                    self._path_flags.add(flag)
                    self._in_files.update(setting.values)
                else:
                    compared.update(map(str.lower, setting.values))

    def text_of(self, text: str) -> str:
        """For one of a ConfigMap's values."""
        found = (each for each in sorted(self._in_files) if squeezed(each) in squeezed(text))
        return " ... ".join((*found, "")) or "..." if text.strip() else ""

    def template_of(self, daemon_set: Json) -> Json:
        template: Json = copy.deepcopy(daemon_set["spec"]["template"])
        invocations = shape.pick(template["spec"], InvokedPod).invocations
        names = (
            each["name"]
            for field in ("initContainers", "containers")
            for each in template["spec"].get(field) or ()
        )
        by_name = dict(zip(names, invocations, strict=True))
        every = dict(_slots(template))
        slots = {
            path: slot for path, slot in every.items() if not self._is_read(path, slot[0][slot[1]], every)
        }
        for group in _by_writer(daemon_set, slots):
            digest = _digest(daemon_set, group)
            for path, (holder, key) in group.items():
                holder[key] = self._stand_in(path, holder[key], f"({HIDDEN}{digest})")
        last_words = {path[2]: slot for path, slot in sorted(slots.items(), key=_order) if _is_word(path)}
        for name, (holder, key) in last_words.items():
            holder[key] += self._gist(by_name[str(name)])
        return template

    def _is_read(self, path: _Path, value: str, others: Container[_Path]) -> bool:
        if _is_word(path):
            if path[3] == "command":
                is_program = _PROGRAM.fullmatch(value)
            else:
                is_program = (
                    None if (*path[:3], "command", 0) in others else _ARGUMENT_PROGRAM.fullmatch(value)
                )
            return bool((path[4] == 0 and is_program) or ("=" not in value and _FLAG.match(value)))
        if path[-3:-2] == ("env",):
            return path[-2] in _READ_VARIABLES or value.lower() in self._variables.get(str(path[-2]), ())
        return path[-2] == "annotations" and is_read_annotation(str(path[-1]))

    def _stand_in(self, path: _Path, value: str, mark: str) -> str:
        """With a `$`, checks take it for a value that they cannot see. Without, for one that no rule has."""
        if path[-3:-2] == ("env",) and path[-2] in self._variables and not is_unseen(value):
            return mark
        flag = _FLAG.match(value) if _is_word(path) else None
        return f"{flag[0] if flag else ''}${mark}"

    def _gist(self, invocation: Invocation) -> str:
        """All that checks take from a container's arguments, in words that come from the checks."""
        parts = list(commands_that_bring(invocation, self._questions))
        for name, compared in sorted(self._flags.items()):
            if (value := invocation.flag(name)) and not is_unseen(value):
                is_path = name in self._path_flags and value.startswith("/") and _PROGRAM.fullmatch(value)
                parts.append(f"--{name}={value if is_path or value.lower() in compared else 'other'}")
        if invocation.runs_unread_script:
            parts += [f"sh {path}" for path in itertools.islice(invocation.config_paths(), 1)]
        if invocation.is_idle:
            parts.append(IDLE_GIST)
        return "".join(f" ; {each}" for each in parts)


def hidden_values(daemon_set: Json, hidden: Json) -> Iterator[str]:
    real = dict(_slots(daemon_set["spec"]["template"]))
    for path, (holder, key) in _slots(hidden):
        if _DIGEST.search(holder[key]) and path in real:
            value = real[path][0][key]
            yield from (value, value.partition("=")[2])


def restore(saved: Json, written: Json) -> None:
    """Both are DaemonSets. Where the written one has the values that were hidden, the saved one gets them."""
    offered = dict(_slots(written["spec"]["template"]))
    groups: dict[str, dict[_Path, _Slot]] = defaultdict(dict)
    for path, (holder, key) in _slots(saved["spec"]["template"]):
        if found := _DIGEST.search(holder[key]):
            groups[found[1]][path] = holder, key
    for digest, group in groups.items():
        if (
            group.keys() <= offered.keys()
            and _digest(saved, {path: offered[path] for path in group}) == digest
        ):
            for path, (holder, key) in group.items():
                holder[key] = offered[path][0][offered[path][1]]


def _by_writer(daemon_set: Json, slots: dict[_Path, _Slot]) -> Iterator[dict[_Path, _Slot]]:
    """What someone set by hand is not in the files, so it must not decide whether the rest is the same."""
    left = dict(slots)
    for entry in daemon_set["metadata"].get("managedFields") or ():
        blank = {"spec": _blank(daemon_set["spec"])}
        kept = with_kept_fields(blank, daemon_set | {"metadata": {"managedFields": [entry]}}, None)
        if group := {path: left.pop(path) for path, _ in _slots(kept["spec"]["template"]) if path in left}:
            yield group
    if left:
        yield left


def _blank(data: Any) -> Any:
    """Only the names of lists' items are left."""
    if isinstance(data, list) and all(isinstance(each, dict) and "name" in each for each in data):
        return [_blank(each) | {"name": each["name"]} for each in data]
    return {key: _blank(value) for key, value in data.items()} if isinstance(data, dict) else None


def _is_word(path: _Path) -> bool:
    return len(path) == 5 and path[3] in ("command", "args")


def _order(pair: tuple[_Path, _Slot]) -> tuple[bool, str | int]:
    path = pair[0]
    return (path[3] == "args", path[4]) if _is_word(path) else (False, -1)


def _digest(daemon_set: Json, slots: dict[_Path, _Slot]) -> str:
    values = msgspec.json.encode(sorted((repr(path), holder[key]) for path, (holder, key) in slots.items()))
    salt = str(daemon_set["metadata"].get("uid")).encode()
    return hashlib.scrypt(values, salt=salt, n=2**12, r=8, p=1, dklen=4).hex()


def _slots(data: Any, path: _Path = ()) -> Iterator[tuple[_Path, _Slot]]:
    """Each text that a user may have put a secret in. A list's item goes by its name, if it has one."""
    items = list(
        data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    )
    names = [
        value.get("name") if isinstance(value, dict) and isinstance(data, list) else None
        for _, value in items
    ]
    seen: dict[object, int] = defaultdict(int)
    for (key, value), name in zip(items, names, strict=True):
        step = key
        if isinstance(name, str):
            # Of two variables with one name the later counts, but both are in the template.
            step, seen[name] = name + "'" * seen[name], seen[name] + 1
        if isinstance(value, str):
            if value and _may_be_secret((*path, step), value):
                yield (*path, step), (data, key)
        else:
            yield from _slots(value, (*path, step))


def _may_be_secret(path: _Path, value: str) -> bool:
    holder, parent, key = ("", "", *path)[-3:]
    return (
        (parent in ("command", "args") and isinstance(key, int))
        or (holder, parent)
        in (("metadata", "annotations"), ("csi", "volumeAttributes"), ("flexVolume", "options"))
        or (holder in ("env", "httpHeaders") and key == "value")
        or ((parent, key) == ("httpGet", "path") and value != "/")
        or (parent, key) in (("gitRepo", "repository"), ("windowsOptions", "gmsaCredentialSpec"))
    )
