"""What `check --cluster` and `why` make of a cluster's pods, Events and answers to a dry run."""

import json

import pytest

from tests.lab.agents import codes, messages, nodemuster
from tests.lab.objects import (
    container,
    daemon_set,
    enforcing,
    manifest,
    member,
    node,
    pod,
    pool,
    quota,
    refusing_policy,
    save,
)
from tests.lab.waiting import wait_for

CRASHING = {
    "ready": False,
    "containerStatuses": [
        {
            "name": "main",
            "image": "i",
            "imageID": "",
            "ready": False,
            "restartCount": 3,
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"exitCode": 2}},
        }
    ],
}


@pytest.fixture
def plane(full_plane):
    return full_plane


@pytest.fixture
def command(plane):
    return lambda *arguments, user=None: nodemuster(
        *arguments, f"--kubeconfig={plane.kubeconfig_as(user) if user else plane.kubeconfig}"
    )


@pytest.fixture
def verdicts(command):
    """Of the first daemon, by node. The summary must give the same exit status."""

    def read(*flags, **options):
        result = command("check", "--cluster", "-ojson", *flags, **options)
        assert command("check", "--cluster", "--summary", *flags, **options).returncode == result.returncode
        return {each["name"]: each["daemonSets"][0] for each in json.loads(result.stdout)["nodes"]}

    return read


def requests(plane, mark, verb, resource):
    return [
        each
        for each in plane.audit(mark)
        if (each["verb"], each.get("objectRef", {}).get("resource")) == (verb, resource)
    ]


def test_a_failing_pod_is_a_no_unless_its_node_is_offline(cluster, command, verdicts, tmp_path):
    for name in "abc":
        cluster.add_node(node(name))
    cluster.create(daemon_set("d"))
    cluster.run_daemon("default/d", "b", "c", **CRASHING)
    cluster.run_daemon("default/d", "a")
    cluster.set_node_ready("c", "Unknown")
    found = verdicts()
    assert [(each["runs"], each["observed"]["state"]) for each in found.values()] == [
        ("yes", "Ready"),
        ("no", "Failing"),
        ("yes", "Offline"),
    ]
    assert found["b"]["observed"]["pod"] in messages(found["b"])
    why = command("why", "default/d")
    assert why.returncode == 1 and "1 node: failing: " in why.stdout and "1 node: offline: " in why.stdout
    assert [command("why", f"--node={name}").returncode for name in "abc"] == [0, 1, 0]

    same, mended = daemon_set("d"), daemon_set("d", containers=[container(args=["--mended"])])
    for each, runs in ((same, "no"), (mended, "yes")):
        assert verdicts("-f", save(tmp_path / "d.yaml", each))["b"]["runs"] == runs


def test_a_ready_pod_turns_a_prediction_into_a_warning_and_why_explains_the_next_node(
    cluster, command, verdicts
):
    cluster.add_node(node("a"))
    cluster.create(daemon_set("d", hostPID=True))
    cluster.run_daemon("default/d", "a")
    cluster.apply(enforcing("default", "baseline"))
    wait_for(lambda: codes(verdicts()["a"]) == {"PodSecurityViolated"}, "the warning")
    assert verdicts()["a"]["runs"] == verdicts("--no-dry-run")["a"]["runs"] == "yes"

    for name in "bc":
        cluster.add_node(node(name))
    wait_for(lambda: verdicts("--no-dry-run")["b"]["creatable"] == "no", "the controller's Event")
    said = command("why").stdout
    assert "2 nodes: not created: " in said and 'violates PodSecurity "baseline:latest"' in said
    assert "namespace default enforces baseline, and the pod uses hostPID" in said


def test_a_declared_need_stays_a_no_beside_a_ready_pod(cluster, verdicts):
    cluster.add_node(node("a"))
    cluster.create(daemon_set("d", annotations={"nodemuster.io/needs": "example.com/fast"}))
    cluster.run_daemon("default/d", "a")
    assert verdicts()["a"]["runs"] == "no"


