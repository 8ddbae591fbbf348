"""Objects of one name that differ, where nothing says which of them counts."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Sequence

from agent.core.errors import FieldError
from agent.core.kinds.all import KINDS
from agent.core.objects.node import NODE_KIND
from agent.core.objects.pod import POD_KIND
from agent.inputs.rendering.entry import Entry
from agent.inputs.rules import Rules
from agent.inputs.unpacking import Manifest
from agent.inputs.unrendered import FOLLOWED, JUDGED, value_at

_KINDS = {kind.type: kind for kind in KINDS if not kind.is_confidential and kind is not POD_KIND}


def settle(entries: Sequence[Entry], rules: Rules) -> tuple[list[Manifest], list[tuple[Manifest, str]]]:
    """The objects without those that have a rival, and each rival with what is wrong."""
    forms: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
    for entry in entries:
        each = entry.manifest
        # A patch beside its base has a message of its own.
        if entry.is_built or each.kind != "DaemonSet" or "selector" in _spec(each):
            forms[*each.type, each.namespace or rules.namespace, each.name].append(entry)
    dropped, rivals = set(), []
    for alike in (each for each in forms.values() if len(each) > 1):
        for number, entry in enumerate(alike):
            if first := next((each for each in alike[:number] if _are_rivals(each, entry, rules)), None):
                here, there = entry.manifest.document.file, first.manifest.document.file
                cause = (
                    f"{here}: {entry.manifest} differs from the one in {there}; name one of the two at a time"
                )
                rivals.append((entry.manifest, cause))
                # Without any Node, this host would be judged.
                dropped |= set(map(id, [entry] if entry.manifest.type == NODE_KIND.type else alike))
    return [each.manifest for each in entries if id(each) not in dropped], rivals


def _spec(manifest: Manifest) -> dict[str, object]:
    return spec if isinstance(spec := manifest.data.get("spec"), dict) else {}


def _are_rivals(first: Entry, second: Entry, rules: Rules) -> bool:
    """The order of a file's documents and of the command line is the user's. A folder's is not."""
    one, other = first.manifest, second.manifest
    if first.is_built and second.is_built:
        is_unordered = True
    elif rules.goes_on:
        is_unordered = first.turn == second.turn and one.document.file != other.document.file
    else:
        is_unordered = first.turn == second.turn and first.is_built
    return is_unordered and (_meaning(one) != _meaning(other) if rules.goes_on else one.data != other.data)


def _meaning(manifest: Manifest) -> object:
    """As much of it as can change a verdict."""
    if manifest.type in FOLLOWED:
        # Two that lead to different folders are those of two clusters.
        sources = value_at(manifest, "sources") or [value_at(manifest, "source") or _spec(manifest)]
        listed = (each for each in sources if isinstance(each, dict)) if isinstance(sources, list) else ()
        return [os.path.normpath(str(each.get("path"))).strip("/") for each in listed]
    if (kind := _KINDS.get(manifest.type)) is None:
        return None
    with contextlib.suppress(FieldError):
        return manifest.data if kind.name in JUDGED else kind.parse(manifest.data)
    return manifest.data
