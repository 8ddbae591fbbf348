"""The chart, installed by Helm 3 and 4 into a real API server that is as strict as GKE's and Talos's."""

import shlex
import shutil

import pytest

from tests.lab import PROJECT, hurried, objects
from tests.lab import agent_writes as writes
from tests.lab.agents import nodemuster, unique_name
from tests.lab.aggregating import start_aggregator
from tests.lab.cluster import CRDS, LEASE, NODES, POOLS, PROFILES, STRATEGIC
from tests.lab.control_plane import ControlPlane
from tests.lab.distributions import add_privileged_namespace, strict_admission, wait_for_event
from tests.lab.helm import CHART, MAJORS, Helm, with_each_helm
from tests.lab.overlays import MANIFESTS, NAMESPACE, documented_commands
from tests.lab.waiting import wait_for

POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
EDGE = {"priority": 5, "labels": {"tier": "edge", "old": "a"}, "requiredDaemonSets": [{"name": "logs"}]}
VALUES = {"pools": {"edge": EDGE, "any": {}}, "profiles": {"cilium": {}}, "allowedTaints": ["dedicated"]}


@pytest.fixture(scope="module")
def plane(control_plane_installed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plane")
    with ControlPlane(folder, api_flags=[strict_admission(folder)]) as started:
        add_privileged_namespace(started.cluster, "elsewhere")
        yield started


@pytest.fixture
def helm(request, plane, tmp_path):
    """For a cluster that has never seen nodemuster."""
    helm = Helm(getattr(request, "param", MAJORS[-1]), tmp_path, plane.kubeconfig)
    yield helm
    helm.uninstall("--ignore-not-found")
    plane.cluster.clear()
    plane.cluster.raw("DELETE", CRDS)
    wait_for(lambda: plane.cluster.raw("GET", "/apis/nodemuster.io")[0] == 404, "the CRDs to go")


def pools(plane):
    return {each["metadata"]["name"]: each for each in plane.cluster.list(POOLS)}


def uids(plane):
    return {name: each["metadata"]["uid"] for name, each in pools(plane).items()}


def with_edge(**spec):
    return VALUES | {"pools": VALUES["pools"] | {"edge": spec}}


@with_each_helm
def test_pools_are_made_at_once_follow_each_upgrade_and_outlive_the_release(helm, plane, tmp_path):
    helm.install(VALUES)
    assert pools(plane)["edge"]["spec"]["labels"] == EDGE["labels"]
    assert [each["metadata"]["name"] for each in plane.cluster.list(PROFILES)] == ["cilium"]
    first = uids(plane)

    helm.install(with_edge(labels={"tier": "far"}))
    assert pools(plane)["edge"]["spec"] == {"labels": {"tier": "far"}}
    second = uids(plane)
    # Helm 3 cannot change a Pool while it adopts it, so there the chart replaces that one.
    assert [name for name in first if first[name] != second[name]] == (["edge"] if helm.major == 3 else [])

    later = shutil.copytree(CHART, tmp_path / "later")
    crds = later / "files/crd.yaml"
    crds.write_text(crds.read_text().replace("singular: pool}", "singular: pool, shortNames: [later]}"))
    helm.install(with_edge(priority=1), chart=helm.package(later, tmp_path))
    assert plane.cluster.get(f"{CRDS}/pools.nodemuster.io")["spec"]["names"]["shortNames"] == ["later"]
    assert (pools(plane)["edge"]["spec"], uids(plane)) == ({"priority": 1}, second)

    helm.uninstall()
    assert (uids(plane), len(plane.cluster.list(PROFILES))) == (second, 1)
    assert plane.cluster.list(POLICIES) == []

    helm.install(with_edge(priority=2))
    assert pools(plane)["edge"]["spec"] == {"priority": 2}


def test_in_another_namespace_the_policy_binds_the_agent_and_the_commands_find_it(helm, plane, tmp_path):
    helm.install(VALUES | {"aggregator": {"enabled": True}, "kubeletRead": {"enabled": True}})
    agent, own = writes.agent_on_own_node(plane, helm.namespace), f"{NODES}/{writes.OWN}"
    for patch, cause in (writes.FORBIDDEN_METADATA | writes.FORBIDDEN_SPEC).values():
        assert cause in writes.refusal(agent, own, patch)
    for patch, cause in (writes.FORBIDDEN_METADATA | writes.FORBIDDEN_STATUS).values():
        assert cause in writes.refusal(agent, f"{own}/status", patch, STRATEGIC)
    for part, patch in writes.ALLOWED.values():
        assert writes.refusal(agent, own + part, patch, STRATEGIC) == ""
    assert (
        writes.refusal(agent, own, writes.taints(*writes.TAINTS, objects.taint("dedicated:NoSchedule"))) == ""
    )

    plane.cluster.add_node(objects.node("member", {"nodemuster.io/pool": "any"}))
    tainted = objects.pool("any", taints=[objects.taint("gpu:NoSchedule")])
    said = nodemuster(
        "diff", "-f", objects.save(tmp_path / "gpu.yaml", tainted), f"--kubeconfig={plane.kubeconfig}"
    )
    assert "does not let an agent change the taint gpu" in said.stdout + said.stderr


@with_each_helm
def test_the_manifests_get_pods_by_their_quota_and_the_chart_can_take_over(helm, plane):
    cluster, agents = plane.cluster, f"{NAMESPACE}/nodemuster"
    cluster.kubectl("apply", "-k", MANIFESTS)
    cluster.install_crd()
    cluster.add_node(objects.node("a"))
    cluster.wait_for_pod(agents, "a")
    cluster.create(objects.pool("edge", priority=1))
    before = uids(plane)

    cluster.kubectl("-n", NAMESPACE, "delete", "daemonset", "nodemuster")
    helm.namespace = NAMESPACE
    helm.install(VALUES, "--take-ownership", *(["--force-conflicts"] if helm.major == 4 else []))
    cluster.wait_for_pod(agents, "a")
    assert (uids(plane)["edge"], pools(plane)["edge"]["spec"]["priority"]) == (before["edge"], 5)
    assert "'dedicated'" in cluster.get(f"{POLICIES}/nodemuster-agent")["spec"]["variables"][0]["expression"]


def test_without_the_quota_the_agent_gets_no_pod(helm, plane):
    plane.cluster.add_node(objects.node("a"))
    helm.install({"criticalQuota": {"enabled": False}})
    wait_for_event(wait_for, plane.cluster, "FailedCreate", "insufficient quota to match these scopes")
    assert plane.cluster.daemon_pods() == {}
    helm.install({}, "--reset-values")
    plane.cluster.wait_for_pod("elsewhere/nodemuster", "a")


def start_member(plane, serve, pool="edge"):
    name = unique_name()
    plane.cluster.add_node(objects.node(name, {"kind": "board"}))
    agent = serve("run", f"--kubeconfig={plane.kubeconfig}", f"--node-name={name}")
    agent.wait_for_state("Ready", pool)
    return name, agent


def test_helm_4_waits_for_the_pools_and_a_degraded_member_fails_nothing(helm, plane, serve):
    def conditions():
        found = pools(plane)["edge"].get("status", {}).get("conditions", ())
        return {each["type"]: (each["status"], each["reason"]) for each in found}

    cluster, edge = plane.cluster, {"nodeSelectorTerms": [objects.term(("kind", "Exists"))]}
    # No kubelet runs here, so the agent is a process, and the chart's DaemonSet is kept off its Node.
    values = {
        "nodeSelector": {"no": "node"},
        "pools": {"edge": edge},
        "aggregator": {"reports": {"enabled": False}},
    }
    helm.install(values, "--wait")
    name, _ = start_member(plane, serve)
    quick = hurried.command({"fleet.health.status_writer.SETTLE_SECONDS": 0.1})
    serve("aggregate", f"--kubeconfig={plane.kubeconfig}", "--write-status", command=quick)
    cluster.kubectl("wait", "--for=condition=MembersReady", "pool/edge", "--timeout=60s")
    cluster.patch_node(name, labels={"kind": None})
    degraded = {"Ready": ("True", "Degraded"), "MembersReady": ("False", "Degraded")}
    wait_for(lambda: conditions() == degraded, "the Pool's status", detail=conditions)

    helm.install(values | {"pools": {"edge": edge | {"priority": 1}}}, "--wait", "--timeout=90s")
    assert (pools(plane)["edge"]["status"]["observedGeneration"], conditions()) == (2, degraded)
    assert "Degraded" in cluster.kubectl("get", "pool", "edge").stdout


def test_the_notes_commands_end_and_name_the_offline_nodes(helm, plane):
    cluster = plane.cluster
    for name, ready in (("away-1", "Unknown"), ("away-2", "Unknown"), ("here", "True")):
        cluster.add_node(objects.node(name, ready=ready))
    notes = helm.install({}).stdout.partition("NOTES:")[2]
    cluster.run_pod(cluster.wait_for_pod("elsewhere/nodemuster", "here"))
    nodes, pools_, why, _ = (shlex.split(each) for each in notes.splitlines() if each.startswith("  "))
    assert nodes == documented_commands("install.md", "kubectl get nodes")[0]
    rows = [each.split()[:2] for each in cluster.kubectl(*nodes[1:]).stdout.splitlines()[1:]]
    assert rows == [["away-1", "Unknown"], ["away-2", "Unknown"], ["here", "True"]]
    cluster.install_crd()
    cluster.kubectl(*pools_[1:])
    said = nodemuster(*why[1:], f"--kubeconfig={plane.kubeconfig}")
    assert said.returncode == 0 and "away-1, away-2" in said.stdout, said.stdout + said.stderr


def test_the_documented_uninstall_leaves_nothing_on_a_node(helm, plane, serve):
    cluster, taint = plane.cluster, objects.taint("nodemuster.io/a:NoSchedule")
    helm.install({"pools": {"edge": {"labels": {"tier": "edge"}, "taints": [taint]}}})
    name, agent = start_member(plane, serve)
    start_aggregator(serve, plane).kill()
    agent.kill()
    cluster.set_node_ready(name, "Unknown")
    cluster.wait_for_pod("elsewhere/nodemuster", name)
    assert taint in cluster.taints(name)

    uninstall, _, *prunes, delete, forget = documented_commands("install.md", "helm uninstall")
    assert uninstall == ["helm", "uninstall", "nodemuster", "-n", NAMESPACE]
    helm.uninstall()
    for _, *words in prunes:
        assert nodemuster(*words, f"--kubeconfig={plane.kubeconfig}").returncode == 0
    cluster.kubectl(*delete[1:], cwd=PROJECT)
    cluster.kubectl(*forget[1:])
    assert cluster.raw("GET", LEASE)[0] == 404
    assert cluster.labels(name) == objects.node(name, {"kind": "board"})["metadata"]["labels"]
    assert (cluster.annotations(name), cluster.condition(name), cluster.list(CRDS)) == ({}, {}, [])
    assert taint not in cluster.taints(name)
