"""The shipped RBAC and admission policy, enforced by a real API server on real ServiceAccount tokens."""

import pytest
import yaml

from tests.lab import objects
from tests.lab.agents import messages, unique_name
from tests.lab.cluster import EVENTS, MERGE, NODES, POOLS, STRATEGIC, Cluster, RefusedError
from tests.lab.control_plane import ControlPlane
from tests.lab.objects import STARTUP_TAINT, taint
from tests.lab.overlays import MANIFESTS, NAMESPACE, documented, overlay
from tests.lab.waiting import wait_for

OWN, OTHER = "own", "other"
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
UNREACHABLE = taint("node.kubernetes.io/unreachable:NoExecute") | {"timeAdded": "2026-01-01T00:00:00Z"}
FOREIGN = [taint("example.com/site=a:NoSchedule"), UNREACHABLE]
TAINTS = [*FOREIGN, STARTUP_TAINT]


@pytest.fixture(scope="module")
def plane(control_plane_installed, tmp_path_factory):
    controllers = "daemonset,validatingadmissionpolicy-status-controller"
    with ControlPlane(tmp_path_factory.mktemp("plane"), controllers=controllers) as started:
        started.cluster.kubectl("apply", "-k", MANIFESTS)
        started.cluster.install_crd()
        yield started


@pytest.fixture(scope="module")
def agent(plane):
    """A client with the token that the agent's pod on the Node `own` would have."""
    for name in (OWN, OTHER):
        node = objects.node(name, {CONTROL_PLANE: ""}, taints=TAINTS, annotations={"example.com/note": "a"})
        plane.cluster.add_node(node | {"spec": {"taints": TAINTS, "unschedulable": True}})
    client = client_for(plane, token_on(plane, OWN))
    wait_for(lambda: "only that Node" in refusal(client, f"{NODES}/{OTHER}", {}), "the policy to apply")
    return client


def token_on(plane, node, namespace=NAMESPACE, account="nodemuster-agent"):
    """Bound to a pod on that node, as a kubelet asks for it. With no node, unbound."""
    spec = {}
    if node:
        metadata = {"name": unique_name("agent"), "namespace": namespace}
        pod = {"nodeName": node, "serviceAccountName": account, "containers": [objects.container()]}
        plane.cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod})
        spec["boundObjectRef"] = {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"]}
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
    return plane.cluster.request("POST", path, {"spec": spec})["status"]["token"]


def client_for(plane, token):
    return Cluster(plane.server, plane.ca_file, token, None)


def refusal(client, path, body, content_type=MERGE, method="PATCH"):
    """Empty if the write is allowed. As a dry run, it passes admission and changes nothing."""
    try:
        client.request(method, f"{path}?dryRun=All", body, content_type)
    except RefusedError as error:
        return str(error)
    return ""


def metadata(**fields):
    return {"metadata": fields}


def taints(*listed):
    return {"spec": {"taints": list(listed)}}


def conditions(*listed):
    return {"status": {"conditions": list(listed)}}


OWNER = {"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "1"}
FORBIDDEN_METADATA = {
    "add a role": (metadata(labels={"node-role.kubernetes.io/gpu": ""}), "label node-role.kubernetes.io/gpu"),
    "add a k8s.io label": (metadata(labels={"k8s.io/a": "b"}), "label k8s.io/a"),
    "change a reserved label": (metadata(labels={"kubernetes.io/arch": "arm"}), "label kubernetes.io/arch"),
    "remove a reserved label": (metadata(labels={CONTROL_PLANE: None}), f"label {CONTROL_PLANE}"),
    "remove every label": (metadata(labels=None), "Kubernetes reserves"),
    "add an annotation": (metadata(annotations={"a": "b"}), "annotation a "),
    "change an annotation": (metadata(annotations={"example.com/note": "b"}), "annotation example.com/note"),
    "remove every annotation": (metadata(annotations=None), "annotation example.com/note"),
    "request a pool": (metadata(annotations={"nodemuster.io/requested-pool": "a"}), "requested-pool"),
    "repeat a request": (metadata(annotations={"nodemuster.io/request-id": "1"}), "request-id"),
    "add a finalizer": (metadata(finalizers=["example.com/a"]), "metadata.finalizers"),
    "add an owner": (metadata(ownerReferences=[OWNER]), "metadata.ownerReferences"),
}
FORBIDDEN_SPEC = {
    "add a taint": (taints(*TAINTS, taint("a:NoSchedule")), "taint a is not on the allow-list"),
    "add a lookalike": (taints(*TAINTS, taint("nodemuster.io.example/a:NoSchedule")), "allow-list"),
    "change a taint": (taints(taint("example.com/site=b:NoSchedule"), *TAINTS[1:]), "example.com/site"),
    "remove a taint": (taints(*TAINTS[1:]), "example.com/site"),
    "remove every taint": ({"spec": {"taints": None}}, "allow-list"),
    "evict": (taints(*TAINTS, taint("nodemuster.io/a:NoExecute")), "NoExecute"),
    "add the startup taint": (taints(*FOREIGN, STARTUP_TAINT | {"value": "a"}), "only ever removes"),
    "uncordon": ({"spec": {"unschedulable": False}}, "spec.unschedulable"),
    "set the provider's ID": ({"spec": {"providerID": "a://b"}}, "spec.providerID"),
    "set the pod network": ({"spec": {"podCIDR": "10.0.0.0/24"}}, "spec.podCIDR"),
}
FORBIDDEN_STATUS = {
    "change Ready": (conditions({"type": "Ready", "status": "False"}), "condition Ready"),
    "remove Ready": (conditions({"type": "Ready", "$patch": "delete"}), "condition Ready"),
    "add a condition": (
        conditions({"type": "nodemuster.io/A", "status": "True"}),
        "condition nodemuster.io/A",
    ),
    "change allocatable": ({"status": {"allocatable": {"cpu": "64"}}}, "status.allocatable"),
    "add an address": (
        {"status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.9"}]}},
        "addresses",
    ),
}
ALLOWED = {
    "its labels": ("", metadata(labels={"nodemuster.io/pool": "a", "apps.openyurt.io/nodepool": "a"})),
    "a domain that only ends alike": ("", metadata(labels={"notkubernetes.io/a": "b", "tier": "edge"})),
    "its annotations": ("", metadata(annotations={"nodemuster.io/owned": "", "nodemuster.io/addresses": ""})),
    "a pool's taint": ("", taints(*TAINTS, taint("nodemuster.io/dedicated=a:NoSchedule"))),
    "removing the startup taint": ("", taints(*FOREIGN)),
    "its condition": ("/status", conditions({"type": "nodemuster.io/PoolReady", "status": "True"})),
}


