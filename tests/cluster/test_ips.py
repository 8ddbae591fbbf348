import json
import shutil
import subprocess

import pytest
import yaml

from tests.lab import PROJECT
from tests.lab.agents import NODEMUSTER, clean_environment, nodemuster, on_terminal
from tests.lab.objects import container, daemon_set, member, node, pool
from tests.lab.processes import reserve_port
from tests.lab.sandbox import unavailable
from tests.lab.waiting import DEADLINE_SECONDS, wait_for


def report(ipv4, ipv6=None):
    return {"nodemuster.io/addresses": json.dumps({"ipv4": ipv4, "ipv6": ipv6})}


def pod(name, on, labels, **metadata):
    spec = {"nodeName": on, "containers": [container()]}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": labels, **metadata},
        "spec": spec,
    }


@pytest.fixture
def ips(plane, cluster):
    return lambda *arguments: nodemuster("ips", *arguments, f"--kubeconfig={plane.kubeconfig}")


def test_a_pools_addresses_are_one_compact_array_in_order_of_name(cluster, ips):
    cluster.create(pool("edge"))
    assert ips("--pool=edge").stdout == "[]\n"
    stack = {"nodemuster.io/stack": "plant-7"}
    for each in (
        member("c", "edge", annotations=report("192.0.2.1", "2001:db8::1"), ips=["192.0.2.99"]),
        member("b", "edge", stack, ips=["2001:db8::2", "192.0.2.2"]),
        member("a", "edge", annotations=report("192.0.2.3"), ready="Unknown"),
        member("d", "other", stack, annotations=report("192.0.2.4")),
    ):
        cluster.create(each)
    result = ips("--pool=edge")
    assert (result.returncode, result.stdout, result.stderr) == (0, '["192.0.2.2","192.0.2.1"]\n', "")
    assert ips("--pool=edge", "--all").stdout == '["192.0.2.3","192.0.2.2","192.0.2.1"]\n'
    assert ips("--pool=edge", "--family=6").stdout == '["2001:db8::2","2001:db8::1"]\n'
    assert ips("--stack=plant 7").stdout == '["192.0.2.2","192.0.2.4"]\n'
    assert ips("--selector=nodemuster.io/pool notin (edge)").stdout == '["192.0.2.4"]\n'


def test_lines_and_an_inventory_that_ansible_reads(cluster, ips, tmp_path):
    if not shutil.which("ansible-inventory"):
        unavailable("ansible-inventory is not on PATH")
    cluster.create(member("1.10", "edge-arm", arch="arm64", ips=["192.0.2.1"]))
    cluster.create(member("no", "a-b", {"karpenter.sh/nodepool": "spot"}, ips=["192.0.2.2"]))
    cluster.create(member("z", "a.b", ips=["192.0.2.3"]))
    cluster.run_pod(cluster.create(pod("worker", "1.10", {"app": "w"})), ips=["10.244.0.9"])
    every = "--selector=kubernetes.io/os"
    assert ips(every, "-o", "lines").stdout == "192.0.2.1\n192.0.2.2\n192.0.2.3\n"
    assert ips("--stack=none", "-o", "lines").stdout == ""

    def read(source):
        path = tmp_path / "inventory.yaml"
        path.write_text(ips(source, "-o", "ansible").stdout)
        command = ["ansible-inventory", "-i", path, "--list"]
        env = clean_environment({"HOME": tmp_path, "LC_ALL": "C.UTF-8"})
        result = subprocess.run(command, env=env, input="", capture_output=True, text=True, check=True)
        assert result.stderr == ""
        listed = json.loads(result.stdout)
        hosts = {name: each["ansible_host"] for name, each in listed.pop("_meta")["hostvars"].items()}
        return hosts, {name: each["hosts"] for name, each in listed.items() if "hosts" in each}

    hosts, groups = read(every)
    assert hosts == {"1.10": "192.0.2.1", "no": "192.0.2.2", "z": "192.0.2.3"}
    assert sorted(groups.pop(name) for name in list(groups) if name.startswith("pool_a_b_")) == [
        ["no"],
        ["z"],
    ]
    assert groups == {
        "arch_amd64": ["no", "z"],
        "arch_arm64": ["1.10"],
        "pool_edge_arm": ["1.10"],
        "pool_spot_karpenter_sh": ["no"],
    }
    of_pods = {"arch_arm64": ["worker"], "pool_edge_arm": ["worker"]}
    assert read("--pods=default/app=w") == ({"worker": "10.244.0.9"}, of_pods)
    assert read("--stack=none") == ({}, {})


