"""`why` and `check --cluster --summary` beside `kubectl get pods`, at 2,000 Nodes with 20,000 pods."""

import statistics

from benchmarks.fleet import ROUNDS, measure, member
from benchmarks.support.figures import Figure
from tests.lab import objects, realistic
from tests.lab.agents import NODEMUSTER
from tests.lab.control_plane import ControlPlane
from tests.lab.tools import kubernetes_tool

NODES, DAEMON_SETS, OTHER_PODS = 2000, 6, 4
# The first daemon crashes on one node in this many. The second is unschedulable on as many.
ONE_IN = 50


def _status(is_ready):
    crashing = {
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 132}},
    }
    container = {"name": "main", "image": "i", "imageID": "", "ready": is_ready, "restartCount": 0}
    return {
        "phase": "Running",
        "conditions": [{"type": "Ready", "status": str(is_ready)}],
        "containerStatuses": [container | ({"state": {"running": {}}} if is_ready else crashing)],
    }


def _add_pod(cluster, name, template, node, status, owner=None):
    metadata = {
        "name": name,
        "labels": template["metadata"]["labels"],
        "ownerReferences": [owner] if owner else [],
    }
    place = {"nodeName": node}
    if status["phase"] == "Pending":
        terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]
        place = {"affinity": objects.daemon_set("", terms=terms)["spec"]["template"]["spec"]["affinity"]}
    cluster.request(
        "POST", "/api/v1/namespaces/default/pods", {"metadata": metadata, "spec": template["spec"] | place}
    )
    cluster.patch(f"/api/v1/namespaces/default/pods/{name}/status", {"status": status})


def fill(cluster):
    """No controller, scheduler or kubelet runs, so this writes the statuses that they would."""
    unschedulable = {"type": "PodScheduled", "status": "False", "message": "1 Insufficient cpu"}
    cluster.install_crd()
    cluster.create(objects.pool("all", requires=["daemon-000"]))
    realistic.in_parallel(cluster.create, map(member, range(NODES)))
    pods = []
    for index in range(DAEMON_SETS):
        daemon = cluster.create(realistic.daemon_set(index * 5))
        name, template = daemon["metadata"]["name"], daemon["spec"]["template"]
        owner = {
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "name": name,
            "uid": daemon["metadata"]["uid"],
            "controller": True,
        }
        ill = range(index, NODES, ONE_IN) if index < 2 else ()
        trouble = _status(False) if index == 0 else {"phase": "Pending", "conditions": [unschedulable]}
        pods += [
            (f"{name}-{n}", template, f"node-{n:05}", trouble if n in ill else _status(True), owner)
            for n in range(NODES)
        ]
        counts = dict.fromkeys(
            ("desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled"), NODES
        )
        counts |= {"numberReady": NODES - len(ill), "observedGeneration": 1}
        cluster.patch(f"{cluster.path_of(daemon)}/status", {"status": counts})
    workload = objects.daemon_set("web", requests={"cpu": "100m", "memory": "64Mi"})["spec"]["template"]
    pods += [(f"web-{n}", workload, f"node-{n % NODES:05}", _status(True)) for n in range(NODES * OTHER_PODS)]
    realistic.in_parallel(lambda each: _add_pod(cluster, *each), pods)


def run(folder):
    commands = {
        "kubectl": [kubernetes_tool("kubectl"), "get", "pods", "-A", "-o", "wide"],
        "why": [*NODEMUSTER, "why", "default/daemon-000"],
        "check": [*NODEMUSTER, "check", "--cluster", "--summary"],
    }
    flags = ["--disable-admission-plugins=TaintNodesByCondition"]
    with ControlPlane(folder / "plane", controllers="", api_flags=flags) as plane:
        fill(plane.cluster)
        rounds = [
            {name: measure(each, plane.kubeconfig) for name, each in commands.items()} for _ in range(ROUNDS)
        ]
    printed, ill = {name: output for name, (_, _, output) in rounds[0].items()}, NODES // ONE_IN
    assert len(printed["kubectl"].splitlines()) == NODES * (DAEMON_SETS + OTHER_PODS) + 1
    assert f"{ill} nodes: failing" in printed["why"] and f"{2 * ill} cannot fit or run" in printed["check"], (
        printed["check"]
    )
    seconds = {name: statistics.median(each[name][0] for each in rounds) for name in commands}
    for name in commands:
        yield Figure(f"{name}: time", seconds[name], "s")
        yield Figure(f"{name}: peak memory", statistics.median(each[name][1] for each in rounds), "MiB")
    yield Figure("why / kubectl: time", seconds["why"] / seconds["kubectl"], at_most=0.5)
    yield Figure("check / kubectl: time", seconds["check"] / seconds["kubectl"], at_most=1)
