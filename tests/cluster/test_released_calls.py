import importlib

from agent.kube.api import Api
from agent.kube.kubeconfig import Source
from tests.lab import objects
from tests.test_compatibility import EDGE, SANDBOX, SANDBOXED


async def test_the_released_way_to_read_a_cluster_gives_a_whole_catalog(plane, cluster):
    reading, resources, node_pools = (
        importlib.import_module(f"agent.{each}")
        for each in ("fleet.reading", "kube.resources", "kube.node_pools")
    )
    for each in (SANDBOX, SANDBOXED, EDGE, objects.node("n")):
        cluster.create(each)
    async with Api(Source((str(plane.kubeconfig),))) as api:
        state = await reading.read_cluster(api)
        (daemon,) = await resources.resolve_runtime_classes(api, state.daemons)
        assert await node_pools.list_node_pools(api, "example.invalid") == []
    catalog = state.catalog(())
    assert daemon.requests == catalog.daemons[0].requests == {"cpu": 350}
    assert (len(state.nodes), catalog.pools[0].name, state.pool_gaps) == (1, "edge", [])
