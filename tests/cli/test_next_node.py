"""`check`, `diff` and `init` also judge the nodes that are still to come."""

import pytest
import yaml

from tests.lab.agents import codes
from tests.lab.objects import (
    AUTOSCALER_TAINT,
    STARTUP_TAINT,
    container,
    daemon_set,
    karpenter_pool,
    machine,
    member,
    node,
    pool,
    taint,
    term,
)

ARCH, PAGES = "kubernetes.io/arch", "nodemuster.io/page-size"
AMD64_ONLY = {"nodemuster.io/platforms": "linux/amd64"}
SMALL_PAGES = {"nodemuster.io/needs": f"{PAGES}=4096"}
EDGE = pool("edge", requires=["cni"])


def effects(report):
    return {(each["effect"], each["subject"]) for each in report["changes"]}


@pytest.fixture
def inputs(shared_data):
    return shared_data / "inputs"


def test_dropping_a_toleration_that_new_nodes_need_loses_the_pool(commands):
    base = [member("a", "edge"), EDGE, daemon_set("cni", tolerations=[STARTUP_TAINT])]
    report = commands.json("diff", "--base", base, "-f", daemon_set("cni"), status=1)
    assert effects(report) == {("PoolLost", "edge")} and codes(report["changes"][0]) == {
        "StartupTaintDeadlock"
    }
    untainted = pool("edge", requires=["cni"], gate={"startsTainted": False})
    commands.run("diff", "--base", base, "-f", [daemon_set("cni"), untainted], status=0)


@pytest.mark.parametrize(
    ("sign", "status"),
    [
        ([], 0),
        ([pool("edge", requires=["cni"], gate={"startsTainted": True})], 1),
        ([member("b", "edge", taints=[AUTOSCALER_TAINT])], 1),
        ([member("b", "other", taints=[AUTOSCALER_TAINT]), pool("other")], 0),
        ([karpenter_pool("k", startupTaints=[STARTUP_TAINT])], 1),
    ],
)
def test_check_says_that_the_next_node_would_be_stranded_where_nodes_start_tainted(commands, sign, status):
    given = ("-f", [member("a", "edge"), EDGE, daemon_set("cni")], "-f", [*sign, daemon_set("cni")])
    assert ("would strand a new node" in commands.run("check", *given, status=status).stdout) == bool(status)
    assert bool(commands.json("check", *given, status=status).get("nextNodes")) == bool(status)
    assert bool(commands.json("check", *given, "--summary", status=status)["problems"]) == bool(status)


def test_a_daemon_may_name_more_startup_taints_than_are_in_use(commands):
    daemons = (
        daemon_set("a", tolerations=[STARTUP_TAINT, AUTOSCALER_TAINT]),
        daemon_set("b", tolerations=[AUTOSCALER_TAINT]),
    )
    commands.run("check", "-f", [member("n", "edge"), pool("edge", requires=["a", "b"]), *daemons], status=0)


def test_a_node_pool_is_judged_for_each_architecture_that_it_allows(commands):
    base = [
        node("a"),
        daemon_set("sensor", annotations=AMD64_ONLY),
        karpenter_pool("k", (ARCH, "In", "amd64")),
    ]
    wider = karpenter_pool("k", (ARCH, "In", "amd64", "arm64"))
    commands.run("check", "-f", base, status=0)
    [change] = commands.json("diff", "--base", base, "-f", wider, status=1)["changes"]
    assert (change["effect"], change["machines"]) == ("DaemonBroken", ["new arm64 nodes of k.karpenter.sh"])
    report = commands.json("check", "-f", base, "-f", wider, status=1)
    [sensor] = report["forecasts"][0]["daemonSets"]
    assert (sensor["lands"], sensor["runs"], codes(sensor)) == ("must", "no", {"PlatformMismatch"})
    assert (
        "cannot run on new arm64 nodes of k.karpenter.sh"
        in commands.run("check", "-f", base, "-f", wider).stdout
    )

    kept_off = daemon_set("sensor", annotations=AMD64_ONLY, nodeSelector={ARCH: "amd64"})
    commands.run("diff", "--base", base, "-f", [wider, kept_off], status=0)
    commands.run("check", "-f", base, "-f", [wider, kept_off], status=0)


