"""The agent and every command read a cluster the same way, and so agree."""

import json
import subprocess

import pytest

from tests.lab.agents import NODEMUSTER, clean_environment, nodemuster, on_terminal, unique_name
from tests.lab.objects import daemon_set, karpenter_pool, member, node, node_pool_crd, pool, save, yurt_pool
from tests.lab.waiting import DEADLINE_SECONDS, wait_for


@pytest.fixture
def plane(own_plane):
    own_plane.cluster.install_crd()
    return own_plane


@pytest.fixture
def command(plane):
    return lambda *arguments: nodemuster(*arguments, f"--kubeconfig={plane.kubeconfig}")


@pytest.fixture
def aggregate(serve, plane):
    def start():
        server = serve("aggregate", f"--kubeconfig={plane.kubeconfig}")
        wait_for(lambda: server.get("/readyz").status == 200, "the aggregator")
        return server

    return start


def test_diff_is_unknown_when_a_list_that_it_needs_is_forbidden(plane, cluster, tmp_path):
    cluster.install_crd(node_pool_crd("apps.openyurt.io", "v1beta2"))
    cluster.create(yurt_pool("site"))
    cluster.add_node(node("a"))
    cluster.grant("ci", ["get", "list"], "nodes", "daemonsets", "pools")
    changed = save(tmp_path / "pool.yaml", pool("edge", openYurtNodePool="site"))
    result = nodemuster("diff", "-f", changed, f"--kubeconfig={plane.kubeconfig_as('ci')}")
    assert result.returncode == 3 and "ApiForbidden: cannot list NodePools" in result.stdout


def test_the_clusters_runtime_class_wins_over_the_one_in_an_agents_files(cluster, start_agent, tmp_path):
    def sandbox(cpu):
        body = {"metadata": {"name": "sandbox"}, "handler": "sandbox", "overhead": {"podFixed": {"cpu": cpu}}}
        return {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", **body}

    name = unique_name()
    cluster.add_node(node(name))
    cluster.create(sandbox("200m"))
    cluster.create(daemon_set("a", runtimeClassName="sandbox"))
    agent = start_agent(name, "-f", save(tmp_path / "class.yaml", sandbox("900m")))
    assert agent.wait_for(lambda status: status["daemonSets"])["overhead"]["cpuMillis"] == 200


def test_an_older_karpenter_is_found_by_ips_and_by_the_aggregator(cluster, command, aggregate):
    cluster.install_crd(node_pool_crd("karpenter.sh", "v1beta1"))
    cluster.create(karpenter_pool("spot") | {"apiVersion": "karpenter.sh/v1beta1"})
    assert command("ips", "--pool=spot").stdout.strip() == aggregate().get("/v1/pools/spot/ips").text == "[]"


def test_a_managed_pool_can_be_named_wherever_a_pool_is(cluster, command, aggregate):
    cluster.add_node(node("a", {"eks.amazonaws.com/nodegroup": "x86"}, ips=["192.0.2.1"]))
    cluster.add_node(node("b", ips=["192.0.2.2"]))
    server = aggregate()
    for name in ("x86", "x86.eks.amazonaws.com"):
        assert command("ips", f"--pool={name}").stdout == '["192.0.2.1"]\n'
        assert server.get(f"/v1/pools/{name}/ips").text == '["192.0.2.1"]'
        report = json.loads(command("check", "--cluster", f"--pool={name}", "-ojson").stdout)
        assert [each["name"] for each in report["nodes"]] == ["a"]
    refused = command("move", "b", "--to=x86.eks.amazonaws.com")
    assert refused.returncode == 2 and "can only move its node to a Pool" in refused.stderr


def test_move_names_an_outage_that_outlasts_its_wait(plane, cluster):
    cluster.create(pool("edge"))
    cluster.add_node(member("a", "old"))
    mark, flags = (
        plane.audit_mark(),
        ("--to=edge", "--wait", "--timeout=8s", f"--kubeconfig={plane.kubeconfig}"),
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*NODEMUSTER, "move", "a", *flags], env=clean_environment(), **pipes) as move:
        wait_for(lambda: any(each["verb"] == "watch" for each in plane.audit(mark)), "its watch")
        plane.stop("kube-apiserver")
        said = move.communicate(timeout=DEADLINE_SECONDS)[1]
    assert move.returncode == 3 and "Connection refused" in said and "not done" not in said


def test_a_wait_for_a_daemon_sets_pods_follows_it_when_it_is_made_again(plane, cluster):
    cluster.add_node(node("a"))
    cluster.create(daemon_set("shipper"))
    flags = ("--daemonset=default/shipper", "--wait=1", f"--kubeconfig={plane.kubeconfig}")
    with on_terminal([*NODEMUSTER, "ips", *flags]) as (waiting, shown):
        wait_for(lambda: "0 of 1 addresses" in shown(), "its progress", detail=shown)
        cluster.delete(daemon_set("shipper"))
        cluster.create(daemon_set("shipper"))
        cluster.run_pod(cluster.wait_for_pod("default/shipper", "a"), ips=["10.0.0.7"])
        assert waiting.communicate(timeout=DEADLINE_SECONDS)[0] == '["10.0.0.7"]\n'
