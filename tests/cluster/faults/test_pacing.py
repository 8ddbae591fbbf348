"""Whatever goes wrong, the agent does not answer with a hot loop. A slow machine only widens these gaps."""

import itertools

from tests.lab import objects
from tests.lab.agents import messages
from tests.lab.fault_proxy import answer
from tests.lab.ordeal import POOL, POOL_LABEL
from tests.lab.waiting import wait_for

ARCH = "nodemuster.io/arch"


def assert_doubling(calls, first):
    gaps = [later.time - earlier.time for earlier, later in itertools.pairwise(calls)]
    assert all(gap >= first * 2**number for number, gap in enumerate(gaps)), gaps


def test_reconnects_back_off(ordeal):
    ordeal.proxy.inject(answer(502))
    ordeal.start(timers={"kube.informer.RECONNECT_SECONDS": (0.05, 60)})
    assert_doubling(ordeal.proxy.wait_for_calls(5, resource="nodes"), 0.05)


def test_endless_conflicts_back_off_and_say_so(ordeal):
    ordeal.join(timers={"daemon.paced_writer.FAILURE_SECONDS": (0.05, 60)})
    mark = len(ordeal.proxy.calls)
    with ordeal.unharmed():
        ordeal.proxy.inject(answer(409), "patch")
        ordeal.add_pool_label()
        ordeal.wait_for_cause("WriteContested", "another writer", stale=False)
        assert_doubling(ordeal.proxy.wait_for_calls(9, "patch", since=mark)[5:], 0.05)


def test_controller_that_fights_over_a_label_is_named_and_backed_away_from(ordeal):
    ordeal.join(timers={"daemon.paced_writer.FIGHT_SECONDS": (0.25, 300)})
    cluster, name, mark = ordeal.cluster, ordeal.name, len(ordeal.proxy.calls)
    arch = cluster.labels(name)[ARCH]

    def undo():
        if cluster.labels(name)[ARCH] == arch:
            cluster.patch_node(name, labels={ARCH: "other"})
        return [call for call in ordeal.proxy.seen("patch", since=mark) if call.status == 200]

    wait_for(lambda: undo() and ordeal.agent.events() and "keeps undoing" in ordeal.agent.log.read_text())
    assert any(
        ARCH in event["event"] for event in ordeal.agent.events() if event.get("code") == "WriteContested"
    )
    assert_doubling(wait_for(lambda: len(writes := undo()) >= 5 and writes)[2:5], 0.25)
    assert cluster.labels(name)[POOL_LABEL] == POOL
    wait_for(lambda: cluster.labels(name)[ARCH] == arch, "the label to return once the fight is over")
    ordeal.prove_recovery()


def test_credential_that_may_not_write_taints_still_syncs_labels_and_names_the_cause(ordeal):
    cluster, name = ordeal.cluster, ordeal.name
    grant = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": name}}
    rules = [
        {
            "apiGroups": ["apps", "nodemuster.io"],
            "resources": ["daemonsets", "pools"],
            "verbs": ["list", "watch"],
        }
    ]
    cluster.create(grant | {"kind": "ClusterRole", "rules": rules})
    binding = {
        "roleRef": {"kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "User", "name": f"system:node:{name}"}],
    }
    cluster.create(grant | {"kind": "ClusterRoleBinding"} | binding)
    ordeal.add_objects()
    cluster.patch_node(name, taints=[objects.STARTUP_TAINT])
    mark = ordeal.plane.audit_mark()
    ordeal.start(
        kubeconfig=ordeal.plane.kubeconfig_as(f"system:node:{name}", "system:nodes"),
        timers={"daemon.paced_writer.REFUSAL_SECONDS": (1000, 2000)},
    )
    cluster.run_pod(cluster.wait_for_pod("default/logs", name))

    status = ordeal.wait_for_cause("WriteRefused", "not allowed to modify taints", stale=False)
    assert "run the agent as a DaemonSet" in messages(status)
    for _ in range(3):
        ordeal.wait_for_label(ordeal.add_pool_label())
    answers = [each["responseStatus"]["code"] for each in ordeal.plane.audit(mark) if each["verb"] == "patch"]
    assert answers.count(403) == 1
    assert cluster.taints(name) == [objects.STARTUP_TAINT]


def test_refused_write_is_tried_again_and_succeeds_once_it_is_allowed(ordeal):
    ordeal.join(timers={"daemon.paced_writer.REFUSAL_SECONDS": (0.1, 600)})
    mark = len(ordeal.proxy.calls)
    with ordeal.unharmed():
        ordeal.proxy.inject(answer(403), "patch")
        key = ordeal.add_pool_label()
        ordeal.wait_for_cause("WriteRefused", "HTTP 403", stale=False)
        assert_doubling(ordeal.proxy.wait_for_calls(3, "patch", since=mark), 0.1)
        ordeal.proxy.heal()
        ordeal.wait_for_label(key)
