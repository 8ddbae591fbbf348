"""Writes a fleet's verdicts one node at a time. The text is what `emit` gives for the whole report."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

import msgspec

from agent.cli.output import as_json, as_yaml
from agent.core.results.verdicts import NodeVerdict

_JSON_HEAD, _JSON_TAIL = '{\n  "nodes": [\n', "\n  ]\n}\n"
_YAML_HEAD = "nodes:\n"


def emit_nodes(nodes: Iterable[NodeVerdict], rest: Mapping[str, object], output: str) -> None:
    """`rest` follows the nodes, and is not empty."""
    sys.stdout.writelines((_json if output == "json" else _yaml)(nodes, rest))


# Each part is written inside its parents, which are then cut off, so that it is indented and folded in place.
def _json(nodes: Iterable[NodeVerdict], rest: Mapping[str, object]) -> Iterator[str]:
    is_first = True
    for node in nodes:
        yield _JSON_HEAD if is_first else ",\n"
        yield as_json({"nodes": [node]})[len(_JSON_HEAD) : -len(_JSON_TAIL)]
        is_first = False
    yield as_json({"nodes": [], **rest}) if is_first else "\n  ]," + as_json(rest).removeprefix("{")


def _yaml(nodes: Iterable[NodeVerdict], rest: Mapping[str, object]) -> Iterator[str]:
    is_first = True
    for node in nodes:
        yield _YAML_HEAD if is_first else ""
        yield "-" + "".join(_yaml_fields(node))[1:]
        is_first = False
    yield as_yaml({"nodes": [], **rest} if is_first else rest)


def _yaml_fields(node: NodeVerdict) -> Iterator[str]:
    for key, value in zip(node.__struct_encode_fields__, msgspec.structs.astuple(node), strict=True):  # type: ignore[attr-defined,unused-ignore]
        if isinstance(value, tuple) and value:
            yield f"  {key}:\n"
            yield from (_yaml_item(key, item) for item in value)
        else:
            yield " " + as_yaml({"nodes": [{key: value}]})[len(_YAML_HEAD) + 1 :]


# Writing YAML is slow, and most verdicts recur on many nodes.
@lru_cache(maxsize=8192)
def _yaml_item(key: str, item: msgspec.Struct) -> str:
    return as_yaml({"nodes": [{key: [item]}]}).split("\n", 2)[2]
