"""`helm template`, with nothing on its command line that could name a file of the repository's choosing."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any

import msgspec

from agent.core.errors import InputError, quote
from agent.inputs.documents import parse_documents
from agent.inputs.kustomize import NotRenderedError, run
from agent.inputs.rendering import builds
from agent.inputs.rendering.charts import HELM_ENVIRONMENT, Chart, helm_program, placed, unpacked
from agent.inputs.rendering.release import ChartFile, Release
from agent.inputs.rendering.unknowns import require_known_values
from agent.inputs.rendering.workshop import Workshop, staged
from agent.inputs.rules import Capabilities
from agent.inputs.text import decode


def template(release: Release, chart: Chart, cluster: Capabilities, workshop: Workshop) -> list[Any]:
    for name in (release.name, release.namespace):
        if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", name):
            raise InputError(f"{quote(name)} is not a name for a release or a namespace")
    if isinstance(chart, dict):
        chart = {name: content for name, content in chart.items() if name not in release.ignored}
    values, defaults = list(_contents(release.values, chart)), list(_contents(release.defaults, chart))
    require_known_values(
        [*map(_parse, (*defaults, *values)), [each.partition("=")[2] for _, each in release.settings]]
    )
    if defaults:
        chart = unpacked(chart) | {"values.yaml": msgspec.json.encode(reduce(_merged, map(_parse, defaults)))}
    files = {f"values-{number}.yaml": each for number, each in enumerate(values)}
    version = release.kube_version or cluster.kube_version
    command = [
        *(helm_program(), "template", f"--namespace={release.namespace}", "--skip-tests"),
        # A schema may refer to any address or file, and helm would load it.
        "--skip-schema-validation",
        *([f"--kube-version={version}"] if version else []),
        *(f"--api-versions={each}" for each in release.api_versions or cluster.api_versions),
        *(f"--values={name}" for name in files),
        *(f"--{option}={setting}" for option, setting in release.settings),
        *("--", release.name, "./chart.tgz" if isinstance(chart, bytes) else "./chart"),
    ]
    files |= placed(chart, "chart")

    def make() -> str:
        with staged(files) as folder:
            text = run("helm", command, folder, HELM_ENVIRONMENT)
        return reduce(builds.post_render, release.post_renderers, text) if text.strip() else text

    programs = [command[0], *(builds.program()[:1] if release.post_renderers else ())]
    recipe = command, [(os.fsencode(name), each) for name, each in files.items()], release.post_renderers
    return workshop.documents(programs, recipe, make)


def _contents(layers: Iterable[bytes | ChartFile], chart: Chart) -> Iterator[bytes]:
    for each in layers:
        if isinstance(each, bytes):
            yield each
        elif (content := unpacked(chart).get(os.path.normpath(each.path))) is not None:
            yield content
        elif not each.is_optional:
            raise NotRenderedError(f"its chart has no file {quote(each.path)}")


def _parse(values: bytes) -> Any:
    documents = parse_documents(decode(values, "its values"), "its values")
    return reduce(_merged, (each.data for each in documents), {})


def _merged(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: _merged(under.get(key), value) for key, value in over.items()}
    return over
