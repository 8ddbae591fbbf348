from agent.cli.render_diff import describe
from agent.fleet.diff.comparison import diff
from tests.lab.judging import catalog, fleet
from tests.lab.objects import daemon_set, member, node, pool, taint, term

TIER = {"example.com/tier": "edge"}
AMD64_ONLY = {"nodemuster.io/platforms": "linux/amd64"}
MEMBERS = [member(f"pi-{n}", "edge-arm", pool_labels=TIER, arch="arm64") for n in range(14)]


def compare(nodes, present, applied):
    before = catalog(*present)
    return diff(fleet(nodes, before), before, catalog(*present, *applied))


def effects(result):
    return [(each.effect, each.subject, len(each.nodes)) for each in result.changes]


def test_a_narrowed_selector_takes_a_daemon_off_and_degrades_its_pool():
    present = [
        daemon_set("cni", namespace="kube-system"),
        pool("edge-arm", requires=["kube-system/cni"], labels=TIER),
    ]
    narrowed = daemon_set("cni", namespace="kube-system", nodeSelector={"kubernetes.io/arch": "amd64"})
    result = compare([*MEMBERS, node("vm")], present, [narrowed])
    assert result.answer == "no"
    assert (
        describe(result)[0]
        == "this change takes kube-system/cni off 14 nodes and degrades pool edge-arm on 14 nodes"
    )
    assert "kubernetes.io/arch must be amd64; this node has arm64" in describe(result)[2]


def test_applying_what_is_there_changes_nothing():
    present = [
        daemon_set("broken", annotations=AMD64_ONLY),
        pool("edge-arm", requires=["broken"]),
        pool("other"),
    ]
    result = compare([*MEMBERS, node("vm")], present, present)
    assert (result.answer, describe(result)) == ("yes", ["this change moves no daemon and no pool"])


def test_an_offline_node_loses_its_daemon_too():
    offline = node("n", taints=[taint("node.kubernetes.io/unreachable:NoSchedule")])
    result = compare([offline], [daemon_set("a")], [daemon_set("a", nodeSelector=TIER)])
    assert effects(result) == [("DaemonLost", "default/a", 1)]


def test_a_new_daemon_may_land_where_it_cannot_run():
    result = compare([*MEMBERS, node("vm")], [], [daemon_set("a", annotations=AMD64_ONLY)])
    assert effects(result) == [("DaemonBroken", "default/a", 14), ("DaemonGained", "default/a", 1)]


def test_keeping_a_daemon_off_nodes_where_it_cannot_run_is_no_loss():
    cured = daemon_set("a", annotations=AMD64_ONLY, nodeSelector={"kubernetes.io/arch": "amd64"})
    result = compare(MEMBERS, [daemon_set("a", annotations=AMD64_ONLY)], [cured])
    assert (result.answer, effects(result)) == ("yes", [("DaemonRepaired", "default/a", 14)])


def test_a_label_added_to_a_pool_reaches_members_and_a_removed_one_stays():
    present = [
        pool("edge-arm", labels=TIER),
        daemon_set("by-tier", nodeSelector=TIER),
        daemon_set("shy", terms=[term(("new", "DoesNotExist"))]),
    ]
    result = compare(MEMBERS, present, [pool("edge-arm", labels={"new": "x"})])
    assert effects(result) == [("DaemonLost", "default/shy", 14)]


def test_a_pools_new_taint_leaves_pods_running_but_a_dropped_toleration_does_not():
    dedicated = taint("nodemuster.io/dedicated:NoSchedule")
    assert not compare(
        MEMBERS, [pool("edge-arm"), daemon_set("a")], [pool("edge-arm", taints=[dedicated])]
    ).changes
    tolerant = daemon_set("a", tolerations=[{"operator": "Exists"}])
    result = compare([node("n", taints=[dedicated])], [tolerant], [daemon_set("a")])
    assert effects(result) == [("DaemonLost", "default/a", 1)]


def test_a_new_pool_brings_its_daemons_and_a_closed_one_is_lost():
    result = compare([node("n")], [daemon_set("a", nodeSelector=TIER)], [pool("edge", labels=TIER)])
    assert (result.answer, effects(result)) == (
        "yes",
        [("DaemonGained", "default/a", 1), ("PoolGained", "edge", 1)],
    )
    result = compare([node("n")], [pool("edge")], [pool("edge", requires=["missing"])])
    assert (result.answer, effects(result)) == ("no", [("PoolLost", "edge", 1)])


def test_a_malformed_annotation_makes_the_change_unknown():
    result = compare(
        [node("n")], [daemon_set("a")], [daemon_set("a", annotations={"nodemuster.io/needs": "a>=1"})]
    )
    assert (result.answer, effects(result)) == ("unknown", [("DaemonUnknown", "default/a", 1)])


def test_a_node_that_waits_for_its_network_loses_a_daemon_that_stops_tolerating_that():
    waiting = node("n", taints=[taint("node.kubernetes.io/not-ready:NoSchedule")])
    result = compare(
        [waiting], [daemon_set("cni", tolerations=[{"operator": "Exists"}])], [daemon_set("cni")]
    )
    assert effects(result) == [("DaemonLost", "default/cni", 1)]
