"""Generated pods, judged by `check` without a dry run, and by Kubernetes itself. LAB_SEED tries others."""

import json
import os
import random

import pytest

from tests.lab import generated_admission
from tests.lab.agents import codes, nodemuster
from tests.lab.control_plane import ControlPlane
from tests.lab.objects import container, daemon_set, manifest, node, pod, pod_terms, save
from tests.lab.waiting import wait_for

SEED = int(os.environ.get("LAB_SEED", "1"))


@pytest.fixture
def plane(control_plane_installed, tmp_path):
    with ControlPlane(tmp_path / "plane", controllers="daemonset,resourcequota") as started:
        yield started


def verdicts(plane, *flags):
    result = nodemuster(
        "check", "--cluster", "--no-dry-run", "-ojson", f"--kubeconfig={plane.kubeconfig}", *flags
    )
    assert result.stdout, result.stderr
    return [
        daemon
        for each in json.loads(result.stdout)["nodes"]
        for daemon in each["daemonSets"]
        if daemon["targeted"]
    ]


@pytest.mark.parametrize(
    "make", [generated_admission.pod_security, generated_admission.limit_range, generated_admission.quota]
)
def test_creatable_equals_the_api_servers_answer(plane, tmp_path, make):
    cluster, rng = plane.cluster, random.Random(SEED)
    cases = {name: make(rng, name) for name in (f"case-{number}" for number in range(250))}
    high = cluster.create(manifest("PriorityClass", "high", value=1000))
    cluster.add_node(node("a"))
    for others, _ in cases.values():
        for each in others:
            cluster.create(each)
    wait_for(
        lambda: all(each["status"].get("used") for each in cluster.list("/api/v1/resourcequotas")),
        "the quotas",
    )

    def answer(name):
        template = cases[name][1]["spec"]["template"]
        body = template | {"metadata": {"name": "trial"}}
        status, said = cluster.raw("POST", f"/api/v1/namespaces/{name}/pods?dryRun=All", body)
        return "yes" if status == 201 else "no", json.loads(said)

    daemons = save(tmp_path / "daemons.yaml", *(each for _, each in cases.values()))
    predicted = {each["namespace"]: each for each in verdicts(plane, "-f", daemons)}
    assert 0.2 < sum(each["creatable"] == "no" for each in predicted.values()) / len(cases) < 0.8

    def differences():
        return [
            (cases[name], predicted[name], said)
            for name in cases
            if (said := answer(name))[0] != predicted[name]["creatable"]
        ]

    # Admission reads these objects through caches of its own.
    wait_for(lambda: not differences(), "the same answers", seconds=20, detail=lambda: differences()[:3])

    # A pod that came back has its defaults, so judging it must give the requests that were predicted.
    admitted = [
        daemon_set("d", namespace=name, **answer(name)[1]["spec"])
        for name in cases
        if predicted[name]["creatable"] == "yes"
    ]
    everything = [high, node("a"), *(each for others, daemon in cases.values() for each in (*others, daemon))]
    for objects, field in (([node("a"), *admitted], "requests"), (everything, "creatable")):
        report = json.loads(nodemuster("check", "-ojson", "-f", save(tmp_path / "all.yaml", *objects)).stdout)
        # Files do not say which version of Pod Security the server has.
        found = [
            each
            for each in report["nodes"][0]["daemonSets"]
            if field == "requests" or "pod-security" not in each["unchecked"]
        ]
        assert len(found) > 50 and [each[field] for each in found] == [
            predicted[each["namespace"]][field] for each in found
        ]


def _demands(rng, may_bind=True):
    ports = [{"containerPort": 80, "hostPort": 80}] if may_bind and rng.random() < 0.4 else []
    requests = {"cpu": rng.choice(["0", "200m", "300m", "500m", "501m"])}
    spec = {"containers": [container(requests=requests, ports=ports)], "terminationGracePeriodSeconds": 0}
    spec |= rng.choice([{}, *({"priorityClassName": each} for each in ("low", "high", "polite"))])
    return spec | ({"affinity": pod_terms("podAntiAffinity", "shy")} if rng.random() < 0.2 else {})


def test_fit_beside_other_pods_equals_the_schedulers_with_preemption(plane, tmp_path):
    cluster, rng, daemons = plane.cluster, random.Random(SEED), []
    for name, value, policy in (
        ("low", -5, None),
        ("usual", 5, None),
        ("high", 10, None),
        ("polite", 10, "Never"),
    ):
        cluster.create(
            manifest(
                "PriorityClass", name, value=value, preemptionPolicy=policy, globalDefault=name == "usual"
            )
        )
    for name in (f"node-{number}" for number in range(80)):
        cluster.add_node(node(name, cpu="1", pods=rng.choice(["2", "3", "110", "110"])))
        for number in range(rng.randint(1, 3)):
            other = pod(
                f"{name}-{number}",
                name,
                labels={"app": rng.choice(["shy", "other"])},
                **_demands(rng, number == 0),
            )
            cluster.run_pod(cluster.create(other), **({"phase": "Succeeded"} if rng.random() < 0.1 else {}))
        daemons.append(daemon_set(name, nodeSelector={"kubernetes.io/hostname": name}, **_demands(rng)))
    predicted = {
        each["name"]: each for each in verdicts(plane, "-f", save(tmp_path / "daemons.yaml", *daemons))
    }
    fitting = {name for name, each in predicted.items() if each["fits"] == "yes"}
    seen = {code for each in predicted.values() for code in codes(each)}
    assert seen == {"NodeFull", "TooManyPods", "HostPortConflict", "PodAntiAffinityConflict", "PreemptsPods"}
    for each in daemons:
        cluster.create(each)
    plane.start_scheduler()

    def bound():
        pods = {
            ref.partition("/")[2]: each
            for ref, by_node in cluster.daemon_pods().items()
            for each in by_node.values()
        }
        decided = [each for each in pods.values() if each["status"].get("conditions")]
        preempting = any(
            each["status"].get("nominatedNodeName") and "nodeName" not in each["spec"] for each in decided
        )
        return (
            len(decided) == len(daemons)
            and not preempting
            and {name for name in pods if "nodeName" in pods[name]["spec"]}
        )

    wait_for(
        lambda: bound() == fitting,
        "the scheduler",
        detail=lambda: [predicted[name] for name in (bound() or set()) ^ fitting],
    )
    assert {each["name"] for each in verdicts(plane) if each["fits"] == "yes"} == fitting
