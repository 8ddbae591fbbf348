"""The two ends of a change whose base is a snapshot, perhaps with the main branch applied to it."""

import asyncio
import contextlib
from typing import Any

from agent.core.kinds.daemon_set import DAEMON_SET_KIND
from agent.core.model.essentials import GENERATION_ANNOTATION
from agent.core.model.wire import Json
from agent.core.objects.kind import Kind
from agent.fleet.diff.kept_fields import LAST_APPLIED, with_kept_fields
from agent.fleet.diff.reading import BeforeAndAfter, change_in_cluster
from agent.fleet.saved.api import SAVED_KINDS, SavedApi
from agent.fleet.saved.hiding import restore
from agent.fleet.snapshot.from_cluster import ClusterSource, Query
from agent.fleet.snapshot.images import ImageOptions
from agent.inputs.manifests import Inventory, Manifest
from agent.inputs.saved import SavedCluster, is_saved
from agent.inputs.settings import Settings

_KINDS = {kind.type: kind for kind in SAVED_KINDS}
_Objects = dict[tuple[Kind[Any], str, str], Json]


def change_in_saved(
    header: SavedCluster,
    base: Inventory,
    files: Inventory,
    settings: Settings,
    namespace: str,
    images: ImageOptions,
) -> BeforeAndAfter:
    saved = _by_name([each for each in base.manifests if is_saved(each)], namespace)
    merged = _by_name(_rolled_out(base, files), namespace)
    for key, written in (*merged.items(), *_by_name(files.manifests, namespace).items()):
        if key[0] is DAEMON_SET_KIND and key in saved:
            restore(saved[key], written)
    saved |= {key: _applied(written, saved.get(key)) for key, written in merged.items()}
    source = ClusterSource(
        SavedApi(header, ((key[0], data) for key, data in saved.items())), settings, images
    )
    return asyncio.run(change_in_cluster(source, files, namespace, query=Query(), base=base))


def _rolled_out(base: Inventory, files: Inventory) -> list[Manifest]:
    """The base's own objects, without those of which the cluster has the snapshot's form, or none."""
    resumed = base.deployed.suspended - files.deployed.suspended
    still_loose = {each.identity for each in files.manifests} - files.deployed.objects

    def is_sample(each: Manifest) -> bool:
        """Beside Flux or Argo CD, one that nothing deployed, and that the change deletes or deploys."""
        is_loose = bool(base.deployed.objects) and each.identity not in base.deployed.objects
        return each.type == DAEMON_SET_KIND.type and is_loose and each.identity not in still_loose

    return [
        each for each in base.manifests if not (is_saved(each) or each.identity in resumed or is_sample(each))
    ]


def _by_name(manifests: list[Manifest], namespace: str) -> _Objects:
    found: _Objects = {}
    for each in manifests:
        if (kind := _KINDS.get(each.type)) and each.name:
            space = (each.namespace or namespace) * kind.namespaced
            found[kind, space, each.name] = each.data | {
                "metadata": each.data["metadata"] | {"namespace": space}
            }
    return found


def _applied(written: Json, live: Json | None) -> Json:
    """As if it had rolled out: the pods that were saved count as its own."""
    if live is None:
        return written
    data, was = with_kept_fields(written, live, None), live["metadata"]
    annotations = dict(data["metadata"].get("annotations") or {})
    for key in (GENERATION_ANNOTATION, LAST_APPLIED):
        with contextlib.suppress(KeyError):
            annotations[key] = was["annotations"][key]
    kept = {key: was[key] for key in ("uid", "generation", "managedFields") if key in was}
    status = {"status": live["status"]} if "status" in live else {}
    return status | data | {"metadata": data["metadata"] | kept | {"annotations": annotations}}