def cases(table):
    return pytest.mark.parametrize(("patch", "cause"), table.values(), ids=table)


@pytest.mark.parametrize(("part", "patch"), ALLOWED.values(), ids=ALLOWED)
def test_what_an_agent_does_is_allowed_on_its_own_node_alone(agent, part, patch):
    assert refusal(agent, f"{NODES}/{OWN}{part}", patch, STRATEGIC) == ""
    assert "only that Node" in refusal(agent, f"{NODES}/{OTHER}{part}", patch, STRATEGIC)


@cases(FORBIDDEN_METADATA | FORBIDDEN_SPEC)
def test_other_writes_to_the_node_are_refused(agent, patch, cause):
    said = refusal(agent, f"{NODES}/{OWN}", patch)
    assert said.startswith("403") and cause in said


@cases(FORBIDDEN_METADATA | FORBIDDEN_STATUS)
def test_other_writes_to_its_status_are_refused(agent, patch, cause):
    said = refusal(agent, f"{NODES}/{OWN}/status", patch, STRATEGIC)
    assert said.startswith("403") and cause in said


def test_a_token_without_a_node_is_refused(plane, agent):
    unbound = client_for(plane, token_on(plane, None))
    for part in ("", "/status"):
        assert "names no node" in refusal(unbound, f"{NODES}/{OWN}{part}", metadata(labels={"a": "b"}))


def test_events_are_only_about_its_own_node(agent):
    def record(kind, name):
        involved = {"kind": kind, "name": name, **({"namespace": "default"} if kind == "Pod" else {})}
        return refusal(
            agent, EVENTS, metadata(name="a") | {"involvedObject": involved}, "application/json", "POST"
        )

    wait_for(lambda: "only about its own Node" in record("Node", OTHER), "the policy to apply")
    assert "only about its own Node" in record("Pod", OWN)
    assert record("Node", OWN) == ""


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", NODES),
        ("PUT", f"{NODES}/{OWN}"),
        ("DELETE", f"{NODES}/{OWN}"),
        ("POST", POOLS),
        ("DELETE", f"/apis/apps/v1/namespaces/{NAMESPACE}/daemonsets/nodemuster"),
        ("POST", "/api/v1/namespaces/default/pods"),
        ("POST", "/api/v1/namespaces/kube-system/events"),
        ("GET", "/api/v1/secrets"),
        ("GET", "/api/v1/configmaps"),
    ],
)
def test_rbac_grants_nothing_else(agent, method, path):
    assert agent.raw(method, f"{path}?dryRun=All", {})[0] == 403


def test_others_are_not_held_by_the_policy(plane, agent):
    assert refusal(plane.cluster, f"{NODES}/{OTHER}", taints()) == ""


def test_the_policies_pass_the_api_servers_type_check(plane):
    def checked():
        listed = plane.cluster.list("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies")
        results = [each["status"].get("typeChecking") for each in listed]
        return None not in results and results

    assert wait_for(checked, "the type check") == [{}, {}, {}]


