"""The order of writes, and what happens when one fails."""

import base64
import json
import random
from urllib.parse import urlsplit

import pytest
import yaml

from tests.lab import PROJECT, objects
from tests.lab.agents import nodemuster
from tests.lab.control_plane import ControlPlane
from tests.lab.deploying import RBAC, Running, admission_server, crd, rbac, thing, webhook
from tests.lab.waiting import wait_for

POOL_CRD = next(yaml.safe_load_all((PROJECT / "configs/kubernetes/crd.yaml").read_text()))
READY = {"status": {"replicas": 1, "readyReplicas": 1}}
WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"


@pytest.fixture(scope="module")
def plane(control_plane_installed, tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane")) as started:
        yield started


@pytest.fixture
def apply(plane, cluster, tmp_path):
    def run(manifests, *arguments, status=0, kubeconfig=plane.kubeconfig):
        path = objects.save(tmp_path / "set.yaml", *manifests) if isinstance(manifests, list) else manifests
        result = nodemuster("apply", f"--kubeconfig={kubeconfig}", "-f", path, *arguments)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run


def writes(plane, mark):
    """As resource.group, in the order in which the server got them."""
    entries = sorted(plane.audit(mark), key=lambda each: each["requestReceivedTimestamp"])
    references = [each["objectRef"] for each in entries if each["verb"] not in ("get", "list", "watch")]
    return [f"{each['resource']}.{each.get('apiGroup', '')}".rstrip(".") for each in references]


def outcomes(result):
    return {
        f"{each['kind']} {each['name']}": each["outcome"] for each in json.loads(result.stdout)["objects"]
    }


def deployment(name, namespace="default"):
    return objects.daemon_set(name, namespace=namespace) | {"kind": "Deployment"}


def service(name, namespace="default"):
    return thing("v1", "Service", name, namespace, spec={"selector": {"app": name}, "ports": [{"port": 443}]})


def test_a_shuffled_set_is_written_in_order_and_kinds_that_share_a_name_keep_their_own_places(plane, apply):
    def same(api_version, kind, **fields):
        return thing(api_version, kind, "same", "ordered", **fields)

    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    role = {"apiGroup": RBAC, "kind": "Role", "name": "same"}
    reviewed = []
    with admission_server(plane, plane.folder, reviewed.append) as client:
        manifests = [
            thing("v1", "Namespace", "ordered"),
            POOL_CRD,
            crd("crd.projectcalico.org", "NetworkPolicy", "networkpolicies"),
            crd("apps.kruise.io", "DaemonSet", "daemonsets"),
            crd("storage.example.com", "Node", "nodes"),
            crd("guarded.example.com", "Lock", "locks"),
            same("v1", "ResourceQuota"),
            same("networking.k8s.io/v1", "NetworkPolicy", spec={"podSelector": {}}),
            same("v1", "ConfigMap"),
            same("v1", "PersistentVolumeClaim", spec=claim),
            same("v1", "ServiceAccount"),
            same(f"{RBAC}/v1", "Role"),
            same(f"{RBAC}/v1", "RoleBinding", roleRef=role),
            same("v1", "Secret"),
            same("crd.projectcalico.org/v1", "NetworkPolicy", spec={"selector": "all()"}),
            same("apps.kruise.io/v1", "DaemonSet", spec={"template": "not a pod"}),
            same("storage.example.com/v1", "Node", spec={"taints": 7}),
            objects.daemon_set("same", namespace="ordered"),
            webhook("locks", "guarded.example.com", "locks", client),
            same("guarded.example.com/v1", "Lock"),
            objects.pool("same"),
        ]
        random.Random(773).shuffle(manifests)
        mark = plane.audit_mark()
        plan = apply(manifests, "--dry-run").stdout
        assert writes(plane, mark) == []
        report = json.loads(apply(manifests, "-o", "json").stdout)
        written = writes(plane, mark)
        again = apply(manifests).stdout

    assert written[:13] == [
        "namespaces",
        *["customresourcedefinitions.apiextensions.k8s.io"] * 5,
        "resourcequotas",
        "networkpolicies.networking.k8s.io",
        "configmaps",
        "persistentvolumeclaims",
        "serviceaccounts",
        f"roles.{RBAC}",
        f"rolebindings.{RBAC}",
    ]
    # A write that comes before the server has taken up the new kind is sent again.
    rest = list(dict.fromkeys(written[13:]))
    custom = [
        "daemonsets.apps.kruise.io",
        "networkpolicies.crd.projectcalico.org",
        "nodes.storage.example.com",
    ]
    assert [rest[0], *sorted(rest[1:4]), *rest[4:]] == [
        "secrets",
        *custom,
        "daemonsets.apps",
        "validatingwebhookconfigurations.admissionregistration.k8s.io",
        "locks.guarded.example.com",
        "pools.nodemuster.io",
    ]
    assert reviewed[0]["kind"] == "Lock"
    assert [each["outcome"] for each in report["objects"]] == ["created"] * 21
    assert [each["name"] for each in report["daemonSets"]] == ["same"]
    assert "custom resources\n  planned     DaemonSet.apps.kruise.io ordered/same\n" in plan
    assert "applied 21 objects: 21 unchanged" in again


@pytest.mark.parametrize(("name", "total"), [("flannel", 6), ("metallb-native", 26), ("longhorn", 51)])
def test_a_published_manifest_is_applied(cluster, apply, shared_data, name, total):
    path = shared_data / "manifests" / f"{name}.yaml"
    assert f"applied {total} objects: {total} created" in apply(path, "--no-wait").stdout
    assert len(cluster.kubectl("get", "-o", "name", "-f", path).stdout.split()) == total


def test_a_file_too_old_for_the_server_is_refused_with_its_reason_and_applies_without_those_objects(
    plane, apply, shared_data
):
    path = shared_data / "manifests/calico-eks-v1.7.yaml"
    mark = plane.audit_mark()
    said = apply(path, status=1).stdout
    assert "the server does not serve apiextensions.k8s.io/v1beta1 (HTTP 404: " in said
    assert "it has PodDisruptionBudget in policy/v1" in said and "applied none of 26 objects" in said
    assert writes(plane, mark) == []
    current = [
        each for each in yaml.safe_load_all(path.read_text()) if each and "beta" not in each["apiVersion"]
    ]
    assert "applied 13 objects" in apply(current).stdout


def test_a_failure_part_way_says_what_was_applied_and_the_mended_files_finish_the_job(cluster, apply):
    config = thing("v1", "ConfigMap", "early", data={"text": "\U0001f680 \x85 \u2028 \x7f \ufeff \\n"})
    broken, daemon = service("midway"), objects.daemon_set("late")
    broken["spec"]["ports"][0]["port"] = 70000
    failed = apply([daemon, broken, config], status=1).stdout
    assert "created     ConfigMap default/early" in failed and "must be between 1 and 65535" in failed
    assert "applied 1 of 3 objects" in failed and "not tried: DaemonSet default/late" in failed
    assert cluster.get(cluster.path_of(config))["data"] == config["data"]

    assert outcomes(apply([daemon, service("midway"), config], "-o", "json")) == {
        "ConfigMap early": "unchanged",
        "Service midway": "created",
        "DaemonSet late": "created",
    }


def test_an_exported_object_applies_and_another_managers_field_is_taken_only_when_told(cluster, apply):
    exported = cluster.apply(thing("v1", "ConfigMap", "shared", data={"level": "1"}))
    cluster.apply(thing("v1", "ConfigMap", "shared", data={"level": "2"}))
    said = apply([exported], status=1).stdout
    assert 'conflict with "lab": .data.level; --force-conflicts' in said
    assert "1 configured" in apply([exported], "--force-conflicts").stdout
    assert cluster.get(cluster.path_of(exported))["data"] == {"level": "1"}


def test_the_preflight_stops_the_loss_of_a_daemon_unless_forced(plane, cluster, apply):
    cluster.add_node(objects.node("pi", arch="arm64"))
    cluster.create(objects.daemon_set("logs"))
    pinned = objects.daemon_set("logs", nodeSelector={"kubernetes.io/arch": "amd64"})
    mark = plane.audit_mark()
    assert "takes default/logs off 1 node" in apply([pinned], status=1).stdout
    assert writes(plane, mark) == []
    assert "1 configured" in apply([pinned], "--force").stdout


def test_a_webhook_that_quotes_a_secret_does_not_get_it_printed(plane, cluster, apply):
    secret = thing("v1", "Secret", "login", stringData={"password": "correct horse"})
    secret["metadata"]["labels"] = {"leaky": "yes"}
    with admission_server(
        plane, plane.folder, lambda body: f"weak: {body['data']}, or correct horse"
    ) as client:
        leaky = webhook("leaky", "", "secrets", client, objectSelector={"matchLabels": {"leaky": "yes"}})
        cluster.create(leaky)
        trial = f"{cluster.collection_of(secret)}?dryRun=All"
        wait_for(lambda: b"horse" in cluster.raw("POST", trial, secret)[1], "the webhook to quote it")
        result = apply([secret], "-o", "json", status=1)
    said = result.stdout + result.stderr
    assert 'admission webhook \\"leaky.example.com\\" denied the request' in said
    assert "horse" not in said and base64.b64encode(b"correct horse").decode()[:8] not in said


def test_a_broken_api_group_harms_only_its_own_objects(cluster, apply):
    spec = {"group": "broken.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec |= {"service": {"namespace": "default", "name": "absent"}, "insecureSkipTLSVerify": True}
    cluster.create(thing("apiregistration.k8s.io/v1", "APIService", "v1.broken.example.com", spec=spec))
    wait_for(lambda: cluster.raw("GET", "/apis/broken.example.com/v1")[0] == 503, "the group to break")
    config = thing("v1", "ConfigMap", "beside-broken")
    said = apply([config, thing("broken.example.com/v1", "Thing", "a")], status=3).stdout
    assert "cannot discover broken.example.com/v1: HTTP 503" in said
    assert "1 created" in apply([config]).stdout


def test_a_webhook_on_built_in_kinds_is_registered_only_once_its_server_is_ready(plane, cluster, tmp_path):
    client = {"service": {"namespace": "default", "name": "policy"}}
    hook = webhook("policy", "", "podtemplates", client)
    path = objects.save(tmp_path / "set.yaml", hook, deployment("policy"), service("policy"))
    with Running(tmp_path, "apply", f"--kubeconfig={plane.kubeconfig}", "-f", path) as run:
        run.wait_for("Deployment default/policy, which serves Service default/policy, is not ready")
        assert cluster.raw("GET", f"{WEBHOOKS}/policy")[0] == 404
        cluster.patch(f"{cluster.path_of(deployment('policy'))}/status", READY)
        assert "created     ValidatingWebhookConfiguration policy" in run.finish()


def test_a_guarded_resource_waits_for_its_webhooks_server_and_then_passes_through_it(plane, cluster, apply):
    reviewed = []
    with admission_server(plane, plane.folder, reviewed.append, "doors.default.svc") as direct:
        # An ExternalName leads the API server to the test's own server, on loopback.
        reference = {"namespace": "default", "name": "doors", "port": urlsplit(direct["url"]).port}
        alias = service("doors")
        alias["spec"] |= {"type": "ExternalName", "externalName": "127.0.0.1"}
        cluster.install_crd(crd("doors.example.com", "Door", "doors"))
        manifests = [
            thing("doors.example.com/v1", "Door", "front"),
            webhook(
                "doors", "doors.example.com", "doors", {"service": reference, "caBundle": direct["caBundle"]}
            ),
            deployment("doors"),
            alias,
        ]
        result = apply(manifests, "--timeout=0", "-o", "json", status=1)
        assert outcomes(result)["Door front"] == "skipped"
        assert "timed out before the guarded custom resources: Deployment default/doors" in result.stderr
        assert outcomes(result)["ValidatingWebhookConfiguration doors"] == "created"

        cluster.patch(f"{cluster.path_of(deployment('doors'))}/status", READY)
        assert outcomes(apply(manifests, "-o", "json"))["Door front"] == "created"
    assert reviewed[0]["metadata"]["name"] == "front"


def test_a_crd_whose_names_are_taken_stops_the_run(cluster, apply):
    cluster.install_crd(crd("taken.example.com", "Thing", "things"))
    result = apply([crd("taken.example.com", "Thing", "others"), thing("v1", "ConfigMap", "after")], status=1)
    assert "are not accepted" in result.stderr and "not tried: ConfigMap default/after" in result.stdout


def test_a_missing_permission_is_unknown_rather_than_a_no(plane, cluster, apply):
    for each in rbac("viewer", [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]):
        cluster.create(each)
    said = apply([thing("v1", "ConfigMap", "a")], kubeconfig=plane.kubeconfig_as("viewer"), status=3).stdout
    assert "HTTP 403" in said and "applied none of 1 object" in said


def test_the_servers_warnings_are_passed_on(apply):
    namespace = thing("v1", "Namespace", "warned")
    namespace["metadata"]["labels"] = {"pod-security.kubernetes.io/warn": "baseline"}
    daemon = objects.daemon_set("nosy", namespace="warned", hostPID=True)
    said = apply([namespace, daemon], "--no-wait").stderr
    assert 'DaemonSet warned/nosy: would violate PodSecurity "baseline:latest"' in said