@pytest.mark.parametrize(
    ("requirement", "selector"),
    [
        (("karpenter.azure.com/sku-name", "In", "Standard_D2s_v5"), {}),
        ((ARCH, "In", "amd64", "arm64"), {"karpenter.k8s.aws/instance-gpu-manufacturer": "nvidia"}),
    ],
)
def test_a_failure_on_a_machine_that_may_not_exist_only_warns(commands, requirement, selector):
    given = [
        node("a"),
        daemon_set("d", annotations=AMD64_ONLY, nodeSelector=selector),
        karpenter_pool("k", requirement),
    ]
    [daemon] = commands.json("check", "-f", given, status=0)["forecasts"][0]["daemonSets"]
    assert [each["code"] for each in daemon["warnings"]] == ["PlatformMismatch"]
    assert (
        "may land on new arm64" in commands.run("diff", "--base", given[:2], "-f", given[2], status=0).stdout
    )


@pytest.mark.parametrize(
    ("model", "status"),
    [("m7g.large", 1), ("g5g.xlarge", 1), ("a1.large", 1), ("g5.xlarge", 0), ("m7i-flex.large", 0)],
)
def test_an_aws_instance_type_tells_its_architecture(commands, model, status):
    added = karpenter_pool("k", ("node.kubernetes.io/instance-type", "In", model))
    commands.run(
        "diff", "--base", [node("a"), daemon_set("d", annotations=AMD64_ONLY)], "-f", added, status=status
    )


def test_a_gate_that_waits_for_a_driver_behind_the_startup_taint_strands_new_nodes(commands):
    folders = "/var/lib/kubelet/plugins_registry", "/var/lib/kubelet/plugins/disk.example.com"
    csi = daemon_set(
        "csi",
        volumes=[{"name": f"v{n}", "hostPath": {"path": each}} for n, each in enumerate(folders)],
        containers=[container(volumeMounts=[{"name": f"v{n}", "mountPath": f"/{n}"} for n in range(2)])],
    )
    base = [member("a", "edge"), csi, pool("edge", gate={"startsTainted": True})]
    waiting = pool("edge", gate={"startsTainted": True, "csiDrivers": ["disk.example.com"]})
    assert effects(commands.json("diff", "--base", base, "-f", waiting, status=1)) == {("PoolLost", "edge")}
    commands.run("check", "-f", base, "-f", waiting, "--machine", machine("b"), status=1)
    assert (
        "nodemuster.io/not-ready"
        in commands.run("check", "-f", base, "-f", waiting, "-opatch", status=1).stdout
    )
    csi["spec"]["template"]["spec"]["tolerations"] = [STARTUP_TAINT]
    commands.run("diff", "--base", base, "-f", waiting, status=0)


def test_a_gate_that_waits_for_a_device_plug_in_behind_the_startup_taint_strands_new_nodes(commands):
    def plugin(name, *tolerations):
        return daemon_set(
            name,
            volumes=[{"name": "v", "hostPath": {"path": "/var/lib/kubelet/device-plugins"}}],
            containers=[container(volumeMounts=[{"name": "v", "mountPath": "/v"}])],
            tolerations=list(tolerations),
        )

    def effects_of(resource, *plugins, status):
        base = [member("a", "edge"), *plugins, pool("edge", gate={"startsTainted": True})]
        waiting = pool("edge", gate={"startsTainted": True, "resources": [resource]})
        return effects(commands.json("diff", "--base", base, "-f", waiting, status=status))

    lost, other = {("PoolLost", "edge")}, plugin("fuse", STARTUP_TAINT)
    assert effects_of("nvidia.com/gpu", plugin("nvidia"), other, status=1) == lost
    assert effects_of("nvidia.com/gpu", plugin("gpu"), status=1) == lost
    assert not effects_of("nvidia.com/gpu", plugin("nvidia", STARTUP_TAINT), plugin("fuse"), status=0)
    assert not effects_of("nvidia.com/gpu", plugin("gpu"), other, status=0)
    assert not effects_of("hugepages-2Mi", plugin("gpu"), status=0)


