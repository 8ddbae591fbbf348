"""What an agent asks of the API server when nothing is wrong."""

from tests.lab import objects, realistic
from tests.lab.cluster import POOLS, REPORTS
from tests.lab.fault_proxy import answer
from tests.lab.ordeal import POOL
from tests.lab.waiting import wait_for

RESYNC = {"NODEMUSTER_RESYNC_SECONDS": 1}


def test_reads_are_narrowed_to_the_own_node_and_daemon_sets_are_never_watched(ordeal):
    for index in range(20):
        ordeal.cluster.create(realistic.node(index))
    ordeal.join()
    reads = {
        (call.verb, call.resource, call.query.get("fieldSelector"))
        for call in ordeal.proxy.calls
        if call.verb in ("list", "watch")
    }
    own_node, own_pods = f"metadata.name={ordeal.name}", f"spec.nodeName={ordeal.name}"
    before_the_join = {("list", each, None) for each in ("limitranges", "resourcequotas", "priorityclasses")}
    own_events = {each for each in reads if each[1] == "events" and "involvedObject.uid=" in each[2]}
    assert reads - own_events - {("watch", "pods", own_pods), *before_the_join} == {
        ("list", "nodes", own_node),
        ("watch", "nodes", own_node),
        ("list", "pools", None),
        ("watch", "pools", None),
        ("list", "pods", own_pods),
        ("list", "daemonsets", None),
        ("list", "daemonprofiles", None),
    }


def test_idle_member_writes_nothing_and_reads_its_pods_from_the_cache(ordeal):
    ordeal.join(ordeal.state_dir, env=RESYNC)
    proxy, saved = ordeal.proxy, ordeal.folder / "state/status.json"
    wait_for(
        lambda: [each for each in ordeal.cluster.list(REPORTS) if each["status"]["state"] == "Ready"],
        "its report",
    )
    proxy.wait_for_calls(1, "list", "daemonsets", since=len(proxy.calls))
    mark, before = len(proxy.calls), saved.stat()
    lists = proxy.wait_for_calls(2, "list", "pods", since=mark)
    assert {call.query.get("resourceVersion") for call in lists} == {"0"}
    assert {call.resource for call in proxy.calls[mark:]} == {"daemonsets", "daemonprofiles", "pods"}
    assert not proxy.writes(mark)
    assert (saved.stat().st_ino, saved.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_cached_list_of_pods_is_checked_before_it_changes_anything(ordeal):
    ordeal.join(env=RESYNC)
    mark = len(ordeal.proxy.calls)
    with ordeal.unharmed():
        lagging = answer(200, {"metadata": {"resourceVersion": "1"}, "items": []})
        ordeal.proxy.inject(lagging, "list", "pods", where=lambda call: "resourceVersion" in call.query)
        ordeal.proxy.wait_for_calls(3, "list", "pods", since=mark)
        assert any(call.was_broken for call in ordeal.proxy.calls) and not ordeal.proxy.writes(mark)


def test_edits_that_cannot_matter_to_a_member_cause_no_read(ordeal):
    ordeal.join()
    cluster, mark = ordeal.cluster, len(ordeal.proxy.calls)
    cluster.patch(f"{POOLS}/{POOL}", {"metadata": {"annotations": {"example.com/note": "x"}}})
    cluster.patch_node(ordeal.name, annotations={"example.com/note": "x"})
    cluster.create(objects.pool("other"))
    ordeal.agent.wait_for(lambda status: len(status["pools"]) == 2, "the other pool's verdict")
    assert not ordeal.proxy.seen("list", "daemonsets", mark)
