"""The image from the Dockerfile, run from the shipped manifests by a real kubelet and containerd."""

import ipaddress
import json
import os
import shutil
import uuid
from types import SimpleNamespace

import pytest
import yaml

from tests.lab import objects
from tests.lab.agents import http_get, nodemuster
from tests.lab.cluster import DAEMON_REPORTS, EVENTS, LEASE, PODS, STRATEGIC
from tests.lab.distributions import KEYS, with_keys
from tests.lab.images import PAUSE, Builder
from tests.lab.kubelet import POD_NETWORK, kubelet_program
from tests.lab.one_node import AGENTS, AGGREGATORS, NODE, PATIENCE, one_node
from tests.lab.overlays import NAMESPACE, documented, documented_commands
from tests.lab.sandbox import HOST_IP

AGENT = "http://127.0.0.1:10295"
METRICS = f"http://{HOST_IP}:10297"
TOKEN = "a-token-for-the-aggregator"
SECRET = uuid.uuid4().hex
WORKLOAD = [{"name": "main", "image": PAUSE}]


@pytest.fixture(scope="module")
def archives(control_plane_installed, tmp_path_factory):
    kubelet_program()
    folder, [image] = tmp_path_factory.mktemp("images"), documented("images")
    builder = Builder(folder)
    yield builder.pause(), builder.agent(f"{image['newName']}:{image['newTag']}")
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def lab(archives, tmp_path_factory):
    """A node that has registered with the startup taint, in a cluster with nodemuster installed."""
    folder = tmp_path_factory.mktemp("node")
    taint = "--register-with-taints=nodemuster.io/not-ready=:NoSchedule"
    setup = [
        *with_keys(SECRET),
        f"printf 'NODEMUSTER_STACK=blue\\nTOKEN={SECRET}\\n' >/etc/nodemuster/environment",
        "echo kernel/a.ko: | install -D -m 644 /dev/stdin /lib/modules/$(uname -r)/modules.dep",
    ]
    with one_node(folder, archives, taint, setup=setup) as started:
        install(started, folder / "fleet")
        started.ready_pod(AGENTS)
        yield started


def install(lab, folder):
    patch = [{"op": "add", "path": "/spec/template/spec/containers/0/env", "value": lab.api_variables}]
    patches = [{"target": {"kind": "Deployment"}, "patch": yaml.safe_dump(patch)}]
    lab.overlay = lab.apply_overlay(folder, "metrics", "aggregator", patches=patches)
    secret = ("create", "secret", "generic", "nodemuster-aggregator", f"--from-literal=token={TOKEN}")
    lab.cluster.kubectl("-n", NAMESPACE, *secret)


def in_agent(lab, *command, **options):
    return lab.cluster.kubectl("-n", NAMESPACE, "exec", "daemonset/nodemuster", "--", *command, **options)


