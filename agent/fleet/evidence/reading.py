"""Reads as few pods as the answer needs."""

from collections.abc import Collection, Sequence

from agent.core.evaluation.diagnosis import may_have_events
from agent.core.evaluation.observation import GENERATION_LABEL, is_short_of_pods, pods_not_read
from agent.core.evaluation.pool_admission import requirements_of
from agent.core.kinds.catalog import Catalog
from agent.core.kinds.pool import RequiredDaemon
from agent.core.model.daemons import Daemon
from agent.core.model.node_pods import NodePods
from agent.core.model.pool_names import PoolRef
from agent.core.results.reasons import Reason
from agent.fleet.evidence.census import Census
from agent.fleet.evidence.sightings import Sightings
from agent.fleet.indexes import PoolFinder
from agent.fleet.model import FleetNode
from agent.kube.api import Api
from agent.kube.concurrency import for_each
from agent.kube.errors import ApiError
from agent.kube.pods import from_cache, pods_of, pods_on, warnings_in
from agent.kube.resources import PODS, list_all

# Past these, one list of everything is cheaper than one list for each.
_MOST_NODES, _MOST_DAEMONS, _MOST_NAMESPACES = 100, 20, 10


async def observe(
    api: Api, nodes: list[FleetNode], catalog: Catalog, *, brief: bool, only: PoolRef | None = None
) -> tuple[list[FleetNode], Reason | None]:
    """The nodes with their pods, and why those could not be read.

    A `brief` answer names no healthy pod, and must be about all of the cluster's nodes.
    """
    sightings, crowded = Sightings(catalog), None
    try:
        if brief:
            census = await read_troubled(api, nodes, sightings)
            crowded = _short_of_a_place(census, sightings, only)
            await read_nodes(api, crowded, sightings)
        else:
            await read_in_full(api, nodes, sightings)
    except ApiError as error:
        return [node.with_pods(pods_not_read(error.reason)) for node in nodes], error.reason
    await read_events(api, sightings)
    return sightings.attach(nodes, crowded), None


async def read_in_full(api: Api, nodes: Sequence[FleetNode], sightings: Sightings) -> None:
    if len(nodes) <= _MOST_NODES:
        # These come first, so that a pod which is scheduled meanwhile is not missed.
        sightings.add(await list_all(api, pods_on("").where(labelSelector=GENERATION_LABEL)))
    await read_nodes(api, [node.name for node in nodes], sightings)


async def read_nodes(api: Api, names: Collection[str], sightings: Sightings) -> None:
    unread = [name for name in names if not sightings.is_whole(name)]
    if len(unread) > _MOST_NODES:
        await _read_all(api, sightings)
    elif sightings.whole_nodes is not None:
        for pods in await for_each(unread, lambda name: list_all(api, from_cache(pods_on(name)))):
            sightings.add(pods)
        sightings.whole_nodes.update(unread)


async def _read_all(api: Api, sightings: Sightings) -> None:
    sightings.add(await list_all(api, PODS))
    sightings.whole_nodes, sightings.settled = None, {}


async def read_troubled(api: Api, nodes: Sequence[FleetNode], sightings: Sightings) -> Census:
    """Reads the pods of each daemon whose counts leave room for trouble on an online node."""
    census = Census(nodes, sightings.catalog)
    unsettled = census.unsettled()
    if len(unsettled) > 1 and 0 < len(census.offline) <= _MOST_NODES:
        names, observer = [node.name for node in census.offline], sightings.observer()
        await read_nodes(api, names, sightings)
        unsettled = census.unsettled(
            {name: observer.own_pods(sightings.pods[name].values()) for name in names}
        )
    if len(unsettled) > _MOST_DAEMONS:
        await _read_all(api, sightings)
        return census
    for pods in await for_each(unsettled, lambda daemon: list_all(api, pods_of(daemon))):
        sightings.add(pods)
    read = {"", *(daemon.uid for daemon in unsettled)}
    for alike, targeted in census.groups:
        unread = (node for node in alike if not sightings.is_whole(node.name))
        sightings.take_for_ready(unread, (each for each in targeted if each.uid not in read))
    return census


def _short_of_a_place(census: Census, sightings: Sightings, only: PoolRef | None) -> set[str]:
    """The nodes where a daemon that is targeted or required has yet to find room."""
    catalog, observer, names = sightings.catalog, sightings.observer(), set()
    finder, picked = PoolFinder(catalog.pools, only), dict[RequiredDaemon, list[Daemon]]()
    for alike, targeted in census.groups:
        wanted = {each.uid for each in targeted}
        for required in requirements_of(finder.pools_for(alike[0]), alike[0].view, alike[0].membership):
            if required not in picked:
                picked[required] = list(filter(required.picks, catalog.daemons))
            wanted.update(each.uid for each in picked[required])
        for node in alike:
            unplaced = wanted - sightings.settled.get(node.name, {}).keys()
            pods = NodePods(observer.own_pods(sightings.pods.get(node.name, {}).values()) if unplaced else {})
            if not all(map(pods.holds_place, unplaced)):
                names.add(node.name)
    return names


async def read_events(api: Api, sightings: Sightings) -> None:
    """Only Events tell of a pod that was refused, or of a volume or a probe that fails."""
    daemons = {daemon.uid: daemon for daemon in sightings.catalog.daemons if daemon.uid}
    namespaces = {daemon.namespace for daemon in daemons.values() if is_short_of_pods(daemon)} | {
        pod.metadata.namespace
        for pods in sightings.pods.values()
        for pod in pods.values()
        if pod.controller_uid in daemons and may_have_events(pod)
    }
    try:
        scopes = namespaces if len(namespaces) <= _MOST_NAMESPACES else {""}
        for events in await for_each(scopes, lambda namespace: list_all(api, warnings_in(namespace))):
            sightings.events += events
    except ApiError as error:
        sightings.events_failure = error.reason
