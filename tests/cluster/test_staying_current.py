"""The gate and the state follow a daemon's pod at once, with the default timers and few writes."""

import json
import signal
import time
from datetime import UTC, datetime

import pytest

from tests.lab import hurried
from tests.lab.agents import codes, messages, unique_name
from tests.lab.cluster import EVENTS
from tests.lab.objects import TOLERATE_ALL, container, daemon_set, member, pool
from tests.lab.waiting import wait_for

LOGS = "/apis/apps/v1/namespaces/default/daemonsets/logs"


@pytest.fixture
def name(cluster):
    made = unique_name()
    cluster.create(daemon_set("logs", tolerations=TOLERATE_ALL))
    cluster.create(pool("edge", requires=["logs"]))
    cluster.add_node(member(made, "edge"))
    return made


@pytest.fixture
def agent(cluster, name, start_agent):
    cluster.run_pod(cluster.wait_for_pod("default/logs", name))
    started = start_agent(name)
    started.wait_for_state("Ready")
    return started


def stamped(seconds):
    moment = datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": moment}]}


def states(agent):
    return [each["state"] for each in agent.events("state")]


def test_a_pod_that_stops_being_ready_shuts_the_gate(cluster, name, agent):
    cluster.run_pod(cluster.wait_for_pod("default/logs", name), ready=False)
    wait_for(lambda: agent.get("/v1/gate").status == 503 and cluster.condition(name)["status"] == "False")
    assert agent.status()["state"] == "Joined"


def test_so_does_an_adopted_pod_without_the_controllers_label(cluster, name, start_agent):
    pod = cluster.run_pod(cluster.wait_for_pod("default/logs", name))
    cluster.patch(cluster.path_of(pod), {"metadata": {"labels": {"pod-template-generation": None}}})
    agent = start_agent(name)
    agent.wait_for_state("Ready")
    cluster.run_pod(pod, ready=False)
    agent.wait_for_state("Joined")


def test_a_change_that_takes_the_pod_away_degrades_the_member(cluster, name, agent):
    cluster.patch(LOGS, {"spec": {"template": {"spec": {"nodeSelector": {"example.com/gone": "yes"}}}}})
    assert "NodeSelectorMismatch" in codes(agent.wait_for_state("Degraded"))
    wait_for(lambda: cluster.condition(name)["reason"] == "Degraded")


def test_a_rolling_update_raises_no_alert(cluster, name, agent):
    old = cluster.wait_for_pod("default/logs", name)
    cluster.patch(
        LOGS, {"spec": {"template": {"spec": {"containers": [container(image="example.invalid/d:2")]}}}}
    )
    wait_for(
        lambda: (
            "deletionTimestamp"
            in cluster.get(cluster.path_of({"apiVersion": "v1", "kind": "Pod", **old}))["metadata"]
        )
    )
    agent.wait_for_state("Joined")
    cluster.delete({"apiVersion": "v1", "kind": "Pod", **old})
    cluster.run_pod(cluster.wait_for_pod("default/logs", name))
    agent.wait_for_state("Ready")
    assert "Degraded" not in states(agent)
    assert list(cluster.list(EVENTS, fieldSelector="type=Warning,involvedObject.kind=Node")) == []


def test_a_rollout_turns_the_condition_true_however_often_it_has_changed(cluster, name, start_agent):
    old = cluster.run_pod(cluster.wait_for_pod("default/logs", name))
    damped = {"daemon.paced_writer.FREE_CONDITIONS": 1, "daemon.paced_writer.CONDITION_SECONDS": (300, 300)}
    agent = start_agent(name, command=hurried.command(damped))
    agent.wait_for_state("Ready")
    cluster.patch(LOGS, {"spec": {"template": {"metadata": {"annotations": {"restarted": "1"}}}}})
    wait_for(lambda: cluster.condition(name)["status"] == "False")
    cluster.delete(old)
    new = cluster.run_pod(cluster.wait_for_pod("default/logs", name))
    wait_for(lambda: cluster.condition(name)["status"] == "True")
    cluster.run_pod(new, ready=False)
    wait_for(lambda: cluster.condition(name)["status"] == "False")
    cluster.run_pod(new)
    agent.wait_for(lambda status: status["state"] == "Ready" and "ConditionFlapping" in codes(status))


