"""The agent's own use of the checks that need more than the DaemonSets, with the shipped grants."""

import pytest
import yaml

from tests.lab import hurried
from tests.lab.__init__ import PROJECT
from tests.lab.agents import codes, messages, unique_name
from tests.lab.objects import (
    STARTUP_TAINT,
    TOLERATE_ALL,
    daemon_set,
    limit_range,
    manifest,
    member,
    node,
    pod,
    pool,
    quota,
    refusing_policy,
)
from tests.lab.waiting import wait_for

TIER = {"example.com/tier": "edge"}
ACCOUNT = "system:serviceaccount:nodemuster-system:nodemuster-agent"


@pytest.fixture
def plane(full_plane):
    return full_plane


@pytest.fixture
def name():
    return unique_name()


@pytest.fixture
def start(plane, cluster, start_agent, name):
    def started(*, released_grants=False, **options):
        cluster.add_namespace("nodemuster-system")
        for each in yaml.safe_load_all((PROJECT / "configs/kubernetes/rbac.yaml").read_text()):
            if released_grants and each["kind"] == "ClusterRole":
                lists = [{**rule, "verbs": ["list"]} for rule in each["rules"][4:7]]
                each["rules"] = [*each["rules"][:4], *lists]
            cluster.apply(each)
        return start_agent(name, kubeconfig=plane.kubeconfig_as(ACCOUNT), **options)

    return started


def require(cluster, **spec):
    cluster.create(daemon_set("d", nodeSelector=TIER, tolerations=TOLERATE_ALL, **spec))
    cluster.create(pool("edge", requires=["d"], labels=TIER))


def test_it_waits_for_a_missing_account_and_reads_nothing_more_once_ready(plane, cluster, start, name):
    cluster.add_node(node(name))
    cluster.create(daemon_set("bystander", serviceAccountName="not-required"))
    require(cluster, serviceAccountName="a")
    agent = start(env={"NODEMUSTER_RESYNC_SECONDS": 1})
    assert agent.wait_for_code("ServiceAccountMissing")["state"] == "Pending"
    cluster.create(manifest("ServiceAccount", "a"))
    cluster.run_daemon("default/d", name)
    agent.wait_for_state("Ready")
    assert not any(
        "not-required" in each["requestURI"] or "secrets" in each["requestURI"] for each in plane.audit()
    )
    assert [each["requestURI"] for each in plane.audit() if each["responseStatus"]["code"] == 403] == []

    def read_since(mark):
        return [
            each["objectRef"]["resource"] for each in plane.audit(mark) if each["verb"] in ("get", "list")
        ]

    # A change to a DaemonSet makes it read the list again, but none of the objects that its pod needs.
    for number in range(2):
        mark = plane.audit_mark()
        cluster.create(daemon_set(f"new-{number}", nodeSelector={"example.com/nowhere": "yes"}))
        agent.wait_for(lambda status, number=number: len(status["daemonSets"]) == 3 + number, "the new one")
    assert set(read_since(mark)) - {"nodereports", "pods"} == {"daemonsets"}


def test_a_new_limit_range_is_seen_to_satisfy_a_quota(cluster, start, name):
    cluster.add_node(node(name))
    cluster.create(quota("default", {"limits.cpu": "5"}))
    require(cluster)
    agent = start(command=hurried.command(hurried.QUICK_RETRIES))
    assert agent.wait_for_code("QuotaNeedsResources")["state"] == "Pending"
    cluster.create(limit_range("default", default={"cpu": "100m"}))
    agent.wait_for_state("Joined", "edge")


def test_with_the_released_grants_it_joins_as_before(cluster, start, name):
    cluster.add_node(node(name))
    require(cluster, serviceAccountName="a")
    status = start(released_grants=True).wait_for_state("Joined", "edge")
    assert codes(status) == {"PodMissing"} and "service-account" in status["daemonSets"][0]["unchecked"]


def test_a_full_node_joins_only_once_its_pool_ignores_that_and_the_gate_quotes_the_scheduler(
    cluster, start, name
):
    cluster.add_node(node(name, taints=[STARTUP_TAINT]))
    cluster.create(pod("hog", name, requests={"cpu": "4"}))
    require(cluster, requests={"cpu": "1"})
    agent = start()
    assert agent.wait_for_code("NodeFull")["state"] == "Pending"
    cluster.patch(cluster.path_of(pool("edge")), {"spec": {"ignore": ["NodeFull"]}})
    status = agent.wait_for_code("PodUnschedulable")
    assert status["state"] == "Joined" and "Insufficient cpu" in messages(status)
    assert agent.get("/v1/gate").status == 503


def test_a_member_without_room_is_degraded_with_the_schedulers_words(cluster, start, name):
    cluster.add_node(member(name, "edge", pool_labels=TIER))
    cluster.create(pod("hog", name, requests={"cpu": "4"}))
    require(cluster, requests={"cpu": "1"})
    status = start().wait_for_code("PodUnschedulable")
    assert (status["state"], codes(status)) == ("Degraded", {"NodeFull", "PodUnschedulable"})


def test_the_gate_says_why_a_pod_was_never_created(cluster, start, name):
    for each in refusing_policy("default", "not today"):
        cluster.create(each)
    wait_for(
        lambda: cluster.raw("POST", "/api/v1/namespaces/default/pods?dryRun=All", pod("p", name))[0] == 422
    )
    cluster.add_node(node(name))
    require(cluster)
    status = start().wait_for_code("PodNotCreated")
    assert status["state"] == "Joined" and "not today" in messages(status)
    assert "not today" in wait_for(
        lambda: "PodNotCreated" in (said := cluster.condition(name)["message"]) and said
    )
