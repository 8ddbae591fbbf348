"""Splits a file into documents that know where they came from."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from agent.core.errors import FieldError, FieldPath, InputError, quote
from agent.inputs import yaml_data
from agent.inputs.text import encodable
from agent.inputs.yaml_data import MAX_DEPTH, YamlDocument, YamlError, YamlLimitError

_TEMPLATE_ACTION = re.compile(r"\{[{%]")
# Ansible, Jinja and others use the same braces. Only these words show whose they are.
_HELM_WORDS = re.compile(
    r"\{\{[^}\n]{0,200}(?:\.(?:Values|Release|Chart|Capabilities)\b|\b(?:include|template) \\?\")"
)
_TOP_KIND = re.compile(r"""["']?kind["']?\s*:\s*["']?(\w{1,63})""", re.ASCII)
TEMPLATE_ADVICE = "render it first, for example with `helm template CHART | nodemuster check -f -`"


class TemplateError(InputError):
    """The text is a template, and would have to be rendered first."""


def _template_cause(text: str) -> str:
    if _HELM_WORDS.search(text):
        return f"an unrendered Helm template; {TEMPLATE_ADVICE}"
    return "an unrendered template; render it first, with the tool that it was written for"


class Document(msgspec.Struct, frozen=True):
    data: Any
    file: str
    text: str
    index: int
    # Where `data` sits in its document: inside a List, for one.
    prefix: FieldPath = ()
    repeated_keys: tuple[tuple[str, int], ...] = ()
    # It was found in a folder, by a command that goes on past what it cannot read.
    may_be_skipped: bool = False

    def locate(self, path: FieldPath = ()) -> str:
        line = yaml_data.find_line(self.text, self.index, (*self.prefix, *path))
        return f"{self.file}:{line}" if line else self.file

    def describe(self, error: FieldError, subject: str = "") -> str:
        message = f"{self.locate(error.path)}: {error}"
        if subject:
            message += f" (in {subject})"
        if "{{" in str(error):
            message += f". This looks like {_template_cause(self.text or str(error))}"
        return message

    def overwritten_kinds(self) -> Iterator[tuple[str, int]]:
        """Files joined without `---` are one mapping, in which only the last object is left.

        The kind of each other one, with the line of the `kind` that replaces it.
        """
        if not {"kind", "metadata"} <= {key for key, _ in self.repeated_keys}:
            return
        lines = self.text.split("\n")
        for key, line in self.repeated_keys:
            if key == "kind" and line <= len(lines) and _TOP_KIND.match(lines[line - 1]):
                above = (_TOP_KIND.match(lines[index]) for index in range(line - 2, -1, -1))
                if earlier := next(filter(None, above), None):
                    yield earlier[1], line

    def refuse_repeated_keys(self) -> None:
        for key, line in self.repeated_keys:
            raise InputError(
                f"{self.file}:{line}: the key {quote(key)} is repeated, so its first value would be lost"
            )


def parse_documents(text: str, file: str) -> list[Document]:
    """Every document that is not empty."""
    file = encodable(file)
    loaded = _load(text, file)
    return [
        Document(each.data, file, text, index, repeated_keys=each.repeated_keys)
        for index, each in enumerate(loaded)
        if each.data is not None
    ]


def _load(text: str, file: str) -> list[YamlDocument]:
    json_error = None
    if re.match(r'\s*(?:\{\s*"|\[\s*\{)', text):
        try:
            return _load_json(text)
        except json.JSONDecodeError as error:
            # YAML's flow style starts the same way.
            json_error = f"{file}:{error.lineno}: is not valid JSON: {error.msg}"
        except (RecursionError, ValueError) as error:
            cause = (
                f"is nested deeper than the limit of {MAX_DEPTH} levels"
                if isinstance(error, RecursionError)
                else error
            )
            raise InputError(f"{file}: {cause}") from None
    try:
        return yaml_data.load_all(text)
    except YamlError as error:
        raise (InputError(json_error) if json_error else _explain(error, text, file)) from None


def _load_json(text: str) -> list[YamlDocument]:
    """One value, or several in a row as `jq` and `kubectl --watch` print them."""
    repeated: list[str] = []

    def build(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            seen: set[str] = set()
            for key, _ in pairs:
                repeated.extend([key] if key in seen else [])
                seen.add(key)
        return yaml_data.without_bulk(mapping)

    def refuse(word: str) -> None:
        raise ValueError(f"holds {word}, which is not valid JSON")

    decoder, blank = json.JSONDecoder(object_pairs_hook=build, parse_constant=refuse), re.compile(r"\s*")
    documents, position, line = [], 0, 1
    while (found := blank.match(text, position)) and found.end() < len(text):
        data, end = decoder.raw_decode(text, found.end())
        _check_json(data)
        documents.append(
            YamlDocument(data, line, tuple((key, _last_line_of(key, text, end)) for key in repeated[:10]))
        )
        line += text.count("\n", position, end)
        repeated.clear()
        position = end
    return documents


def _last_line_of(key: str, text: str, end: int) -> int:
    return text.count("\n", 0, max(text.rfind(json.dumps(key), 0, end), 0)) + 1


def _check_json(data: Any) -> None:
    try:
        msgspec.json.encode(data)
    except UnicodeEncodeError:
        raise ValueError("holds a \\u escape that is half of a surrogate pair") from None
    level = [data]
    for _ in range(MAX_DEPTH):
        values = (value for each in level for value in (each.values() if isinstance(each, dict) else each))
        level = (
            [value for value in values if isinstance(value, dict | list)]
            if isinstance(data, dict | list)
            else []
        )
        if not level:
            return
    raise RecursionError


def _explain(error: YamlError, text: str, file: str) -> InputError:
    """It quotes nothing from the line, which may hold a Secret's value."""
    lines = text.split("\n")
    # A template action can confuse the parser a line or two before it gives up.
    for number in range(max(min(error.opened_at, error.line - 2), 1), min(error.line, len(lines)) + 1):
        line = lines[number - 1]
        action = None if line.lstrip().startswith("#") else _TEMPLATE_ACTION.search(line)
        if action and _is_outside_quotes(line, action.start()) and not isinstance(error, YamlLimitError):
            return TemplateError(f"{file}:{number}: holds {_template_cause(text)}")
    line = lines[error.line - 1] if error.line <= len(lines) else ""
    advice = ""
    if re.match(r" *\t", line):
        advice = "; YAML is indented with spaces, not tabs"
    elif line.startswith("```"):
        advice = "; remove the Markdown fence"
    elif comment := re.search(r"(?m)^[ \t]*//", "\n".join(lines[: error.line])):
        number = text.count("\n", 0, comment.start()) + 1
        advice = f"; line {number} starts with //, which is no comment in JSON or YAML"
    elif "\u00a0" in "".join(lines[max(error.line - 2, 0) : error.line]):
        advice = "; this line or the one above holds a no-break space, as pasted from a web page"
    return InputError(f"{file}:{error.line}: {error}{advice}")


def _is_outside_quotes(line: str, position: int) -> bool:
    before = line[:position]
    return before.count('"') % 2 == 0 and before.count("'") % 2 == 0
