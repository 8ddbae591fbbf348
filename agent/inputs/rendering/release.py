"""A Helm release, whichever controller asks for it."""

import re
from collections.abc import Mapping

import msgspec

from agent.core.model.wire import Json


class RemoteChart(msgspec.Struct, frozen=True):
    # With a name, a chart repository. Without, the address of an archive or of a chart in an OCI registry.
    url: str
    name: str = ""
    # It may be a range. Without one, the newest counts.
    version: str = ""
    plain_http: bool = False

    @property
    def is_pinned(self) -> bool:
        is_exact = re.fullmatch(r"v?\d+\.\d+\.\d+(?:[-+_][\w.+-]+)?", self.version)
        return bool(is_exact) or "@sha256:" in self.url


def chart_in(repository: str, name: str, version: str, *, plain_http: bool = False) -> RemoteChart:
    if repository.startswith("oci://"):
        return RemoteChart(f"{repository.rstrip('/')}/{name}", "", version, plain_http)
    return RemoteChart(repository, name, version)


class ChartFile(msgspec.Struct, frozen=True):
    """A file of values among the chart's own files."""

    path: str
    is_optional: bool = False


class Release(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    namespace: str
    # Text is the real path of a folder or an archive, and bytes are an archive.
    chart: RemoteChart | str | bytes
    # Those of a local chart's files that its controller does not get.
    ignored: frozenset[str] = frozenset()
    # Files of values. Together they take the place of the chart's `values.yaml`.
    defaults: tuple[bytes | ChartFile, ...] = ()
    # Files of values, of which the later wins.
    values: tuple[bytes | ChartFile, ...] = ()
    # These win over all values. Each is the option, such as `set-string`, and `path=value`.
    settings: tuple[tuple[str, str], ...] = ()
    # Each holds the fields of a kustomization.
    post_renderers: tuple[Json, ...] = ()
    # What the controller adds to each object's metadata.
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    kube_version: str = ""
    api_versions: tuple[str, ...] = ()


def escape_commas(value: str) -> str:
    """helm would take a comma in `--set` for the start of the next setting."""
    return re.sub(r"\\.|,", lambda found: r"\," if found[0] == "," else found[0], value)