def test_pinning_a_pool_to_its_members_names_closes_it(commands):
    pinned = pool("edge", terms=[term(("kubernetes.io/hostname", "In", "a"))])
    report = commands.json("diff", "--base", [member("a", "edge"), pool("edge")], "-f", pinned, status=1)
    assert effects(report) == {("PoolLost", "edge")}
    commands.run("diff", "--base", [member("a", "edge"), pinned], "-f", daemon_set("d"), status=0)


def test_init_requires_of_a_new_architecture_no_daemon_that_lacks_it(commands):
    pools, _ = drafted(commands, [node("a"), daemon_set("cni"), daemon_set("sensor", annotations=AMD64_ONLY)])
    assert [each["name"] for each in pools[-1]["spec"]["requiredDaemonSets"]] == ["cni"]


def test_karpenter_picks_a_size_and_no_fact_of_its_machines_is_guessed(commands):
    large = daemon_set("d", requests={"cpu": "2", "memory": "1Gi"}, annotations=SMALL_PAGES)
    given = [node("a", {PAGES: "4096"}), large, karpenter_pool("k"), pool("edge", requires=["d"])]
    assert commands.json("check", "-f", given, status=0)["forecasts"][0]["warnings"] == []


def test_the_forecast_warns_of_refused_nodes_and_of_a_taint_that_karpenter_does_not_know(commands):
    def warnings(*given, status):
        report = commands.json("check", "-f", [node("a", {"zone": "x"}), *given], status=status)
        return {each["code"]: each["message"] for each in report["forecasts"][0]["warnings"]}

    gated, own = karpenter_pool("k", startupTaints=[STARTUP_TAINT]), taint("nodemuster.io/own:NoSchedule")
    elsewhere = pool("edge", terms=[term(("zone", "In", "x"))])
    assert "30 days" in warnings(gated, elsewhere, status=1)["NewNodesRefused"]
    assert warnings(karpenter_pool("k"), elsewhere, status=0) == {}
    assert list(warnings(gated, pool("edge", taints=[own]), status=0)) == ["TaintNotInNodePool"]
    assert warnings(karpenter_pool("k", taints=[own]), pool("edge", taints=[own]), status=0) == {}


def test_diff_judges_the_nodes_and_machines_that_the_files_add_or_change(commands):
    base = [
        node("a", {"tier": "edge"}),
        daemon_set("d", annotations=AMD64_ONLY),
        daemon_set("e", nodeSelector={"tier": "edge"}),
    ]

    def compare(*given, status):
        return effects(commands.json("diff", "--base", base, "-f", list(given), status=status))

    assert compare(base[0], status=0) == set()
    assert compare(node("b"), status=0) == {("DaemonGained", "default/d")}
    assert (
        compare(node("b", arch="arm64"), status=1)
        == compare(machine("b"), status=1)
        == {("DaemonBroken", "default/d")}
    )
    assert compare(node("a"), status=1) == {("DaemonLost", "default/e")}
    base.append(pool("edge", terms=[term(("tier", "Exists"))]))
    assert ("NodeRefused", "*") in compare(node("b"), status=1)
    assert (
        "leaves 1 new machine without a pool" in commands.run("diff", "--base", base, "-f", node("b")).stdout
    )


def test_a_change_is_judged_on_the_machines_of_the_base(commands):
    base = [machine("pi", {PAGES: "16384"}), daemon_set("d")]
    report = commands.json("diff", "--base", base, "-f", daemon_set("d", annotations=SMALL_PAGES), status=1)
    assert report["changes"][0]["machines"] == ["pi"]


@pytest.mark.parametrize(
    ("case", "effect"), [("dropped-toleration", "PoolLost"), ("karpenter-arm64", "DaemonBroken")]
)
def test_the_reference_changes_are_not_safe(commands, inputs, case, effect):
    report = commands.json(
        "diff", "--base", inputs / case / "base.yaml", "-f", inputs / case / "pr.yaml", status=1
    )
    assert [each["effect"] for each in report["changes"]] == [effect]