@pytest.fixture(scope="module")
def joined(lab):
    """What was seen on the way from no pool to an open node."""
    cluster, seen = lab.cluster, SimpleNamespace()
    metadata = {"name": "ordinary", "labels": {"app": "ordinary"}}
    cluster.create(
        {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": WORKLOAD}}
    )
    lab.wait(lambda: cluster.condition(NODE).get("reason") == "Pending", "the agent's first condition")
    lab.wait(lambda: len(cluster.taints(NODE)) <= 1, "the kubelet's own taints to go")
    seen.first_taints = cluster.taints(NODE)

    # The daemon turns Ready only when the test opens this gate.
    gate = "example.com/open"
    daemon = objects.daemon_set(
        "logs",
        containers=WORKLOAD,
        nodeSelector={"example.com/tier": "edge"},
        tolerations=[objects.STARTUP_TAINT],
        readinessGates=[{"conditionType": gate}],
    )
    cluster.create(daemon)
    cluster.create(objects.pool("edge", requires=["logs"], labels={"example.com/tier": "edge"}))
    [pod] = lab.wait(
        lambda: cluster.list(PODS, labelSelector="app=logs", fieldSelector="status.phase=Running"),
        "the daemon",
    )
    lab.wait(lambda: cluster.condition(NODE)["reason"] == "WaitingForDaemons", "the agent to wait for it")
    seen.taints_while_waiting = cluster.taints(NODE)
    seen.ordinary_while_waiting = cluster.get("/api/v1/namespaces/default/pods/ordinary")
    opened = {"status": {"conditions": [{"type": gate, "status": "True"}]}}
    cluster.patch(f"/api/v1/namespaces/default/pods/{pod['metadata']['name']}/status", opened, STRATEGIC)
    seen.daemon, seen.ordinary = lab.ready_pod("app=logs"), lab.ready_pod("app=ordinary")
    return seen


def test_the_node_opens_to_ordinary_pods_only_once_its_daemon_is_ready(lab, joined):
    assert joined.first_taints == joined.taints_while_waiting == [objects.STARTUP_TAINT]
    assert "nodeName" not in joined.ordinary_while_waiting["spec"]
    assert (lab.cluster.taints(NODE), joined.ordinary["spec"]["nodeName"]) == ([], NODE)
    assert lab.cluster.labels(NODE)["nodemuster.io/pool"] == "edge"
    assert http_get(f"{AGENT}/v1/gate").status == 200
    assert {"JoinedPool", "StartupTaintRemoved"} <= {each["reason"] for each in lab.cluster.list(EVENTS)}
    assert [each["requestURI"] for each in lab.plane.audit() if each["responseStatus"]["code"] == 403] == []


def test_ips_prints_the_daemons_real_pod_address(lab, joined):
    address = joined.daemon["status"]["podIP"]
    assert ipaddress.ip_address(address) in ipaddress.ip_network(POD_NETWORK)
    listed = nodemuster("ips", "--daemonset=default/logs", f"--kubeconfig={lab.plane.kubeconfig}")
    assert json.loads(listed.stdout) == [address]


def test_the_aggregator_serves_the_lists_to_those_with_its_token(lab, joined):
    url = f"http://{lab.ready_pod(AGGREGATORS)['status']['podIP']}:10296/v1"
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    assert json.loads(http_get(f"{url}/pools/edge/ips", bearer).text) == [HOST_IP]
    daemons = http_get(f"{url}/daemonsets/default/logs/ips", bearer)
    assert json.loads(daemons.text) == [joined.daemon["status"]["podIP"]]
    assert http_get(f"{url}/pools/edge/ips").status == 401
    with pytest.raises(ConnectionRefusedError):
        http_get(f"http://{HOST_IP}:10296/livez")


def test_the_narrow_mounts_give_the_labels_that_the_host_itself_gives(lab, joined):
    on_host = json.loads(nodemuster("facts", "-o", "json", env={"NODEMUSTER_STACK": "blue"}).stdout)
    in_pod = json.loads(http_get(f"{AGENT}/v1/status").text)["facts"]
    for fact in ("labels", "platform", "os", "bootId", "memoryBytes", "failedProbes"):
        assert in_pod[fact] == on_host[fact]
    assert lab.cluster.labels(NODE).items() >= on_host["labels"].items()


def test_the_agent_runs_unprivileged_and_cannot_write_to_the_host(lab):
    status = dict(line.split(":\t") for line in in_agent(lab, "cat", "/proc/1/status").stdout.splitlines())
    assert status["Uid"].split()[0] == "10295"
    assert (int(status["CapBnd"], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, "1", "2")
    mounts = [line.split() for line in in_agent(lab, "cat", "/proc/1/mounts").stdout.splitlines()]
    writable = {point for _, point, _, options, *_ in mounts if options.startswith("rw")}
    assert "/" not in writable
    assert [point for point in writable if point.startswith("/host")] == []
    lab.wait(lambda: "status.json" in in_agent(lab, "ls", "/var/lib/nodemuster").stdout, "the saved status")


def test_no_running_container_sees_a_key_that_every_user_of_the_host_can_read(lab):
    as_agent = ("setpriv", "--reuid=10295", "--regid=10295", "--clear-groups")
    assert lab.run_on_host(*as_agent, "grep", "-l", SECRET, *KEYS).stdout.split() == list(KEYS)

    status = lab.ready_pod(AGENTS)["status"]
    containers = (*status["initContainerStatuses"], *status["containerStatuses"])
    assert [each["name"] for each in containers if "running" in each["state"]] == ["agent"]
    kernels = (f"--exclude-dir={each}" for each in ("proc", "sys", "dev"))
    found = in_agent(lab, "grep", "-rlsF", *kernels, "-e", SECRET, "-e", "STACK=blue", "/", check=False)
    assert found.stdout.split() == ["/host/etc/nodemuster/environment"]
    assert in_agent(lab, "cat", found.stdout.strip()).stdout == "NODEMUSTER_STACK=blue\n"
    assert set(in_agent(lab, "find", "/host/etc", "-type", "f").stdout.split()) == {
        "/host/etc/nodemuster/environment",
        "/host/etc/.nodemuster-excerpt",
    }
    assert (
        in_agent(lab, "cat", f"/host/lib/modules/{os.uname().release}/modules.dep").stdout == "kernel/a.ko:\n"
    )


def test_the_image_has_all_its_bytecode_and_no_build_tools(lab):
    loaded = in_agent(lab, "python3", "-v", "-m", "agent", "run", "--help").stderr.splitlines()
    sources = [line for line in loaded if line.startswith("# code object from")]
    assert len(sources) > 100
    assert [line for line in sources if not line.endswith(".pyc'")] == []
    assert in_agent(lab, "sh", "-c", "command -v gcc || command -v pip", check=False).stdout == ""


def test_only_health_and_metrics_are_reachable_from_the_network(lab):
    with pytest.raises(ConnectionRefusedError):
        http_get(f"http://{HOST_IP}:10295/v1/status")
    assert http_get(f"{AGENT}/v1/status", {"Host": "example.invalid"}).status == 403
    assert "nodemuster_state" in http_get(f"{METRICS}/metrics").text
    assert [http_get(METRICS + path).status for path in ("/livez", "/v1/status", "/")] == [200, 404, 404]


def test_a_rolling_update_of_the_agent_writes_nothing(lab, joined):
    old, labels, mark = lab.ready_pod(AGENTS), lab.cluster.labels(NODE), lab.plane.audit_mark()
    lab.cluster.kubectl("-n", NAMESPACE, "rollout", "restart", "daemonset/nodemuster")
    new = lab.ready_pod(AGENTS, other_than=old["metadata"]["uid"])
    lab.wait(lambda: http_get(f"{AGENT}/v1/gate").status == 200, "the new agent to be Ready")
    assert new["status"]["containerStatuses"][0]["restartCount"] == 0
    by_agents = [each for each in lab.plane.audit(mark) if each["user"]["username"].endswith("-agent")]
    assert {each["verb"] for each in by_agents} - {"get", "watch"} == {"list"}
    assert lab.cluster.labels(NODE) == labels
    assert lab.ready_pod("app=logs")["metadata"]["uid"] == joined.daemon["metadata"]["uid"]


def test_a_pod_that_starts_again_as_after_a_boot_reads_the_environment_file_again(lab, joined):
    uid = lab.ready_pod(AGENTS)["metadata"]["uid"]
    lab.run_on_host("sh", "-c", "echo NODEMUSTER_STACK=green >/etc/nodemuster/environment")
    ctr = ("ctr", "--namespace=k8s.io")
    its_sandbox = f'labels."io.cri-containerd.kind"==sandbox,labels."io.kubernetes.pod.uid"=={uid}'
    [sandbox] = lab.run_on_host(*ctr, "containers", "list", "--quiet", its_sandbox).stdout.split()
    lab.run_on_host(*ctr, "tasks", "kill", "--signal=SIGKILL", sandbox)
    lab.wait(lambda: lab.cluster.labels(NODE)["nodemuster.io/stack"] == "green", "the new stack")
    lab.wait(
        lambda: lab.ready_pod(AGENTS)["status"]["containerStatuses"][0]["restartCount"], "its new container"
    )
    assert lab.ready_pod(AGENTS)["metadata"]["uid"] == uid


def test_uninstalling_cleans_the_node_and_leaves_the_pools_daemons_running(lab, joined):
    """It ends the installation that this module's tests share, so it stays last."""
    cluster = lab.cluster
    cluster.kubectl("-n", NAMESPACE, "rollout", "status", "daemonset/nodemuster", f"--timeout={PATIENCE}s")
    assert "Ready in pool edge" in in_agent(lab, "nodemuster", "status").stdout
    _, (_, *uninstall), *prunes, _, (_, *forget) = documented_commands("install.md", "helm uninstall")
    cluster.kubectl(*uninstall, cwd=lab.overlay.parent)
    assert "nodemuster.io/arch" in cluster.labels(NODE)
    for _, *words in prunes:
        # As the page says to do for keeping the daemons.
        words.remove("--pool-labels")
        pruned = nodemuster(*words, f"--kubeconfig={lab.plane.kubeconfig}")
        assert pruned.returncode == 0, pruned.stderr
    cluster.get(LEASE)
    cluster.kubectl(*forget)
    lab.wait(lambda: not cluster.list(f"/api/v1/namespaces/{NAMESPACE}/pods"), "its pods to stop")
    assert (cluster.raw("GET", LEASE)[0], cluster.raw("GET", DAEMON_REPORTS)[0]) == (404, 404)
    assert [key for key in cluster.labels(NODE) if key.startswith("nodemuster.io/")] == ["nodemuster.io/pool"]
    assert cluster.condition(NODE) == {}
    assert lab.ready_pod("app=logs")["metadata"]["uid"] == joined.daemon["metadata"]["uid"]