def test_an_overlay_that_renames_the_agent_does_not_free_it(plane, agent, tmp_path):
    renamed = overlay(tmp_path, namespace="elsewhere", namePrefix="our-", nameSuffix="-v2")
    rendered = plane.cluster.kubectl("kustomize", renamed).stdout
    for each in yaml.safe_load_all(rendered):
        if each["kind"] in ("Namespace", "ServiceAccount", "ClusterRole", "ClusterRoleBinding"):
            plane.cluster.create(each)
    client = client_for(plane, token_on(plane, OWN, "elsewhere", "our-nodemuster-agent-v2"))
    wait_for(lambda: "only that Node" in refusal(client, f"{NODES}/{OTHER}", {}), "the refusal")


def test_a_denial_reaches_the_status_with_a_fix_that_works(plane, agent, serve, tmp_path, request):
    cluster, name = plane.cluster, unique_name()
    dedicated = taint("dedicated=edge:NoSchedule")
    cluster.add_node(objects.node(name, taints=[STARTUP_TAINT]))
    cluster.create(objects.pool("edge", labels={"tier": "edge"}, taints=[dedicated]))
    kubeconfig = plane.kubeconfig_for(name, {"token": token_on(plane, name)})
    running = serve("run", f"--kubeconfig={kubeconfig}", f"--node-name={name}")
    said = messages(running.wait_for_code("WriteRefused"))
    assert "the taint dedicated is not on the allow-list; add it to allowedTaints" in said
    wait_for(lambda: "allowedTaints" in cluster.condition(name).get("message", ""), "the condition")
    assert "tier" not in cluster.labels(name)

    request.addfinalizer(lambda: restore(cluster, agent))
    cluster.kubectl("apply", "-k", overlay(tmp_path / "fleet", patches=documented("patches")))
    running.wait_for_state("Ready", "edge")
    wait_for(lambda: cluster.taints(name) == [dedicated], "the pool's taint alone")
    assert "allow-list" in refusal(agent, f"{NODES}/{OWN}", taints(*TAINTS, taint("dedicated-2:NoSchedule")))


def restore(cluster, agent):
    cluster.kubectl("apply", "-k", MANIFESTS)
    wait_for(lambda: refusal(agent, f"{NODES}/{OWN}", taints(*TAINTS[1:])), "the shipped allow-list")


def test_the_daemon_set_targets_a_node_whatever_its_taints(plane, agent):
    plane.cluster.wait_for_pod(f"{NAMESPACE}/nodemuster", OWN)


def test_a_bare_node_and_a_crowded_one_can_both_be_labelled(plane, agent):
    bare = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "bare"}}
    many = {f"feature.node.kubernetes.io/cpu-{n}": "true" for n in range(1000)}
    crowded = objects.node(
        "crowded", many, annotations=many, taints=[taint(f"a{n}:NoSchedule") for n in range(100)]
    )
    for node in (bare, crowded):
        name = plane.cluster.add_node(node)["metadata"]["name"]
        client = client_for(plane, token_on(plane, name))
        patch = metadata(labels={f"example.com/{n}": "a" for n in range(128)})
        assert refusal(client, f"{NODES}/{name}", patch) == ""


@pytest.fixture(scope="module")
def report_writers(plane, agent):
    """Both credentials that an agent on the Node `own` may have."""
    plane.cluster.kubectl("apply", "-f", MANIFESTS / "components/kubelet-read/rbac.yaml")
    token = plane.cluster.request(
        "POST", f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/nodemuster-agent/token", {}
    )
    kubelet = plane.kubeconfig_as(f"system:node:{OWN}", "system:nodes")
    pod = plane.kubeconfig_for("pod", {"token": token_on(plane, OWN)})
    return {
        "kubelet": kubelet,
        "pod": pod,
        "unbound": plane.kubeconfig_for("unbound", {"token": token["status"]["token"]}),
    }


@pytest.mark.parametrize("who", ["kubelet", "pod"])
def test_an_agent_may_write_only_its_own_report(plane, report_writers, who):
    def refused(name, owner=None, writer=who, **metadata):
        owners = [{"apiVersion": "v1", "kind": "Node", "name": owner or name, "uid": "1"}]
        head = {"apiVersion": "nodemuster.io/v1", "kind": "NodeReport"}
        body = yaml.dump(head | {"metadata": {"name": name, "ownerReferences": owners, **metadata}})
        flags = (
            f"--kubeconfig={report_writers[writer]}",
            "--server-side",
            "--dry-run=server",
            "--validate=false",
        )
        return plane.cluster.kubectl("apply", "-f-", *flags, input=body, check=False).stderr

    wait_for(lambda: "only its own NodeReport" in refused(OTHER), "the policy", detail=lambda: refused(OTHER))
    assert refused(OWN) == ""
    assert "owned by its Node" in refused(OWN, owner=OTHER) and "finalizers" in refused(
        OWN, finalizers=["a.b/c"]
    )
    assert "only its own NodeReport" in refused(OWN, writer="unbound")
    deleting = plane.cluster.kubectl(
        "delete", "nodereport", OTHER, f"--kubeconfig={report_writers[who]}", check=False
    )
    assert "forbidden" in deleting.stderr
