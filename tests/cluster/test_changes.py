"""Changes that could take a daemon away, against real agents and the real controller."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.lab import PROJECT, hurried
from tests.lab.agents import messages, nodemuster, unique_name
from tests.lab.changes import TAINT, PodHistory
from tests.lab.objects import (
    TOLERATE_ALL,
    daemon_set,
    enforcing,
    member,
    node,
    pool,
    quota,
    save,
    taint,
    term,
)
from tests.lab.waiting import wait_for
from tests.lab.watching import NodeHistory, changes_after

NEW = {"new": "yes"}
INSTANCE_TYPE = "node.kubernetes.io/instance-type"


@pytest.fixture
def run(plane, cluster, tmp_path):
    def command(name, *arguments):
        objects = [each for each in arguments if isinstance(each, dict)]
        files = ["-f", save(tmp_path / "change.yaml", *objects)] if objects else []
        flags = [each for each in arguments if isinstance(each, str)]
        return nodemuster(name, *files, *flags, f"--kubeconfig={plane.kubeconfig}")

    return command


@pytest.fixture
def diff(run):
    def effects(*objects):
        result = run("diff", *objects, "-o", "json")
        return result.returncode, [
            (each["effect"], each["subject"]) for each in json.loads(result.stdout)["changes"]
        ]

    return effects


@pytest.fixture
def join(cluster, start_agent, run):
    def start(*objects, to="edge", **options):
        assert not objects or run("apply", *objects, "--no-wait").returncode == 0
        cluster.add_node(node(name := unique_name()))
        agent = start_agent(name, **options)
        agent.name = name
        wait_for(lambda: cluster.labels(name).get("nodemuster.io/pool") == to, f"{name} to join {to}")
        return agent

    return start


def test_apply_lets_a_label_arrive_first_and_stops_for_an_agent_that_does_not_act(
    plane, cluster, run, join, start_agent
):
    running, stopped = join(daemon_set("a"), pool("edge", requires=["a"])), join()
    for agent in (running, stopped):
        cluster.wait_for_pod("default/a", agent.name)
    stopped.stop()
    change, history = (
        (daemon_set("a", nodeSelector=NEW), pool("edge", requires=["a"], labels=NEW)),
        PodHistory(plane),
    )
    forecast = run("diff", *change)
    assert forecast.returncode == 0
    assert "OrderMatters: if the DaemonSets change before the Pools, 2 nodes" in forecast.stdout

    def apply():
        return run("apply", *change, "--no-wait", "--join-timeout=5s")

    result = apply()
    assert result.returncode == 1 and f"{stopped.name} would lose default/a" in result.stderr
    assert "nodeSelector" not in cluster.get(cluster.path_of(change[0]))["spec"]["template"]["spec"]
    assert f"takes default/a off 1 node: {stopped.name}" in apply().stdout
    start_agent(stopped.name)
    wait_for(lambda: "new" in cluster.labels(stopped.name), "the label")
    assert apply().returncode == 0
    wait_for(
        lambda: cluster.get(cluster.path_of(change[0]))["status"].get("observedGeneration") == 2,
        "the controller",
    )
    for agent in (running, stopped):
        cluster.wait_for_pod("default/a", agent.name)
    assert history.losses() == set()


def test_a_new_taint_and_a_new_image_together_are_a_loss(cluster, run, diff, join):
    name = join(daemon_set("a"), pool("edge")).name
    cluster.wait_for_pod("default/a", name)
    newer = daemon_set("a")
    newer["spec"]["template"]["spec"]["containers"][0]["image"] = "example.invalid/daemon:2"
    assert diff(newer) == diff(pool("edge", taints=[TAINT])) == (0, [])
    assert diff(newer, pool("edge", taints=[TAINT])) == (1, [("DaemonLost", "default/a")])
    assert run("apply", pool("edge", taints=[TAINT]), "--no-wait").returncode == 0
    wait_for(lambda: cluster.taints(name), "the taint")
    assert diff(newer) == (1, [("DaemonLost", "default/a")])
    cluster.apply(newer)
    wait_for(lambda: not cluster.daemon_pods(), "the rollout to take the pod")


def test_a_fix_that_grants_a_standing_request_shows_as_a_move(run, diff, join):
    agent = join(
        daemon_set("a", nodeSelector=NEW), pool("edge", labels=NEW), pool("gpu", requires=["driver"])
    )
    assert run("move", agent.name, "--to", "gpu").returncode == 1
    assert diff(pool("gpu")) == (1, [("DaemonLost", "default/a"), ("NodeMoved", "gpu")])


def test_a_label_that_would_cost_a_required_daemon_waits_until_it_is_reverted(cluster, run, join):
    agent = join(daemon_set("a", terms=[term(("new", "NotIn", "yes"))]), pool("edge", requires=["a"]))
    pod, path = cluster.wait_for_pod("default/a", agent.name), cluster.path_of(pool("edge"))
    cluster.patch(path, {"spec": {"labels": {**NEW, "harmless": "yes"}}})
    assert "would take a required daemon off" in messages(agent.wait_for_code("PoolChangeHeld"))
    wait_for(lambda: "harmless" in cluster.labels(agent.name), "the other label")
    wait_for(lambda: "PoolChangeHeld" in cluster.kubectl("get", "nodereports").stdout, "the report")
    cluster.patch(path, {"spec": {"labels": {"new": None}}})
    wait_for(lambda: not agent.status()["warnings"], "the hold to clear")
    assert "new" not in cluster.labels(agent.name)
    assert cluster.wait_for_pod("default/a", agent.name)["metadata"]["uid"] == pod["metadata"]["uid"]


@pytest.mark.parametrize("by", ["apply", "kubectl"])
def test_of_pools_that_are_created_together_the_preferred_one_is_joined(cluster, start_agent, run, by):
    cluster.add_node(node(name := unique_name()))
    settle = {"daemon.reconciler.POOL_SETTLE_SECONDS": 6 if by == "kubectl" else 0}
    agent = start_agent(name, command=hurried.command(settle))
    agent.wait_for_code("NoPools")
    if by == "apply":
        assert run("apply", pool("all"), pool("edge", priority=1), "--no-wait").returncode == 0
    else:
        cluster.create(pool("all"))
        agent.wait_for_code("JoinPending")
        cluster.create(pool("edge", priority=1))
    agent.wait_for_state("Ready", "edge")


def test_a_node_waits_for_the_labels_of_its_cloud(cluster, start_agent):
    cluster.create(
        pool("arm", priority=2, terms=[term(("kubernetes.io/arch", "In", "arm64"), ("zone", "Exists"))])
    )
    cluster.create(pool("big", priority=1, terms=[term((INSTANCE_TYPE, "In", "big"))]))
    cluster.create(pool("all"))
    uninitialized = taint("node.cloudprovider.kubernetes.io/uninitialized=true:NoSchedule")
    cluster.add_node(node(name := unique_name(), taints=[uninitialized]))
    agent = start_agent(name)
    assert f"pool big: it depends on {INSTANCE_TYPE}" in messages(agent.wait_for_code("LabelsNotFinal"))
    cluster.patch_node(name, labels={INSTANCE_TYPE: "big"}, taints=[])
    agent.wait_for_state("Ready", "big")


@pytest.mark.parametrize("emptied", [pool("edge", labels={}), pool("edge")])
def test_apply_can_take_the_last_label_off_a_pool(cluster, run, emptied):
    for each in (pool("edge", labels=NEW), emptied):
        result = run("apply", each, "--no-wait")
        assert result.returncode == 0, result.stdout
    assert not cluster.get(cluster.path_of(emptied)).get("spec", {}).get("labels")


def test_a_member_stays_and_names_the_better_pool(cluster, join):
    agent = join(pool("edge"))
    cluster.create(pool("better", priority=1))
    assert agent.wait_for_code("PreferredPoolAvailable")["pool"] == "edge"
    wait_for(lambda: "PreferredPoolAvailable" in cluster.kubectl("get", "nodereports").stdout, "the report")


def test_a_changed_label_that_a_required_daemon_selects_closes_the_pool(diff, join):
    join(daemon_set("a", nodeSelector=NEW), pool("edge", requires=["a"], labels=NEW))
    assert diff(pool("edge", requires=["a"], labels={"new": "no"})) == (1, [("PoolLost", "edge")])


def test_an_annotation_that_an_apply_keeps_still_counts(cluster, run, diff):
    cluster.add_node(node("pi", arch="arm64"))
    assert (
        run("apply", daemon_set("a", nodeSelector={"kubernetes.io/arch": "amd64"}), "--no-wait").returncode
        == 0
    )
    cluster.kubectl("annotate", "daemonset", "a", "nodemuster.io/platforms=linux/amd64")
    assert diff(daemon_set("a")) == (1, [("DaemonBroken", "default/a")])
    assert run("apply", daemon_set("a"), "--no-wait", "--force").returncode == 0
    assert (
        "nodemuster.io/platforms" in cluster.get(cluster.path_of(daemon_set("a")))["metadata"]["annotations"]
    )


def test_a_field_that_kubectl_apply_would_remove_is_not_kept(cluster, diff, tmp_path):
    cluster.add_node(node("n", taints=[TAINT]))
    cluster.kubectl(
        "create",
        "--save-config",
        "-f",
        save(tmp_path / "old.yaml", daemon_set("a", tolerations=TOLERATE_ALL)),
    )
    cluster.wait_for_pod("default/a", "n")
    assert diff(daemon_set("a")) == (1, [("DaemonLost", "default/a")])
    cluster.kubectl("apply", "-f", save(tmp_path / "new.yaml", daemon_set("a")))
    wait_for(lambda: not cluster.daemon_pods(), "the rollout to take the pod")


def test_a_taint_that_the_policy_forbids_is_a_refused_write(cluster, run, diff):
    policy = next(yaml.safe_load_all((PROJECT / "configs/kubernetes/policy.yaml").read_text()))
    cluster.add_node(member("n", "edge"))
    cluster.create(pool("edge"))
    cluster.create(policy)
    try:
        assert diff(pool("edge", taints=[TAINT])) == (0, [])
        result = run("diff", pool("edge", taints=[taint("dedicated:NoSchedule")]))
    finally:
        cluster.delete(policy)
    assert result.returncode == 1 and "taint dedicated; add it to allowedTaints" in result.stdout


@pytest.mark.parametrize(
    "tighter", [enforcing("tight", "restricted"), quota("tight", {"pods": "1"})], ids=["security", "quota"]
)
def test_a_rule_that_refuses_the_next_pod_breaks_a_running_daemon(cluster, run, diff, tighter):
    cluster.add_namespace("tight")
    cluster.create(daemon_set("a", namespace="tight"))
    for name in ("n0", "n1"):
        cluster.add_node(node(name))
        cluster.run_pod(cluster.wait_for_pod("tight/a", name))
    assert diff(tighter) == (1, [("DaemonBroken", "tight/a")])
    assert run("apply", tighter, "--no-wait").returncode == 1


def test_a_move_stops_a_pod_that_predates_a_taint(cluster, run, join):
    agent = join(daemon_set("a", nodeSelector=NEW), pool("edge", labels=NEW, priority=1), pool("plain"))
    cluster.wait_for_pod("default/a", agent.name)
    cluster.patch_node(agent.name, taints=[taint("later:NoSchedule")])
    assert "stops default/a" in run("move", agent.name, "--to", "plain", "--dry-run").stdout


def test_a_wait_says_why_the_new_pool_is_not_ready(run, join):
    agent = join(
        daemon_set("a", nodeSelector=NEW), pool("edge", priority=1), pool("new", requires=["a"], labels=NEW)
    )
    result = run("move", agent.name, "--to", "new", "--wait")
    assert (
        result.returncode == 0
        and f"done; {agent.name} is Joined" in result.stderr
        and "default/a" in result.stderr
    )


def test_a_wait_that_is_overtaken_says_so(cluster, run):
    cluster.add_node(member("n", "edge"))
    cluster.create(pool("other"))
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(run, "move", "n", "--to", "other", "--wait")
        wait_for(lambda: "nodemuster.io/requested-pool" in cluster.annotations("n"), "the request")
        run("move", "n", "--to", "none")
        result = waiting.result()
    assert result.returncode == 3 and "a later request, for none, took its place" in result.stderr
    assert "request stands" not in result.stderr


def test_a_label_of_both_the_pool_and_the_config_outlasts_a_move(
    plane, cluster, run, join, start_agent, tmp_path
):
    first = join(pool("edge", labels=NEW, priority=1), pool("plain"))
    first.stop()
    (config := tmp_path / "config.yaml").write_text("labels: {new: 'yes'}")
    history = NodeHistory(plane, first.name)
    start_agent(first.name, f"--config={config}")
    assert run("move", first.name, "--to", "plain", "--wait").returncode == 0
    assert all(each["metadata"]["labels"].get("new") == "yes" for each in history.versions())


def test_an_interrupted_prune_says_what_it_did(plane, cluster):
    for number in range(150):
        cluster.create(member(f"n{number}", "edge"))
    command = [
        sys.executable,
        "-m",
        "tests.lab.hurried",
        '{"fleet.prune.removal._NODES_AT_ONCE": 1}',
        "prune",
    ]
    with changes_after(plane, cluster.node("n0")) as changes:
        process = subprocess.Popen(
            [*command, "--pool-labels", f"--kubeconfig={plane.kubeconfig}"], stderr=subprocess.PIPE, text=True
        )
        next(changes)
        process.send_signal(signal.SIGINT)
    assert "interrupted after pruning" in process.communicate()[1] and process.returncode == 130
