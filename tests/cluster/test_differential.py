"""Generated objects, judged by `check` and by Kubernetes itself. LAB_SEED tries other ones."""

import collections
import json
import os
import random
import re

import pytest

from tests.lab import generated
from tests.lab.agents import nodemuster, unique_name
from tests.lab.cluster import DAEMON_SETS, PODS
from tests.lab.objects import TOLERATE_ALL, container, daemon_set, node, save
from tests.lab.tools import kubernetes_minor
from tests.lab.waiting import wait_for

SEED = int(os.environ.get("LAB_SEED", "1"))


def check(*flags):
    result = nodemuster("check", "-o", "json", *flags)
    assert result.stdout, result.stderr
    nodes = json.loads(result.stdout)["nodes"]
    return {
        (f"default/{daemon['name']}", each["name"]): daemon for each in nodes for daemon in each["daemonSets"]
    }


def settled_pods(cluster):
    def settled():
        found = cluster.daemon_pods()
        for each in cluster.list(DAEMON_SETS):
            status, pods = each["status"], found.get(f"default/{each['metadata']['name']}", {})
            if status.get("observedGeneration") != each["metadata"]["generation"]:
                return None
            if len(pods) < status["desiredNumberScheduled"]:
                return None
        return found

    return {
        (ref, name): pod
        for ref, pods in wait_for(settled, "the controller").items()
        for name, pod in pods.items()
    }


def wait_until_the_controller_sees_all_nodes(cluster, names):
    probe = daemon_set("probe", tolerations=TOLERATE_ALL)
    cluster.create(probe)
    wait_for(lambda: cluster.daemon_pods().get("default/probe", {}).keys() == set(names), "the probe's pods")
    cluster.delete(probe)
    cluster.request("DELETE", "/api/v1/namespaces/default/pods?gracePeriodSeconds=0")


def test_targeting_equals_the_controllers(own_plane, tmp_path):
    cluster, rng = own_plane.cluster, random.Random(SEED)
    names = [f"node-{n}" for n in range(12)]
    nodes = [generated.node(rng, name) for name in names]
    daemons = [generated.daemon_set(rng, f"ds-{n}", names) for n in range(60)]
    for each in nodes:
        cluster.add_node(each)
    wait_until_the_controller_sees_all_nodes(cluster, names)
    for each in daemons:
        cluster.create(each)

    def pods():
        return set(settled_pods(cluster))

    verdicts = check("-f", save(tmp_path / "objects.yaml", *nodes, *daemons))
    started = {pair for pair, verdict in verdicts.items() if verdict["targeted"]}
    assert 0.1 < len(started) / len(verdicts) < 0.9
    assert pods() == started
    # Fit may differ, since the cluster shows which of two rivals has its place already.
    served = check("--cluster", f"--kubeconfig={own_plane.kubeconfig}")
    for field in ("targeted", "keepsPod", "creatable", "runnable", "requests"):
        assert [each[field] for each in served.values()] == [each[field] for each in verdicts.values()]

    # With new labels and taints, some running pods are kept where no new one would start.
    for name in names:
        changed = generated.node(rng, name)
        labels = dict.fromkeys(generated.LABELS) | changed["metadata"]["labels"]
        cluster.patch_node(name, labels=labels, taints=changed["spec"]["taints"])
    verdicts = check("--cluster", f"--kubeconfig={own_plane.kubeconfig}")
    kept = {pair for pair in started if verdicts[pair]["keepsPod"] and not verdicts[pair]["targeted"]}
    expected = kept | {pair for pair, verdict in verdicts.items() if verdict["targeted"]}
    assert kept and started - expected

    def followed():
        differing = pods() ^ expected
        # A Node's change makes the controller look only at bound pods, and no scheduler binds these.
        for each in daemons:
            if f"default/{each['metadata']['name']}" in dict(differing):
                cluster.patch(cluster.path_of(each), {"metadata": {"annotations": {"sync": unique_name()}}})
        return not differing

    wait_for(followed, "the pods to follow", detail=lambda: pods() ^ expected)


