"""The cluster that a release deploys to. A hub's repository has several, and only one is being judged."""

from collections.abc import Iterable

from agent.core.errors import quote
from agent.core.kinds.daemon_set import DAEMON_SET_KIND
from agent.inputs.kustomize import without_login
from agent.inputs.rules import Impact, Skip
from agent.inputs.unpacking import Manifest
from agent.inputs.unrendered import APPLICATION, JUDGED, text_at

# The cluster that the first controller runs in.
OWN = "in-cluster"
_OWN_SERVER = "https://kubernetes.default.svc"


def destination_of(release: Manifest, home: str) -> str:
    """`home` is the cluster that the release itself is in, if another release has put it there."""
    if release.type == APPLICATION:
        server = without_login(text_at(release, "destination", "server")).rstrip("/")
        is_own = server.removesuffix(":443").removesuffix(".cluster.local") == _OWN_SERVER
        named = text_at(release, "destination", "name") or ("" if is_own else server)
    else:
        named = "".join(text_at(release, "kubeConfig", key, "name") for key in ("secretRef", "configMapRef"))
    return named if named not in ("", OWN) else home or OWN


def judged_cluster(deployed: Iterable[tuple[Manifest, str]]) -> str:
    """The only one that gets DaemonSets, or else the controller's own."""
    clusters = {cluster for each, cluster in deployed if cluster and each.type == DAEMON_SET_KIND.type}
    return clusters.pop() if len(clusters) == 1 else OWN


def skips_for(elsewhere: Iterable[tuple[Manifest, str]]) -> list[Skip]:
    skips = []
    for each, cluster in elsewhere:
        cause = f"it goes to another cluster, {quote(cluster)}; check the files of one cluster at a time"
        if each.kind in JUDGED:
            file = each.document.file
            skips.append(
                Skip(file, f"{file}: {each} is not judged: {cause}", Impact.UNJUDGED, each.kind, cause)
            )
    return skips