def test_a_daemons_own_pod_is_not_in_its_way(cluster, command, verdicts, tmp_path):
    def greedy(cpu="3", **more):
        ports = [{"containerPort": 80, "hostPort": 80}]
        return daemon_set("d", containers=[container(requests={"cpu": cpu}, ports=ports, **more)])

    cluster.add_node(node("a", pods="1"))
    path = cluster.path_of(cluster.create(quota("default", {"pods": "1", "cpu": "3"})))
    cluster.create(greedy())
    cluster.run_daemon("default/d", "a")
    wait_for(lambda: cluster.get(path)["status"].get("used", {}).get("pods") == "1", "the quota's count")
    newer = save(tmp_path / "newer.yaml", greedy(args=["new"]))
    assert codes(verdicts()["a"]) == codes(verdicts("-f", newer)["a"]) == set()
    assert command("diff", "-f", newer).returncode == 0
    larger = save(tmp_path / "larger.yaml", greedy("3100m"))
    assert (
        codes(verdicts("-f", larger)["a"]) == {"QuotaExceeded"}
        and command("diff", "-f", larger).returncode == 1
    )


def test_the_dry_run_is_asked_once_and_needs_a_permission(plane, cluster, verdicts, command, tmp_path):
    for each in (*refusing_policy("default", "not today"), node("a"), node("b")):
        (cluster.add_node if each["kind"] == "Node" else cluster.create)(each)
    file = ("-f", save(tmp_path / "d.yaml", daemon_set("d")))
    wait_for(lambda: "not today" in command("check", "--cluster", *file).stdout, "the policy")
    assert "not today" in messages(verdicts(*file)["a"])
    mark = plane.audit_mark()
    assert command("check", "--cluster", *file).returncode == 1
    (asked,) = wait_for(lambda: requests(plane, mark, "create", "pods"))
    assert "dryRun=All" in asked["requestURI"]
    cluster.grant("viewer", ["get", "list"], "nodes", "daemonsets", "pools")
    for verdict in (verdicts(*file, "--no-dry-run")["a"], verdicts(*file, user="viewer")["a"]):
        assert verdict["runs"] == "yes" and "dry-run" in verdict["unchecked"]
    assert {"quota", "other-pods"} <= set(verdict["unchecked"]) and verdict["observed"] is None


def test_an_object_in_the_same_files_counts_as_present(cluster, verdicts, tmp_path):
    cluster.add_node(node("a"))
    daemon = daemon_set(
        "d", serviceAccountName="a", containers=[container(envFrom=[{"secretRef": {"name": "s"}}])]
    )
    assert codes(verdicts("-f", save(tmp_path / "d.yaml", daemon))["a"]) == {
        "ServiceAccountMissing",
        "ConfigMissing",
    }
    whole = save(tmp_path / "d.yaml", daemon, manifest("ServiceAccount", "a"), manifest("Secret", "s"))
    assert verdicts("-f", whole)["a"]["runs"] == "yes"


def test_the_summary_reads_only_the_pods_of_daemons_in_trouble(plane, cluster, command):
    for name in "abc":
        cluster.add_node(node(name))
    for name in ("well", "ill", "stranded"):
        cluster.create(daemon_set(name))
        cluster.run_daemon(f"default/{name}", *{"well": "abc", "ill": "a", "stranded": "ab"}[name])
    cluster.run_daemon("default/ill", "b", **CRASHING)
    cluster.set_node_ready("c", "Unknown")
    mark = plane.audit_mark()
    assert "default/ill: cannot run on 1 node (b)" in command("check", "--cluster", "--summary").stdout
    read = [each["requestURI"] for each in requests(plane, mark, "list", "pods")]
    assert len(read) == 2 and "spec.nodeName%3Dc" in read[0] and "app%3Dill" in read[1]


def test_the_summary_names_a_deleted_pool_and_a_node_that_every_pool_refuses(cluster, command):
    cluster.add_node(member("orphan", "gone"))
    cluster.add_node(node("outsider"))
    cluster.create(pool("gpu", requires=["driver"]))
    printed = command("check", "--cluster", "--summary").stdout
    assert "pool gone: degraded on 1 node (orphan)" in printed
    assert "every pool: refused on 1 node (outsider)" in printed


