"""How a command reads the paths that it is given, and what it passed over."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from enum import StrEnum
from fnmatch import fnmatchcase

import msgspec

from agent.core.model.daemons import DEFAULT_NAMESPACE
from agent.core.results.reasons import count, name_some

# More skips than this with one cause are shown as one line.
_MAX_ALIKE = 3


class Capabilities(msgspec.Struct, frozen=True, rename="camel"):
    """What a chart may ask about its cluster. helm has defaults for both."""

    kube_version: str = ""
    api_versions: tuple[str, ...] = ()

    def over(self, other: "Capabilities") -> "Capabilities":
        return Capabilities(
            self.kube_version or other.kube_version, (*other.api_versions, *self.api_versions)
        )


class Deployed(msgspec.Struct, frozen=True):
    """What Flux and Argo CD deploy from some files. Each object is its group, kind, namespace and name."""

    objects: frozenset[tuple[str, str, str, str]] = frozenset()
    # Those that a suspended release or Kustomization has yet to apply.
    suspended: frozenset[tuple[str, str, str, str]] = frozenset()
    # The destination whose DaemonSets are judged, if there are any.
    cluster: str = ""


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
    # Whether charts and releases are rendered, and Flux's Kustomizations followed.
    renders: bool = False
    # The names that releases have for the cluster that is judged.
    destinations: tuple[str, ...] = ()
    # Of the files from before a change.
    earlier: Deployed | None = None
    # Whether the files hold all that is deployed, so that one which nothing leads to is not.
    is_whole: bool = False
    # For objects that name none.
    namespace: str = DEFAULT_NAMESPACE
    # The user's own word, and where the rest comes from. The cluster is asked only if there is a chart.
    capabilities: Capabilities = Capabilities()
    ask_cluster: Callable[[], Capabilities | None] = lambda: None
    progress: Callable[[], AbstractContextManager[Callable[[str], None]]] = lambda: nullcontext(
        lambda _: None
    )

    def excludes(self, kind: str, name: str) -> bool:
        return any(
            each.startswith(f"{kind}/") and fnmatchcase(f"{kind}/{name}", each) for each in self.exclude
        )


class Impact(StrEnum):
    """What a skip means for the answer."""

    NONE = "none"
    # It may hold a kind that is judged, once something has rendered it.
    UNJUDGED = "unjudged"
    # It may hold a kind that is judged, and has a mistake.
    INVALID = "invalid"


class Cause(StrEnum):
    """What keeps many releases from being rendered at once."""

    REMOTE = "the charts are in remote repositories; add --fetch-remote"
    NO_HELM = "helm is not installed"


class Skip(msgspec.Struct, frozen=True, omit_defaults=True):
    path: str
    # It names the path too.
    message: str
    impact: Impact = Impact.NONE
    # Of what was not rendered. Those with one cause are counted, and not listed.
    kind: str = ""
    cause: str = ""
    name: str = ""


def folded(skips: Iterable[Skip]) -> list[str]:
    """Their messages, with one line for many that are alike."""
    groups: dict[str, list[Skip]] = {}
    for each in dict.fromkeys(skips):
        groups.setdefault(each.cause or each.message, []).append(each)
    messages = []
    for cause, alike in groups.items():
        if not alike[0].cause or (len(alike) <= _MAX_ALIKE and cause != Cause.REMOTE):
            messages += [each.message for each in alike]
            continue
        kinds = [each.kind for each in alike]
        counts = ", ".join(f"{kinds.count(kind)} {kind}" for kind in dict.fromkeys(kinds))
        paths = name_some(dict.fromkeys(each.path for each in alike), _MAX_ALIKE)
        if cause in tuple(Cause):
            messages.append(f"not rendered: {count(len(alike), 'release')} ({counts}), since {cause}")
        elif alike[0].impact is Impact.NONE:
            messages.append(f"skipped {count(len(alike), 'file')} {cause}: {paths}")
        else:
            messages.append(f"not rendered: {counts}, in {paths}. The first: {alike[0].message}")
    return messages
