"""etcd is put back to an older revision, under an agent and an aggregator."""

import json
import shutil

import pytest

from tests.lab import hurried, objects
from tests.lab.ordeal import Ordeal
from tests.lab.waiting import wait_for


@pytest.mark.parametrize("restarts_api_server", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_after_a_restore_both_read_again_or_say_that_they_are_stale(
    own_plane, serve, tmp_path, restarts_api_server
):
    plane, cluster, data = own_plane, own_plane.cluster, own_plane.folder / "etcd"
    cluster.install_crd()
    with Ordeal(plane, tmp_path) as ordeal:
        agent = ordeal.join(kubeconfig=plane.kubeconfig, timers={"kube.informer.WATCH_SECONDS": (2, 3)})
        timers = hurried.QUICK_RETRIES | {"fleet.ips.directory.TIMELINE_SECONDS": 0.5}
        aggregator = serve("aggregate", f"--kubeconfig={plane.kubeconfig}", command=hurried.command(timers))

        def listed():
            answer = aggregator.get("/v1/nodes/ips")
            return json.loads(answer.text) if answer.status == 200 else answer.status

        plane.stop("etcd")
        backup = shutil.copytree(data, tmp_path / "backup")
        plane.start_etcd()
        wait_for(lambda: cluster.raw("GET", "/readyz/etcd")[0] == 200, "etcd")
        # Far enough ahead that the restored cluster does not catch up during the test.
        for number in range(500):
            cluster.patch_node(ordeal.name, annotations={"example.com/count": str(number)})
        cluster.add_node(objects.node("lost", ips=["192.0.2.1"]))
        ordeal.prove_recovery()
        wait_for(lambda: "192.0.2.1" in str(listed()), "the node that will be lost")

        if restarts_api_server:
            plane.stop("kube-apiserver")
        plane.stop("etcd")
        shutil.rmtree(data)
        shutil.move(backup, data)
        plane.start_etcd()
        if not restarts_api_server:
            ordeal.wait_for_cause("ApiError", "older revision")
            wait_for(lambda: listed() == 503, "the aggregator to refuse")
            plane.stop("kube-apiserver")
        plane.start_api_server()

        cluster.add_node(objects.node("new", ips=["192.0.2.2"]))
        wait_for(lambda: "192.0.2.2" in (found := str(listed())) and "192.0.2.1" not in found, "the new list")
        ordeal.prove_recovery()
        assert "Traceback" not in agent.log.read_text()