def test_reports_are_not_trusted(cluster, ips):
    cluster.create(node("a", annotations=report("$(reboot)\x1b[2J"), ips=["192.0.2.1"]))
    cluster.create(node("b", annotations=report("172.18.0.1")))
    cluster.create(node("c", annotations=report("172.18.0.1")))
    cluster.create(node("d"))
    result = ips("--selector=kubernetes.io/os")
    assert (result.returncode, result.stdout) == (0, '["192.0.2.1","172.18.0.1"]\n')
    malformed, shared, left_out = result.stderr.splitlines()
    assert "a: its nodemuster.io/addresses is malformed" in malformed and malformed.isprintable()
    assert shared == "warning: 172.18.0.1 is on 2 nodes: b, c"
    assert left_out.endswith("no IPv4 address: d")


def test_a_daemon_sets_pods_are_matched_by_owner(cluster, ips):
    for name in "abcde":
        cluster.add_node(node(name))
    cluster.create(daemon_set("shipper"))
    pods = {name: cluster.wait_for_pod("default/shipper", name) for name in "abcde"}
    cluster.run_pod(pods["b"], ips=["10.0.0.1", "fd00::1"])
    cluster.run_pod(pods["a"], ips=["10.0.0.2"])
    cluster.run_pod(pods["c"], ips=["10.0.0.3"], ready=False)
    cluster.run_pod(pods["d"], ips=["10.0.0.4"])
    cluster.request("DELETE", cluster.path_of({"apiVersion": "v1", "kind": "Pod", **pods["d"]}))
    earlier = {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "name": "shipper",
        "uid": "gone",
        "controller": True,
    }
    cluster.run_pod(
        cluster.create(pod("stray", "a", {"app": "shipper"}, ownerReferences=[earlier])), ips=["10.0.0.9"]
    )

    assert ips("--daemonset=default/shipper").stdout == '["10.0.0.2","10.0.0.1"]\n'
    assert ips("--daemonset=default/shipper", "--all").stdout == '["10.0.0.2","10.0.0.1","10.0.0.3"]\n'
    assert ips("--daemonset=default/shipper", "--family=6").stdout == '["fd00::1"]\n'
    assert ips("--pods=default/app=shipper").stdout == '["10.0.0.2","10.0.0.9","10.0.0.1"]\n'


@pytest.mark.parametrize(
    "arguments",
    [
        ["--pool=absent"],
        ["--daemonset=default/absent"],
        ["--daemonset=a"],
        ["--selector="],
        ["--selector=a in"],
        [],
    ],
)
def test_what_does_not_exist_is_an_error_and_not_an_empty_list(ips, arguments):
    result = ips(*arguments)
    assert (result.returncode, result.stdout) == (2, "")


def test_an_unreachable_or_forbidden_cluster_is_unknown(plane, cluster):
    cluster.create(pool("edge"))
    closed = plane.kubeconfig_for("closed", {}, server=f"https://127.0.0.1:{reserve_port()}")
    for kubeconfig, said in ((closed, "Connection refused"), (plane.kubeconfig_as("nobody"), "HTTP 403")):
        result = nodemuster("ips", "--pool=edge", env={"KUBECONFIG": kubeconfig})
        assert (result.returncode, result.stdout) == (3, "") and said in result.stderr


def test_wait_blocks_until_there_are_enough(plane, cluster, ips):
    cluster.create(pool("edge"))
    cluster.create(member("a", "edge", ips=["192.0.2.1"]))
    cluster.create(member("b", "edge", ips=["192.0.2.2"], ready="False"))
    command = [*NODEMUSTER, "ips", "--pool=edge", "--wait=2", f"--kubeconfig={plane.kubeconfig}"]
    with on_terminal(command) as (waiting, shown):
        wait_for(lambda: "1 of 2 addresses" in shown(), "its progress", detail=shown)
        cluster.set_node_ready("b", "True")
        assert waiting.communicate(timeout=DEADLINE_SECONDS)[0] == '["192.0.2.1","192.0.2.2"]\n'

    result = ips("--pool=edge", "--wait=3", "--timeout=10s")
    assert (result.returncode, result.stdout) == (1, "") and "2 of 3" in result.stderr


def test_the_argo_example_gets_its_list_with_the_shipped_grant(plane, cluster):
    cluster.add_namespace("argo")
    cluster.kubectl("apply", "-f", PROJECT / "configs/argo/rbac.yaml")
    cluster.create(pool("edge-arm"))
    cluster.create(member("a", "edge-arm", ips=["192.0.2.1"]))
    spec = yaml.safe_load((PROJECT / "configs/argo/fan-out.yaml").read_text())["spec"]
    step = json.dumps(next(each["container"] for each in spec["templates"] if each["name"] == "list"))
    for each in spec["arguments"]["parameters"]:
        step = step.replace(f"{{{{workflow.parameters.{each['name']}}}}}", each["value"])
    _, *arguments = json.loads(step)["command"] + json.loads(step)["args"]
    token = cluster.kubectl("create", "token", "-n", "argo", spec["serviceAccountName"]).stdout.strip()
    result = nodemuster(*arguments, env={"KUBECONFIG": plane.kubeconfig_for("fan-out", {"token": token})})
    assert (result.stdout, result.stderr) == ('["192.0.2.1"]\n', "")
