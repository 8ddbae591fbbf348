import pytest

from agent.core.results.reasons import Code, Reason
from tests.lab.agents import codes, messages
from tests.lab.judging import judge, judge_pool
from tests.lab.objects import (
    STARTUP_TAINT,
    TOLERATE_ALL,
    container,
    daemon_set,
    member,
    node,
    pool,
    taint,
    term,
)

NODE = node("n", cpu="1")
TIER = {"example.com/tier": "edge"}


def test_a_daemon_that_selects_the_pools_label_is_counted_before_joining():
    daemon = daemon_set("a", nodeSelector=TIER, requests={"cpu": "100m"})
    verdict = judge_pool(NODE, daemon, pool("edge", requires=["a"], labels=TIER))
    assert (verdict["admitted"], verdict["starts"], verdict["overhead"]["cpuMillis"]) == (
        "yes",
        ["default/a"],
        100,
    )


def test_joining_stops_by_label_but_not_by_taint():
    outside = daemon_set("outside", terms=[term(("example.com/tier", "DoesNotExist"))])
    edge = pool("edge", labels=TIER, taints=[taint("nodemuster.io/dedicated:NoSchedule")])
    assert judge_pool(NODE, outside, daemon_set("intolerant"), edge)["stops"] == ["default/outside"]


def test_the_pools_own_taint_can_keep_its_daemon_off():
    edge = pool("edge", requires=["a"], taints=[taint("nodemuster.io/dedicated=edge:NoSchedule")])
    verdict = judge_pool(NODE, daemon_set("a"), edge)
    assert (verdict["admitted"], codes(verdict)) == ("no", {"TaintNotTolerated"})


def test_terms_do_not_see_a_pools_labels():
    circular = pool("edge", labels=TIER, terms=[term(("example.com/tier", "Exists"))])
    for subject in (NODE, member("n", "edge", pool_labels=TIER), member("n", "other", pool_labels=TIER)):
        assert codes(judge_pool(subject, circular)) == {"PoolTermsMismatch"}


def test_transient_taints_are_ignored_for_admission_only():
    new = node("n", taints=[taint("node.kubernetes.io/not-ready:NoSchedule")])
    verdict = judge(new, daemon_set("a"), pool("edge", requires=["a"]))
    assert (verdict["daemonSets"][0]["targeted"], verdict["pools"][0]["admitted"]) == (False, "yes")


def test_an_extended_resource_that_is_not_there_yet_is_deferred():
    daemon = daemon_set("a", containers=[container(limits={"nvidia.com/gpu": 2})])
    verdict = judge_pool(NODE, daemon, pool("gpu", requires=["a"]))
    assert (verdict["admitted"], codes(verdict)) == ("yes", {"ResourceDeferred"})
    too_few = node("n", **{"nvidia.com/gpu": "1"})
    assert judge_pool(too_few, daemon, pool("gpu", requires=["a"]))["admitted"] == "no"


def test_a_required_daemon_behind_the_startup_taint_is_a_deadlock():
    gated, edge = node("n", taints=[STARTUP_TAINT]), pool("edge", requires=["a"])
    assert codes(judge_pool(gated, daemon_set("a"), edge)) == {"StartupTaintDeadlock"}
    verdict = judge_pool(gated, daemon_set("a", tolerations=TOLERATE_ALL), daemon_set("later"), edge)
    assert (verdict["admitted"], verdict["overhead"]["pods"]) == ("yes", 2)


@pytest.mark.parametrize(("required", "admitted"), [(["a"], "yes"), (["a", "b"], "no")])
def test_only_required_daemons_decide_fit(required, admitted):
    daemons = [daemon_set(name, requests={"cpu": "600m"}) for name in "ab"]
    verdict = judge_pool(NODE, *daemons, pool("edge", requires=required))
    assert (verdict["admitted"], codes(verdict)) == (admitted, {"OverheadExceedsAllocatable"})
    assert bool(verdict["warnings"]) is (admitted == "yes")


def test_one_daemon_of_a_selector_is_enough():
    variants = [
        daemon_set(f"cni-{arch}", labels={"app": "cni"}, nodeSelector={"kubernetes.io/arch": arch})
        for arch in ("arm64", "amd64")
    ]
    edge = pool("edge", requiredDaemonSets=[{"selector": {"matchLabels": {"app": "cni"}}}])
    assert judge_pool(NODE, *variants, edge)["admitted"] == "yes"
    refusal = judge_pool(node("n", arch="riscv64"), *variants, edge)
    assert (
        refusal["admitted"] == "no" and "cni-arm64" in messages(refusal) and "cni-amd64" in messages(refusal)
    )


def test_a_missing_daemon_is_a_no_unless_the_list_was_not_read():
    edge = pool("edge", requires=["kube-system/a"])
    verdict = judge_pool(NODE, daemon_set("a"), edge)
    assert (verdict["admitted"], codes(verdict)) == ("no", {"RequiredDaemonSetMissing"})
    assert "did you mean default/a?" in messages(verdict)
    assert judge_pool(NODE, edge, daemons_gap=Reason(Code.API_FORBIDDEN, "denied"))["admitted"] == "unknown"


def test_a_fact_that_nobody_has_read_is_unknown():
    edge = pool("edge", terms=[term(("nodemuster.io/page-size", "In", "4096"))])
    assert judge_pool(NODE, edge)["admitted"] == "unknown"
    assert judge_pool(node("n", {"nodemuster.io/page-size": "65536"}), edge)["admitted"] == "no"


def test_someone_elses_label_is_never_overwritten():
    verdict = judge_pool(node("n", {"example.com/tier": "cloud"}), pool("edge", labels=TIER))
    assert (verdict["admitted"], codes(verdict)) == ("no", {"LabelConflict"})


def test_pools_are_ordered_by_priority_and_then_name():
    pools = judge(NODE, pool("b"), pool("z", priority=1), pool("a"))["pools"]
    assert [each["name"] for each in pools] == ["z", "a", "b"]


@pytest.mark.parametrize(("key", "item"), [("platforms", "linux/amd64"), ("needs", "kubernetes.io/os")])
def test_an_annotation_past_the_size_limit_is_unknown(key, item):
    daemon = daemon_set("a", annotations={f"nodemuster.io/{key}": ",".join([item] * 400)})
    verdict = judge_pool(NODE, daemon, pool("edge", requires=["a"]))
    assert verdict["admitted"] == "unknown" and "longer than 4096 characters" in messages(verdict)
