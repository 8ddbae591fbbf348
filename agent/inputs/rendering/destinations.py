"""Where each object goes: to the cluster that is judged, to another one, or nowhere any more."""

from collections.abc import Iterable, Sequence

from agent.core.errors import printable, quote
from agent.core.kinds.daemon_set import DAEMON_SET_KIND
from agent.core.results.reasons import name_some
from agent.inputs.kustomize import without_login
from agent.inputs.rendering.entry import OWN, Entry
from agent.inputs.rules import Impact, Rules, Skip
from agent.inputs.unpacking import Manifest
from agent.inputs.unrendered import APPLICATION, FOLLOWED, JUDGED, text_at

_OWN_SERVER = "https://kubernetes.default.svc"


def destination_of(release: Manifest, home: str) -> str:
    """`home` is the cluster that the release itself is in, if another release has put it there."""
    if release.type == APPLICATION:
        named = text_at(release, "destination", "name") or text_at(release, "destination", "server")
    else:
        named = "".join(text_at(release, "kubeConfig", key, "name") for key in ("secretRef", "configMapRef"))
    return cluster if (cluster := _spelled(named)) != OWN else home or OWN


def _spelled(name: str) -> str:
    name = without_login(name).rstrip("/").removesuffix(":443")
    return OWN if name.removesuffix(".cluster.local") in ("", _OWN_SERVER) else name


def judged_cluster(entries: Iterable[Entry], rules: Rules) -> str:
    """The only one that gets DaemonSets, or else the controller's own. Both ends of a change must agree."""
    if rules.earlier and rules.earlier.cluster:
        return rules.earlier.cluster
    if rules.earlier and rules.earlier.objects:
        # A spoke's first DaemonSet does not make it the cluster that was judged so far.
        return OWN
    clusters = {each.cluster for each in entries if each.manifest.type == DAEMON_SET_KIND.type} - {""}
    return OWN if len(clusters) > 1 else "".join(clusters)


def names_of(judged: str, rules: Rules) -> set[str]:
    return {"", *map(_spelled, rules.destinations or [judged])}


def skips_for(entries: Sequence[Entry], judged: str, rules: Rules) -> list[Skip]:
    if rules.destinations:
        known = {OWN, "", *(each.cluster for each in entries)}
        unknown = [each for each in rules.destinations if _spelled(each) not in known]
        choices = name_some(sorted(known - {""}), 20)
        cause = f"no release goes to {name_some(map(quote, unknown))}; the destinations are {choices}"
        # One end of a change may not have a spelling, or any other cluster, yet.
        is_lost = len(unknown) == len(rules.destinations) and known != {OWN, ""}
        impact = Impact.UNJUDGED if is_lost else Impact.NONE
        return [Skip("--destination", printable(cause), impact)] if unknown else []
    skips, here = [], names_of(judged, rules)
    if OWN not in here:
        skips.append(
            Skip("", f"the DaemonSets go to the cluster {quote(judged)}, so that is taken for this one")
        )
    for entry in (each for each in entries if each.cluster not in here):
        each, file = entry.manifest, entry.manifest.document.file
        if each.kind in JUDGED and not rules.excludes(each.kind, each.name):
            cause = f"it goes to another cluster, {quote(entry.cluster)}; name this one with --destination"
            message = f"{file}: {each} is not judged: {cause}"
            skips.append(Skip(file, message, Impact.UNJUDGED, each.kind, cause, each.name))
    return skips


def without_orphans(entries: Sequence[Entry], rules: Rules) -> tuple[list[Entry], list[Skip]]:
    """An orphan was deployed before the change. Its file is still there, but nothing leads to it."""
    is_repository = rules.is_whole or any(each.manifest.type in FOLLOWED for each in entries)
    was = rules.earlier.objects if rules.earlier and is_repository else frozenset()
    # Whatever deployed it may have given it its namespace.
    was |= {(group, kind, "", name) for group, kind, _, name in was}
    kept, skips = [], []
    for entry in entries:
        each = entry.manifest
        if entry.cluster or each.identity not in was:
            kept.append(entry)
        else:
            message = f"skipped {each} in {each.document.file}: nothing deploys it any more"
            skips.append(Skip(each.document.file, message, cause="that nothing deploys any more"))
    return kept, skips