def rival(rng, name, on):
    pod = generated.daemon_set(rng, name)["spec"]["template"]["spec"]
    port = {"containerPort": 9100, "protocol": rng.choice(["TCP", "TCP", "UDP"])}
    port |= rng.choice(
        [{}, {"hostPort": 9100}, {"hostPort": 9100, "hostIP": rng.choice(["127.0.0.1", "192.0.2.1"])}]
    )
    # Most generated pods are too large for most nodes, and would never get to be rivals.
    if rng.random() < 0.7:
        pod["containers"] = [container(requests={"cpu": rng.choice(["1m", "250m", "251m", "500m"])})]
        pod["initContainers"] = []
    pod["containers"][0]["ports"] = [port] if rng.random() < 0.8 else []
    if kubernetes_minor() >= 34 and rng.random() < 0.25:
        pod["containers"], pod["initContainers"] = [container(requests=rng.choice([{}, {"cpu": "10m"}]))], []
        pod["resources"] = {rng.choice(["requests", "limits"]): {"cpu": "700m", "memory": "700Mi"}}
    kept = {
        key: pod[key] for key in ("containers", "initContainers", "hostNetwork", "resources") if key in pod
    }
    return daemon_set(name, nodeSelector={"kubernetes.io/hostname": on}, **kept)


def misfits(verdict):
    # Some generated memory limits are too small for a container to start, which no scheduler minds.
    return {reason["code"] for reason in verdict["reasons"]} - {"InvalidContainer"}


def test_fit_and_requests_equal_the_schedulers(own_plane, tmp_path):
    cluster, rng = own_plane.cluster, random.Random(SEED)
    nodes, daemons = [], []
    for name in (f"node-{n}" for n in range(100)):
        sizes = generated.node(rng, name)["status"]["allocatable"] | {
            "pods": rng.choice(["1", "110", "110", "110"])
        }
        nodes.append(node(name, **sizes))
        daemons += [rival(rng, f"{name}-{n}", name) for n in range(2)]
        cluster.add_node(nodes[-1])
    for each in daemons:
        cluster.create(each)
    wait_for(lambda: len(cluster.list(PODS)) == len(daemons), "the pods")
    scheduler = own_plane.start_scheduler()

    def decided():
        pods = settled_pods(cluster)
        return all(pod["status"].get("conditions") for pod in pods.values()) and pods

    pods = wait_for(decided, "the scheduler")
    verdicts = check("-f", save(tmp_path / "objects.yaml", *nodes, *daemons))
    metrics = scheduler.raw("GET", "/metrics/resources")[1].decode()
    pattern = r'kube_pod_resource_request\{.*pod="([^"]+)".*resource="(\w+)".*\} (\S+)'
    counted = {(pod, resource): float(amount) for pod, resource, amount in re.findall(pattern, metrics)}
    crowded, predicted = set(), set()
    for (ref, name), pod in pods.items():
        verdict, pod_name, bound = verdicts[ref, name], pod["metadata"]["name"], "nodeName" in pod["spec"]
        assert verdict["requests"]["cpuMillis"] == pytest.approx(counted.get((pod_name, "cpu"), 0) * 1000), (
            ref
        )
        # The metric is not rounded up to whole bytes.
        assert verdict["requests"]["memoryBytes"] == pytest.approx(
            counted.get((pod_name, "memory"), 0), abs=1
        ), ref
        codes = misfits(verdict)
        # Which of two rivals loses is a race. The rest is decided for each pod.
        if not codes or "InsufficientResource" in codes:
            assert bound is (not codes), (ref, verdict)
        crowded |= set() if bound else {name}
        predicted |= {name} if codes else set()
    assert crowded == predicted
    seen = collections.Counter(code for pair in pods for code in misfits(verdicts[pair]))
    assert len(seen) == 4 and len(crowded) < len(nodes), seen
