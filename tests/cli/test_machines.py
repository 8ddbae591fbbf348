"""Machines as files: capturing one, the presets, `--machine` and `--set`."""

import gzip

import pytest
import yaml

from agent.inputs.presets import load_presets
from tests.lab import PROJECT, hosts
from tests.lab.agents import codes, messages
from tests.lab.objects import STARTUP_TAINT, container, daemon_set, machine, member, node, pool, profile, term

SMALL_PAGES = daemon_set("logs", annotations={"nodemuster.io/needs": "nodemuster.io/page-size=4096"})
FLUENT_BIT = daemon_set("fluent-bit", containers=[container(image="fluent/fluent-bit:3.1.9")])


def verdicts(report):
    return {each["name"]: each for each in report["nodes"][0]["daemonSets"]}


def needing(**rules):
    """A daemon and a profile for each rule."""
    for name, rule in rules.items():
        image = f"example.invalid/{name}"
        yield daemon_set(name, containers=[container(image=f"{image}:1")])
        yield profile(name, rule, images=[image])


def mounting(name, path, kind):
    volume = {"name": "v", "hostPath": {"path": path, "type": kind}}
    main = container(volumeMounts=[{"name": "v", "mountPath": "/v", "readOnly": True}])
    return daemon_set(name, volumes=[volume], containers=[main])


def capture(commands, tmp_path, *flags):
    (tmp_path / "machine.yaml").write_text(commands.run("facts", "-o", "machine", *flags, status=0).stdout)
    return tmp_path / "machine.yaml"


@pytest.mark.parametrize("fixture", [None, "raspberry-pi", "jetson", "cloud-vm"])
def test_a_captured_machine_answers_later_daemons_as_its_host_does(commands, tmp_path, fixture):
    flags = [f"--host-root={hosts.lay_out(fixture, tmp_path / 'root')}"] if fixture else []
    later = [
        *needing(
            a={"kernelConfig": ["NET"]},
            b={"kernelConfig": ["NO_SUCH_OPTION"]},
            c={"modules": ["overlay"]},
            d={"modulesLoaded": ["no-such-module"]},
            e={"sysctls": {"vm.max_map_count": ">=999999999"}},
            f={"sysctls": {"vm.no_such_key": "1"}},
            g={"programs": ["sh"]},
            h={"programs": ["no-such-program"]},
            i={"btf": True, "cgroupVersion": 2},
            j={"kernel": ">=99.1"},
        ),
        mounting("k", "/etc/passwd", "File"),
        mounting("l", "/etc/passwd", "Directory"),
        mounting("m", "/etc/no-such/file", "FileOrCreate"),
        mounting("n", "/etc/passwd/below", ""),
        daemon_set("o", requests={"cpu": "999"}),
        daemon_set("p", requests={"example.com/gpu": "1"}),
        SMALL_PAGES,
    ]
    inside = verdicts(commands.json("check", "-f", later, *flags))
    saved = verdicts(commands.json("check", "-f", later, "--machine", capture(commands, tmp_path, *flags)))
    assert {name: (each["runs"], codes(each)) for name, each in saved.items()} == {
        name: (each["runs"], codes(each)) for name, each in inside.items()
    }
    assert {"yes", "no"} <= {each["runs"] for each in saved.values()}


def test_a_capture_holds_no_text_of_a_sysctl_and_no_name_in_a_private_folder(commands, tmp_path):
    root = hosts.lay_out("cloud-vm", tmp_path / "root")
    planted = {"proc/sys/kernel/core_pattern": "|/bin/upload --token=hush", "etc/kubernetes/hush.key": ""}
    hosts.write(
        root, planted | {"home/hush/a": "", "etc/nodemuster/environment": "PASSWORD=hush", "var/a": ""}
    )
    (root / "etc/kubernetes").chmod(0o700)
    text = capture(commands, tmp_path, f"--host-root={root}").read_text()
    assert "path:/etc/kubernetes" in text and "hush" not in text


@pytest.fixture
def disk(tmp_path):
    config = "CONFIG_ARM64=y\nCONFIG_ARM64_16K_PAGES=y\nCONFIG_ARM64_VA_BITS=47\n"
    files = {"boot/config-6.6.31-2712": config, "usr/bin/sh": hosts.elf_header("arm64"), "etc/hostname": "pi"}
    return hosts.write(tmp_path / "disk", files)


def test_a_disk_that_never_booted_is_judged_by_its_only_kernel(commands, tmp_path, disk):
    daemons = [
        FLUENT_BIT,
        mounting("device", "/dev/kmsg", "CharDevice"),
        mounting("kubelet", "/var/lib/kubelet/plugins", "Directory"),
        mounting("id", "/etc/machine-id", "File"),
        mounting("typo", "/opt/absent", "Directory"),
    ]
    for flags in (f"--host-root={disk}", f"--machine={capture(commands, tmp_path, f'--host-root={disk}')}"):
        found = verdicts(commands.json("check", "-f", daemons, flags, status=1))
        assert {name for name, each in found.items() if each["runs"] == "no"} == {"fluent-bit", "typo"}
        assert "host-paths" in found["device"]["unchecked"]