def test_why_covers_full_and_untargeted_nodes_and_only_reads(plane, cluster, command):
    for name in ("full-1", "full-2"):
        cluster.add_node(node(name, {"tier": "edge"}))
        cluster.create(pod(f"hog-{name}", name, requests={"cpu": "4"}))
    cluster.add_node(node("cloud"))
    cluster.create(daemon_set("d", requests={"cpu": "1"}, nodeSelector={"tier": "edge"}))
    mark = plane.audit_mark()
    printed = wait_for(
        lambda: (out := command("why", "d").stdout) and "2 nodes: not scheduled" in out and out
    )
    assert "Insufficient cpu" in printed and "so 0 is free" in printed
    assert "1 node: not targeted: nodeSelector tier must be edge" in printed
    assert {each["verb"] for each in plane.audit(mark)} <= {"get", "list"}
    missing = command("why", "default/e")
    assert missing.returncode == 2 and "did you mean default/d?" in missing.stderr
    cluster.grant("viewer", ["get", "list"], "nodes", "daemonsets")
    assert command("why", "d", user="viewer").returncode == 3


def test_a_saved_manifest_keeps_its_pods_evidence_unless_it_differs(cluster, verdicts, tmp_path):
    def probed(**more):
        return daemon_set("d", containers=[container(livenessProbe={"httpGet": {"port": 80}}, **more)])

    cluster.add_node(node("a"))
    cluster.create(probed(imagePullPolicy="Always"))
    cluster.run_daemon("default/d", "a", **CRASHING)
    for each, runs in ((probed(imagePullPolicy="Always"), "no"), (probed(), "yes")):
        assert verdicts("-f", save(tmp_path / "d.yaml", each))["a"]["runs"] == runs


def test_a_kept_pod_that_fails_is_a_problem_and_a_blind_user_is_not_told_otherwise(cluster, command):
    for name in "ab":
        cluster.add_node(node(name))
    cluster.create(daemon_set("d"))
    cluster.run_daemon("default/d", "a", **CRASHING)
    cluster.patch_node("a", taints=[{"key": "a", "effect": "NoSchedule"}])
    assert "default/d: cannot run on 1 node (a)" in command("check", "--cluster", "--summary").stdout
    cluster.grant("viewer", ["get", "list"], "nodes", "daemonsets", "pools")
    blind = command("check", "--cluster", "--summary", user="viewer").stdout
    assert "No problems" not in blind and "Not Ready: " in blind


def test_a_daemon_that_a_new_one_would_preempt_gets_the_no(cluster, command, tmp_path):
    cluster.add_node(node("a"))
    cluster.create(daemon_set("old", requests={"cpu": "3"}))
    cluster.run_daemon("default/old", "a")
    new = daemon_set("new", requests={"cpu": "3"}, priorityClassName="system-node-critical")
    result = command("check", "--cluster", "--summary", "-f", save(tmp_path / "new.yaml", new))
    assert result.returncode == 1 and "default/old: does not fit" in result.stdout


def test_diff_asks_the_server_and_counts_the_nodes_that_will_join(cluster, command, tmp_path):
    for name in "abc":
        cluster.add_node(node(name))
    joining = pool("p", labels={"tier": "a"}), daemon_set("d", nodeSelector={"tier": "a"})
    for room, status in (("3", 0), ("2", 1)):
        assert (
            command(
                "diff", "-f", save(tmp_path / "q.yaml", *joining, quota("default", {"pods": room}))
            ).returncode
            == status
        )
    for each in refusing_policy("default", "not today"):
        cluster.create(each)
    file = save(tmp_path / "d.yaml", daemon_set("d"))
    wait_for(lambda: "not today" in command("diff", "-f", file).stdout, "the policy")
    assert command("diff", "-f", file, "--no-dry-run").returncode == 0
