"""An agent that uses the kubelet's kubeconfig serves the Node that its certificate names."""

import shutil

import pytest

from tests.lab.agents import http_get, unique_name
from tests.lab.objects import node, pool
from tests.lab.waiting import wait_for


@pytest.mark.parametrize("joins_later", [False, True])
def test_a_node_that_is_named_by_its_fqdn_is_found(plane, cluster, serve, tmp_path, joins_later):
    name, kubeconfig = f"{unique_name()}.example.com", tmp_path / "kubelet.conf"
    cluster.create(node(name))
    cluster.create(pool("edge"))
    issued = plane.kubeconfig_as(f"system:node:{name}", "system:masters")
    if not joins_later:
        shutil.copy(issued, kubeconfig)
    agent = serve("run", f"--kubeconfig={kubeconfig}")
    if joins_later:
        agent.wait_for_code("CredentialsUnavailable")
        shutil.copy(issued, kubeconfig)
    wait_for(
        lambda: cluster.labels(name).get("nodemuster.io/pool") == "edge",
        "the join",
        detail=agent.log.read_text,
    )
    starts = agent.events("listening")
    assert (len(starts), starts[-1]["node"]) == (1 + joins_later, name)
    assert http_get(f"{starts[-1]['url']}/livez").status == 200
    assert agent.stop() == 0