def test_a_disk_with_two_kernels_does_not_say_which_will_boot(commands, disk):
    hosts.write(disk, {"boot/config-6.6.31-v8": "CONFIG_ARM64=y\nCONFIG_ARM64_4K_PAGES=y\n"})
    facts = commands.json("facts", f"--host-root={disk}")
    assert (facts["kernel"], facts["pageSize"], facts["platform"]) == (None, None, "linux/arm64")


def test_a_real_config_is_saved_whole(commands, tmp_path, shared_data, disk):
    config = gzip.decompress((shared_data / "kernel-configs/config-6.1.0-18-cloud-arm64.gz").read_bytes())
    hosts.write(disk, {"boot/config-6.6.31-2712": config})
    saved = capture(commands, tmp_path, f"--host-root={disk}")
    rules = needing(a={"kernelConfig": ["VXLAN", "BPF_JIT"]}, b={"kernelConfig": ["SOUND"]})
    found = verdicts(commands.json("check", "-f", list(rules), "--machine", saved))
    assert (found["a"]["runs"], found["a"]["unchecked"].count("profiles"), found["b"]["runs"]) == (
        "yes",
        0,
        "no",
    )


def test_format_1_opens_whole(commands):
    rules = needing(
        a={"modules": ["vxlan"], "btf": True},
        b={"modules": ["rbd"]},
        c={"sysctls": {"vm.max_map_count": "1"}},
    )
    level = daemon_set("d", annotations={"nodemuster.io/needs": "nodemuster.io/cpu-level>1"})
    given = [*rules, level, pool("edge"), pool("best", priority=1)]
    report = commands.json("check", "-f", given, "--machine", PROJECT / "tests/fixtures/machine-1.yaml")
    assert [each["runs"] for each in verdicts(report).values()] == ["yes", "no", "no", "no"]
    assert "lacks popcnt" in messages(verdicts(report)["d"]) and report["machines"][0]["joins"] == "edge"


@pytest.mark.parametrize(
    ("document", "complaint"),
    [
        (machine("a", version=2, later=1), "spec.version is 2; this release reads format 1; upgrade"),
        (machine("a", kernal="6.1"), "did you mean kernel?"),
        (machine("a", {"nodemuster.io/page-size": "16k"}), "in bytes"),
        (machine("a", {"nodemuster.io/pagesize": "4096"}), "did you mean nodemuster.io/page-size?"),
        (machine("a", arch="aarch64"), "such as amd64 or arm64"),
        (machine("a", allocatable={"memroy": "1Gi"}), "did you mean memory?"),
        (machine("a", allocatable={"memory": "4 GB"}), "did you mean 4Gi?"),
        (machine("a", answers={"modul:vxlan": "absent"}), "did you mean module?"),
        (machine("a", answers={"module:vxlan": "no"}), "must be one of loaded, built-in, loadable, absent"),
        (machine("a", answers={"btf": "No"}), "did you mean no?"),
        (machine("a", answers={"config:BPF": "y"}), "must be one of yes, no"),
        (machine("a", answers={"path:/etc": "directory"}), "did you mean Directory?"),
        (machine("a") | {"kind": "snapshot"}, "did you mean Snapshot?"),
        (machine("a") | {"metadata": {"name": "a"}}, "lacks kubernetes.io/arch"),
        (machine("a") | {"kind": "Machnie"}, "did you mean Machine?"),
        (pool("a"), "holds no Machine"),
    ],
)
def test_a_bad_machine_is_refused_with_its_place_and_cause(commands, document, complaint):
    result = commands.run("check", "-f", SMALL_PAGES, "--machine", document, status=2)
    assert complaint in result.stderr and ".yaml" in result.stderr


def test_each_preset_names_its_system_and_sources_and_prints_as_a_file_that_judges_alike(commands):
    presets = load_presets()
    assert len(presets) >= 10 and all(name in commands.run("machines").stdout for name in presets)
    for name, preset in presets.items():
        assert preset.spec.operating_system and preset.spec.sources and not preset.spec.measured
        printed = yaml.safe_load(commands.run("machines", name, status=0).stdout)
        by_name, by_file = (
            commands.json("check", "-f", FLUENT_BIT, "--machine", each) for each in (name, printed)
        )
        assert by_name == by_file


def test_the_answer_names_the_pool_the_failing_daemon_and_the_fix(commands):
    given = [
        FLUENT_BIT,
        daemon_set("cni", requests={"memory": "50Mi"}),
        pool("edge", requires=["cni"]),
        node("old"),
    ]
    text = commands.run("check", "-f", given, "--machine=raspberry-pi-5", status=1).stdout
    assert "would join pool edge; 1 of 2 DaemonSets would not run" in text.splitlines()[0]
    assert "kernel8.img" in text and "old" not in text.split() and "sizes" in text.splitlines()[-1]
    assert len(text.splitlines()) <= 6
    commands.run("check", "-f", given, "--machine=raspberry-pi-4", status=0)
    commands.run("check", "-f", given, "--machine=raspberry-pi-5", "--set=page-size=4K", status=0)
    commands.run("check", "-f", given, "--machine=raspberry-pi-4", "--set=memory=32Mi", status=1)