def test_no_boot_taint_of_the_reference_keeps_a_node_from_the_best_pool(commands, inputs):
    nodes = commands.json("check", "-f", inputs / "boot-taints.yaml")["nodes"]
    assert {each["name"] for one in nodes for each in one["pools"] if each["admitted"] != "yes"} == set()


def test_a_node_that_can_have_no_agent_is_not_refused(commands):
    given = [
        node("win", {"kubernetes.io/os": "windows"}),
        pool("edge", terms=[term(("kubernetes.io/os", "In", "linux"))]),
    ]
    assert commands.json("check", "-f", given, "--summary", status=0)["problems"] == []
    given[0] = node("vm", {"kubernetes.io/os": "linux"})
    given[1]["spec"]["nodeSelectorTerms"] = []
    assert commands.json("check", "-f", given, "--summary")["problems"][0]["subject"] == "every pool"


def drafted(commands, fleet):
    result = commands.run("init", "-f", fleet, status=0)
    return list(yaml.safe_load_all(result.stdout)), result.stderr


def test_init_gives_an_unforeseen_machine_a_pool_and_a_broken_one_none(commands):
    group, gpu = "eks.amazonaws.com/nodegroup", {"nvidia.com/gpu.present": "true"}
    daemons = [
        daemon_set("cni"),
        daemon_set("edr", nodeSelector={group: "general"}),
        daemon_set("gpu", nodeSelector=gpu, requests={"cpu": "2"}),
    ]
    pools, _ = drafted(
        commands, [node("vm", {group: "general"}), node("gpu", {group: "gpu", **gpu}), *daemons]
    )
    by_name = {
        each["metadata"]["name"]: [one["name"] for one in each["spec"]["requiredDaemonSets"]]
        for each in pools
    }

    def required_of(new):
        joins = commands.json("check", "-f", [*pools, *daemons], "--machine", new)["machines"][0]["joins"]
        return joins and by_name[joins]

    assert (
        required_of(node("new", {group: "general-v2"})) == required_of(node("new", arch="riscv64")) == ["cni"]
    )
    assert required_of(node("new", {group: "gpu-v2", **gpu})) == ["cni", "gpu"]
    assert required_of(node("new", {group: "gpu", **gpu}, cpu="1")) is None


def test_init_splits_by_the_fact_that_decides_and_requires_the_daemon_where_it_runs(commands):
    def pi(name, pages, atomics):
        return node(name, {PAGES: pages, "nodemuster.io/atomics": atomics}, arch="arm64")

    fleet = [
        pi("pi-4", "4096", "false"),
        pi("pi-5", "16384", "true"),
        daemon_set("logs", annotations=SMALL_PAGES),
    ]
    pools = {each["metadata"]["name"]: each["spec"] for each in drafted(commands, fleet)[0]}
    assert [len(pools[name]["requiredDaemonSets"]) for name in ("arm64", "arm64-page-size-16384")] == [1, 0]
    assert "atomics" not in str(pools)


def test_init_says_what_the_startup_taint_would_need(commands):
    _, said = drafted(
        commands, [node("a"), daemon_set("cni", tolerations=[STARTUP_TAINT]), daemon_set("logs")]
    )
    assert "{key: nodemuster.io/not-ready, operator: Exists, effect: NoSchedule} to default/logs;" in said
    assert (
        "toleration" not in drafted(commands, [node("a"), daemon_set("cni", tolerations=[STARTUP_TAINT])])[1]
    )


def test_init_does_not_require_the_agent_itself(commands):
    agent = daemon_set("nodemuster")
    labels = {"app.kubernetes.io/name": "nodemuster", "app.kubernetes.io/component": "agent"}
    agent["spec"]["template"]["metadata"]["labels"] |= labels
    pools, _ = drafted(commands, [node("a"), agent, daemon_set("cni")])
    assert [each["name"] for each in pools[0]["spec"]["requiredDaemonSets"]] == ["cni"]
