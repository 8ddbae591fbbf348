from tests.lab.agents import nodemuster, unique_name
from tests.lab.objects import STARTUP_TAINT, TOLERATE_ALL, daemon_set, node, term

POOL = "nodemuster.io/pool"
# kubectl takes a bare y for true.
GPU = {"example.com/gpu": "y"}


def test_applying_its_pools_starts_and_stops_no_daemon(plane, cluster, start_agent):
    plain, gpu, gated = unique_name("plain"), unique_name("gpu"), unique_name("gated")
    for each in (node(plain), node(gpu, GPU), node(gated, taints=[STARTUP_TAINT])):
        cluster.add_node(each)
    running = {"cni": {plain, gpu, gated}, "logs": {plain, gpu}, "driver": {gpu}}
    cluster.create(daemon_set("cni", tolerations=TOLERATE_ALL))
    cluster.create(daemon_set("logs"))
    cluster.create(daemon_set("driver", nodeSelector=GPU))
    cluster.create(daemon_set("waiting", terms=[term((POOL, "In", "amd64"))]))
    agents = {name: start_agent(name) for name in (plain, gpu, gated)}
    for daemon, names in running.items():
        for name in names:
            cluster.run_pod(cluster.wait_for_pod(f"default/{daemon}", name))

    def pods():
        return {pod["metadata"]["uid"] for on in cluster.daemon_pods().values() for pod in on.values()}

    before = pods()
    result = nodemuster("init", f"--kubeconfig={plane.kubeconfig}")
    assert result.returncode == 0 and f"({gated})" in result.stderr, result.stderr
    cluster.kubectl("apply", "-f", "-", input=result.stdout)
    agents[plain].wait_for_state("Ready", "amd64-2")
    agents[gpu].wait_for_state("Ready", "amd64-y")
    assert agents[gated].wait_for_code("PoolTermsMismatch")["pool"] is None

    # Once the controller has acted on this later change, it has seen the joins too.
    cluster.create(daemon_set("last", terms=[term((POOL, "Exists"))]))
    marks = {cluster.wait_for_pod("default/last", name)["metadata"]["uid"] for name in (plain, gpu)}
    assert pods() - marks == before and len(before) == 6


def test_a_reader_gets_pools_only_once_it_may_see_the_existing_ones(plane, cluster):
    cluster.add_node(node("a"))
    reader = f"--kubeconfig={plane.kubeconfig_as('starter')}"
    cluster.grant("starter", ["list"], "nodes", "daemonsets")
    refused = nodemuster("init", reader)
    assert (refused.returncode, refused.stdout) == (3, "") and "pools" in refused.stderr
    cluster.grant("starter", ["list"], "pools")
    assert "name: amd64" in nodemuster("init", reader).stdout