def test_what_an_outline_does_not_state_is_unchecked_and_named(commands):
    given = [SMALL_PAGES, *needing(a={"modules": ["rbd"]})]
    found = verdicts(commands.json("check", "-f", given, "--machine", machine("a"), status=0))
    assert "page-size" in found["logs"]["unchecked"] and "profiles" in found["a"]["unchecked"]


def test_a_machine_gets_the_daemons_of_the_pool_that_it_joins(commands):
    late = daemon_set(
        "late", annotations={"nodemuster.io/platforms": "linux/amd64"}, nodeSelector={"tier": "a"}
    )
    given = [late, pool("edge", labels={"tier": "a"})]
    assert (
        verdicts(commands.json("check", "-f", given, "--machine", machine("a"), status=1))["late"]["runs"]
        == "no"
    )


def test_a_machine_that_no_pool_takes_is_a_no_and_a_lesser_pool_is_explained(commands):
    best = pool("best", requires=["cni"], priority=1, gate={"startsTainted": True})
    [answer] = commands.json("check", "-f", [best, daemon_set("cni")], "--machine", machine("a"), status=1)[
        "machines"
    ]
    assert (answer["joins"], codes(answer)) == (None, {"StartupTaintDeadlock"})
    given = [best, daemon_set("cni"), pool("rest")]
    [answer] = commands.json("check", "-f", given, "--machine", machine("a"), status=0)["machines"]
    assert (answer["joins"], answer["warnings"][0]["code"]) == ("rest", "StartupTaintDeadlock")
    commands.run("check", "-f", given, "--machine", machine("a"), "--pool=best", status=1)


def test_a_changed_node_is_judged_as_a_new_one(commands):
    cordoned = [{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]
    given = [
        member("pi", "edge", {"nodemuster.io/page-size": "4096"}, arch="arm64", taints=cordoned),
        SMALL_PAGES,
        *needing(new={"kernel": ">=5.10"}),
        pool("edge", terms=[term(("kubernetes.io/arch", "In", "arm64"))]),
    ]

    def ask(*changes, status):
        return commands.json(
            "check", "-f", given, "--machine=node/pi", *(f"--set={each}" for each in changes), status=status
        )

    assert ask("kernel=6.12.1", status=0)["machines"][0]["joins"] == "edge"
    assert codes(verdicts(ask("kernel=4.9.1", status=1))["new"]) == {"KernelMismatch"}
    assert codes(verdicts(ask("page-size=16384", status=1))["logs"]) == {"NeedNotMet"}
    assert ask("arch=x86_64", status=1)["machines"][0]["joins"] is None


def test_another_kernel_drops_what_was_read_of_the_last(commands):
    given, old = (
        list(needing(a={"modules": ["rbd"]})),
        machine("a", kernel="5.4", answers={"module:*": "absent"}),
    )
    commands.run("check", "-f", given, "--machine", old, status=1)
    assert (
        "profiles"
        in commands.run("check", "-f", given, "--machine", old, "--set=kernel=6.1", status=0).stdout
    )
    commands.run(
        "check", "-f", given, "--machine", old, "--set=kernel=6.1", "--set=module:rbd=absent", status=1
    )


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--machine=raspberry-pi-6"], "did you mean raspberry-pi-"),
        (["--machine=node/absent"], "there is no Node named"),
        (["--set=memory=1Gi"], "--machine node/NAME"),
        (["--machine=raspberry-pi-5", "--set=pagesize=4096"], "did you mean page-size?"),
        (["--machine=raspberry-pi-5", "--set=page-size=4"], "in bytes"),
        (["--machine=raspberry-pi-5", "--set=memory=8"], "8Gi"),
        (["--machine=raspberry-pi-5", "--set=ram=1Gi"], "the sizes are cpu, memory"),
        (["--machine=raspberry-pi-5", "--set=kernel"], "KEY=VALUE"),
        (["--cluster", "--host-root=/"], "-o machine"),
    ],
)
def test_bad_usage(commands, flags, complaint):
    assert complaint in commands.run("check", "-f", SMALL_PAGES, *flags, status=2).stderr


def test_a_machine_among_the_files_is_judged_in_place_of_this_host(commands):
    given = [machine("a", {"nodemuster.io/page-size": "16384"}, taints=[STARTUP_TAINT]), SMALL_PAGES]
    assert [each["name"] for each in commands.json("check", "-f", given, status=1)["nodes"]] == ["a"]
    assert (
        commands.json("check", "-f", given, "--summary", status=1)["problems"][0]["subject"] == "default/logs"
    )


def test_an_empty_folder_is_no_machine(commands, tmp_path):
    assert (
        "no architecture"
        in commands.run("facts", "-o", "machine", f"--host-root={tmp_path}", status=2).stderr
    )