def test_the_pod_of_a_daemon_set_that_was_created_again_ends_the_wait(cluster, name, start_agent):
    cluster.delete(daemon_set("logs"))
    agent = start_agent(name, command=hurried.command({"daemon.cluster_reader.FIRST_RETRY_SECONDS": 600}))
    agent.wait_for_state("Degraded")
    cluster.create(daemon_set("logs", tolerations=TOLERATE_ALL))
    cluster.run_pod(cluster.wait_for_pod("default/logs", name))
    agent.wait_for_state("Ready")


def test_the_gate_follows_the_pod_while_an_annotation_cannot_be_read(cluster, name, agent, start_agent):
    agent.stop()
    cluster.patch(LOGS, {"metadata": {"annotations": {"nodemuster.io/needs": "a in ((("}}})
    before, pod = cluster.condition(name), cluster.wait_for_pod("default/logs", name)
    agent = start_agent(name)
    agent.wait_for_code("InvalidAnnotation")
    assert agent.get("/v1/gate").status == 200 and cluster.condition(name) == before
    for ready, answer in ((False, 503), (True, 200)):
        cluster.run_pod(pod, ready=ready)
        wait_for(
            lambda expected=(answer, str(ready)): (
                (agent.get("/v1/gate").status, cluster.condition(name)["status"]) == expected
            )
        )


def test_a_pod_shuts_the_gate_while_the_daemon_sets_cannot_be_read(plane, cluster, name, start_agent):
    pod = cluster.run_pod(cluster.wait_for_pod("default/logs", name))
    cluster.grant(name, ["get", "list", "watch", "patch"], "nodes", "nodes/status", "pods", "pools")
    cluster.grant(name, ["list"], "daemonsets", "runtimeclasses")
    agent = start_agent(name, kubeconfig=plane.kubeconfig_as(name))
    agent.wait_for_state("Ready")
    cluster.grant(name, ["get"], "daemonsets")
    agent.process.send_signal(signal.SIGHUP)
    agent.wait_for(lambda status: status["stale"] and status["state"] == "Ready")
    cluster.run_pod(pod, ready=False)
    agent.wait_for(lambda status: status["state"] == "Joined" and "PodNotReady" in codes(status))
    assert agent.get("/v1/gate").status == 503


def test_a_flapping_pod_moves_the_gate_each_time_and_the_node_ever_less(plane, cluster, name, agent):
    pod, mark, flaps = cluster.wait_for_pod("default/logs", name), plane.audit_mark(), 40
    for _ in range(flaps):
        for ready, answer in ((False, 503), (True, 200)):
            cluster.run_pod(pod, ready=ready)
            wait_for(lambda answer=answer: agent.get("/v1/gate").status == answer)
    cluster.run_pod(pod, ready=False)
    wait_for(lambda: cluster.condition(name)["status"] == "False")
    # Ten are free, and then the waits double from two seconds.
    writes = [each for each in plane.audit(mark) if each["objectRef"].get("subresource") == "status"]
    assert len(writes) < 20
    assert len([each for each in plane.audit(mark) if each["verb"] in ("patch", "create")]) < 50


def test_min_ready_seconds_hold_the_gate(cluster, name, start_agent):
    cluster.patch(LOGS, {"spec": {"minReadySeconds": 3}})
    pod, agent = cluster.wait_for_pod("default/logs", name), start_agent(name)
    agent.wait_for_state("Joined")
    turned_ready = int(time.time())
    cluster.run_pod(pod, **stamped(turned_ready))
    agent.wait_for_state("Ready")
    assert time.time() >= turned_ready + 3


@pytest.mark.parametrize("offset", [-(10**9), 10**8], ids=["before this boot", "a clock that is behind"])
def test_a_status_that_is_not_stamped_in_this_boot_counts_once_it_changes(cluster, name, start_agent, offset):
    pod = cluster.run_pod(cluster.wait_for_pod("default/logs", name), **stamped(time.time() + offset))
    agent = start_agent(name)
    assert "before this boot" in messages(agent.wait_for_code("PodUnconfirmed"))
    assert json.loads(agent.get("/v1/gate").text)["reasons"] and "Ready" not in states(agent)
    cluster.run_pod(pod, **stamped(time.time() + offset + 60))
    agent.wait_for_state("Ready")
