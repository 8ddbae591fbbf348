"""`facts`, and what `check` makes of this host's facts."""

import json

import pytest
import yaml
from click.testing import CliRunner

from agent.cli.main import cli
from tests.lab import objects
from tests.lab.agents import messages, nodemuster
from tests.lab.hosts import lay_out, write


def run(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def test_the_json_has_the_platform_cpu_addresses_and_labels(tmp_path):
    root = lay_out("pi-zero", tmp_path)
    found = json.loads(run("facts", "--host-root", root, "-o", "json").stdout)
    assert (found["platform"], found["kernelArch"], found["emulated"]) == ("linux/arm/v6", "arm", False)
    assert (found["cpu"]["level"], "vfp" in found["cpu"]["features"]) == (None, True)
    assert [found["addresses"][each] for each in ("ipv4", "ipv6", "rejected")] == [None, None, []]
    assert found["labels"] == {
        "nodemuster.io/arch": "arm",
        "nodemuster.io/board": "Raspberry-Pi-Zero-W-Rev-1.1",
        "nodemuster.io/page-size": "4096",
        "nodemuster.io/site": "edge",
        "nodemuster.io/va-bits": "32",
        "nodemuster.io/variant": "v6",
    }
    assert yaml.safe_load(run("facts", "--host-root", root, "-o", "yaml").stdout)["labels"] == found["labels"]


def test_the_table_shows_a_boards_name_as_text(tmp_path):
    root = write(lay_out("jetson", tmp_path), {"sys/firmware/devicetree/base/model": "Nano\x1b[2J\0"})
    rows = [" ".join(line.split()) for line in run("facts", "--host-root", root).stdout.splitlines()]
    assert {r"board Nano\x1b[2J", "cores 4 x Cortex-A57", "accelerators nvidia soc tegra210"} <= set(rows)


def test_an_empty_root_is_unknown_and_no_error(tmp_path):
    result = run("facts", "--host-root", tmp_path)
    assert result.exit_code == 0 and ["board", "unknown"] in map(str.split, result.stdout.splitlines())


def test_a_root_that_is_no_folder_is_bad_input(tmp_path):
    result = run("facts", "--host-root", tmp_path / "missing")
    assert result.exit_code == 2 and "the host root is not a folder" in result.stderr


def test_a_static_label_comes_from_the_config(tmp_path):
    (tmp_path / "config.yaml").write_text("labels: {example.com/rack: r12}")
    found = json.loads(run("facts", "--config", tmp_path / "config.yaml", "-o", "json").stdout)
    assert found["labels"]["example.com/rack"] == "r12"


OLD_X86 = "processor : 0\nflags : fpu cx8 cmov mmx fxsr sse sse2 lm pni ssse3 cx16 sse4_1 popcnt lahf_lm\n"
PAGES_64K = {"proc/self/smaps": "KernelPageSize:       64 kB\n"}


@pytest.mark.parametrize(
    ("host", "files", "declared", "status", "said"),
    [
        (
            "cloud-vm",
            {"proc/cpuinfo": OLD_X86},
            ("needs", "nodemuster.io/cpu-level>1"),
            1,
            "CPU lacks sse4_2)",
        ),
        ("jetson", PAGES_64K, ("needs", "nodemuster.io/page-size=4096"), 1, "this node has 65536"),
        ("jetson", {}, ("needs", "nodemuster.io/va-bits>47"), 1, "this node has 39"),
        (
            "jetson",
            {"proc/self/maps": None},
            ("needs", "nodemuster.io/va-bits>47"),
            3,
            "va-bits is not known",
        ),
        ("jetson", {}, ("needs", "nodemuster.io/atomics=true"), 1, "this node has false"),
        ("jetson", {}, ("platforms", "linux/amd64"), 1, 'add the nodeSelector {kubernetes.io/arch: "amd64"}'),
        ("pi-zero", {}, ("platforms", "linux/arm/v7"), 1, "this node is linux/arm/v6"),
    ],
)
def test_a_targeted_daemon_that_cannot_run_here_keeps_the_host_out_of_its_pool(
    tmp_path, host, files, declared, status, said
):
    root = write(lay_out(host, tmp_path / "root"), files)
    shipper = objects.daemon_set("shipper", annotations={f"nodemuster.io/{declared[0]}": declared[1]})
    file = objects.save(tmp_path / "all.yaml", shipper, objects.pool("edge", requires=["shipper"]))
    result = run("check", "-f", file, "--host-root", root, "-o", "json")
    (node,) = json.loads(result.stdout)["nodes"]
    (daemon,), (pool,), answer = node["daemonSets"], node["pools"], {1: "no", 3: "unknown"}[status]
    assert (result.exit_code, daemon["targeted"], daemon["runnable"], pool["admitted"]) == (
        status,
        True,
        answer,
        answer,
    )
    assert said in messages(daemon)


@pytest.mark.parametrize(
    ("files", "pod"),
    [
        (
            {"proc/cpuinfo": OLD_X86, "proc/meminfo": "MemTotal: 999999 kB"},
            {"requests": {"ephemeral-storage": "1"}},
        ),
        ({}, {"nodeSelector": {"kubernetes.io/arch": "amd64"}}),
    ],
)
def test_what_a_copied_tree_does_not_show_is_unknown_and_not_this_machines(tmp_path, files, pod):
    file = objects.save(
        tmp_path / "ds.yaml", objects.daemon_set("a", **pod), objects.pool("p", requires=["a"])
    )
    result = run("check", "-f", file, "--host-root", write(tmp_path, files), "-o", "json")
    (node,) = json.loads(result.stdout)["nodes"]
    assert (result.exit_code, node["name"], node["pools"][0]["admitted"]) == (3, "unnamed", "unknown")


def test_a_selector_for_another_architecture_shows_the_key_and_both_values(tmp_path):
    file = objects.save(
        tmp_path / "ds.yaml", objects.daemon_set("a", nodeSelector={"kubernetes.io/arch": "amd64"})
    )
    result = run("check", "-f", file, "--host-root", lay_out("jetson", tmp_path / "root"))
    assert result.exit_code == 0 and "kubernetes.io/arch must be amd64; this node has arm64" in result.stdout


@pytest.mark.parametrize("command", ["facts", "check"])
def test_local_commands_import_no_http_client(tmp_path, command):
    files = ("-f", objects.save(tmp_path / "ds.yaml", objects.daemon_set("a"))) if command == "check" else ()
    result = nodemuster(command, *files, env={"PYTHONPROFILEIMPORTTIME": 1})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0 and "agent.host.probes.cpuinfo" in imported
    assert imported.isdisjoint({"aiohttp", "kubernetes_asyncio"})


def test_a_tree_with_no_firmware_does_not_rule_a_provider_out(tmp_path):
    def provider(root):
        rows = (each.split(maxsplit=1) for each in run("facts", "--host-root", root).stdout.splitlines())
        return next(row[1] for row in rows if row[:1] == ["provider"])

    assert provider(write(tmp_path / "bare", {"proc/cpuinfo": OLD_X86})) == "unknown"
    assert provider(lay_out("pi-zero", tmp_path / "pi")) == "none found"
