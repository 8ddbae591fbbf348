"""Detection under real qemu and setarch, on an x86-64 machine."""

import json
import os
import re
from pathlib import Path

import pytest

from tests.lab.agents import NODEMUSTER, clean_environment
from tests.lab.emulation import emulated_nodemuster
from tests.lab.hosts import lay_out, write
from tests.lab.sandbox import run

pytestmark = pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs an x86-64 machine")


def facts(command, *arguments, env=None):
    return json.loads(run(*command, "facts", "-o", "json", *arguments, env=clean_environment(env)).stdout)


def old_kernel(folder):
    """This machine as a pod may see it before Linux 6.1: no proc/sys/kernel/arch, and no programs."""
    paths = ["proc/cpuinfo", "proc/sys/kernel/random/boot_id"]
    return write(folder, {path: Path("/", path).read_text() for path in paths})


@pytest.fixture(params=["arm64", pytest.param("armhf", marks=pytest.mark.slow)])
def on_arm(request):
    command, env = emulated_nodemuster(request.param)

    def read(*arguments):
        return facts(command, *arguments, env=env)

    return read


def assert_emulated(found):
    assert (found["emulated"], found["kernelArch"], found["failedProbes"]) == (True, "amd64", {})
    assert (found["cpu"]["features"], found["cpu"]["level"], found["vaBits"]) == ([], None, None)
    assert "Emulated" in [warning["code"] for warning in found["warnings"]]
    assert found["labels"].keys().isdisjoint({"nodemuster.io/cpu-level", "nodemuster.io/atomics"})


def test_an_emulated_agent_claims_no_features_and_leaves_the_platform_to_the_host(on_arm):
    found = on_arm()
    assert_emulated(found)
    assert found["platform"] == "linux/amd64"
    assert found["addresses"]["ipv4"] == facts(NODEMUSTER)["addresses"]["ipv4"]


def test_an_image_of_another_architecture_labels_the_node_as_its_own_image_would(on_arm, tmp_path):
    root = old_kernel(tmp_path)
    found = on_arm("--host-root", root)
    assert (found["platform"], found["userlandSource"]) == ("linux/amd64", "the kernel")
    assert found["labels"] == facts(NODEMUSTER, "--host-root", root)["labels"]


def test_an_arm_interpreter_reads_a_tree_as_this_one_does(on_arm, tmp_path):
    root = lay_out("raspberry-pi", tmp_path)
    varying = {"addresses": None}
    assert on_arm("--host-root", root) | varying == facts(NODEMUSTER, "--host-root", root) | varying


@pytest.mark.parametrize("is_old", [False, True])
def test_setarch_changes_nothing(tmp_path, is_old):
    arguments = ("--host-root", old_kernel(tmp_path)) if is_old else ()
    assert run("setarch", "i686", "uname", "-m").stdout == "i686\n"
    found, plain = facts(("setarch", "i686", *NODEMUSTER), *arguments), facts(NODEMUSTER, *arguments)
    assert (found["platform"], found["kernelArch"], found["emulated"]) == ("linux/amd64", "amd64", False)
    assert (found["cpu"], found["labels"]) == (plain["cpu"], plain["labels"])


def test_the_level_agrees_with_the_dynamic_loader():
    said = run("/lib64/ld-linux-x86-64.so.2", "--help").stdout
    assert "x86-64-v2" in said
    supported = [int(level) for level in re.findall(r"x86-64-v(\d) \(supported", said)]
    assert facts(NODEMUSTER)["cpu"]["level"] == max(supported, default=1)
