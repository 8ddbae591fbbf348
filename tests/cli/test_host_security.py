"""Security modules, mount propagation and the kubelet's root folder, judged by `check` on fixture hosts."""

import json

import pytest
from click.testing import CliRunner

from agent.cli.main import cli
from tests.lab.agents import codes, messages
from tests.lab.hosts import lay_out, write
from tests.lab.objects import container, csi_driver, daemon_set, save
from tests.lab.pod_view import as_mounted

ENABLED = "sys/module/apparmor/parameters/enabled"
DISK = {"usr/bin/true": "", "var/log/a": ""}


@pytest.fixture
def check(tmp_path):
    def verdicts(files, *given, links=(), as_pod=False):
        root = write(lay_out("cloud-vm", tmp_path / "host"), DISK | files)
        for link, target in dict(links).items():
            (root / link).symlink_to(target)
        seen = as_mounted(root, tmp_path) if as_pod else root
        paths = [save(tmp_path / "d.yaml", each) if isinstance(each, dict) else each for each in given]
        arguments = ["check", "-ojson", f"--host-root={seen}", *(f"-f{each}" for each in paths)]
        return json.loads(CliRunner().invoke(cli, arguments).stdout)["nodes"][0]["daemonSets"]

    return verdicts


def confined(kind):
    return daemon_set("d", containers=[container(securityContext={"appArmorProfile": {"type": kind}})])


def annotated(value):
    made = daemon_set("d")
    annotations = {"container.apparmor.security.beta.kubernetes.io/main": value}
    made["spec"]["template"]["metadata"]["annotations"] = annotations
    return made


def mounting(context=None, **mount):
    main = container(volumeMounts=[{"name": "v", "mountPath": "/v", **mount}], securityContext=context or {})
    return daemon_set("d", containers=[main], volumes=[{"name": "v", "hostPath": {"path": "/var/log"}}])


@pytest.mark.parametrize(
    ("daemon", "files", "runs"),
    [
        (confined("RuntimeDefault"), {ENABLED: "N\n"}, "no"),
        (confined("RuntimeDefault"), {"sys/kernel/security/lsm": "capability,selinux,bpf"}, "no"),
        (annotated("localhost/mine"), {ENABLED: "N\n"}, "no"),
        (annotated("runtime/default"), {ENABLED: "Y\n"}, "yes"),
        (annotated("unconfined"), {ENABLED: "N\n"}, "yes"),
        (confined("Unconfined"), {ENABLED: "N\n"}, "yes"),
    ],
)
def test_a_pod_that_asks_for_apparmor_needs_a_host_that_has_it(check, daemon, files, runs):
    [verdict] = check(files, daemon)
    assert (verdict["runs"], codes(verdict)) == (runs, {"AppArmorMissing"} if runs == "no" else set())
    assert "apparmor" not in verdict["unchecked"]


def test_a_tree_that_does_not_show_apparmor_leaves_it_unchecked(check):
    [verdict] = check({}, confined("RuntimeDefault"))
    assert verdict["runs"] == "yes" and "apparmor" in verdict["unchecked"]


ENFORCING, CONFIGURED = {"sys/fs/selinux/enforce": "1"}, {"etc/selinux/config": "SELINUX=enforcing\n"}


@pytest.mark.parametrize(
    ("daemon", "files", "warns"),
    [
        (mounting(), ENFORCING, True),
        (mounting(), CONFIGURED, True),
        (mounting(), CONFIGURED | {"sys/fs/selinux/enforce": "0"}, False),
        (mounting(), CONFIGURED | {"proc/cmdline": "ro enforcing=0"}, False),
        (mounting(), {}, False),
        (mounting(readOnly=True), ENFORCING, False),
        (mounting({"privileged": True}), ENFORCING, False),
        (mounting({"seLinuxOptions": {"type": "spc_t"}}), ENFORCING, False),
    ],
)
def test_enforcing_selinux_warns_of_a_confined_container_that_writes_the_host(check, daemon, files, warns):
    [verdict] = check(files, daemon)
    assert (verdict["runs"], codes(verdict)) == ("yes", {"SELinuxMayDeny"} if warns else set())


def test_the_agents_pod_sees_the_selinux_mode(check):
    assert codes(check(CONFIGURED, mounting(), as_pod=True)[0]) == {"SELinuxMayDeny"}


@pytest.mark.parametrize(
    ("wanted", "tags", "warns"),
    [
        ("HostToContainer", "", True),
        ("HostToContainer", " master:1", False),
        ("Bidirectional", " master:1", True),
        ("Bidirectional", " shared:1", False),
    ],
)
def test_propagation_needs_a_mount_that_passes_mounts_on(check, wanted, tags, warns):
    table = {"proc/1/mountinfo": f"22 1 8:1 / / rw,relatime{tags} - ext4 /dev/sda1 rw\n"}
    [verdict] = check(table, mounting({"privileged": True}, mountPropagation=wanted))
    assert (verdict["runs"], codes(verdict)) == ("yes", {"MountNotShared"} if warns else set())


SNAP = "/var/snap/microk8s/common/var/lib/kubelet"
MICROK8S = {"var/snap/microk8s/current/args/kubelet": "--root-dir=${SNAP_COMMON}/var/lib/kubelet\n"}
K3S, UNIT = "etc/rancher/k3s/config.yaml", "etc/systemd/system/kubelet.service"
VOLUME = "/data/k/pods/0e6f4b9c-51d2-4c3a-9d1e-7a8b9c0d1e2f/volumes/a"


@pytest.mark.parametrize(
    ("files", "real"),
    [
        ({"proc/900/cmdline": "/usr/bin/kubelet\0--root-dir\0/data/kubelet\0"}, "/data/kubelet"),
        ({"proc/900/cmdline": "/usr/bin/kubelet\0--root-dir=/big disk/k\0"}, "/big disk/k"),
        ({"proc/1/mountinfo": f"30 1 0:40 / {VOLUME} rw shared:9 - tmpfs tmpfs rw\n"}, "/data/k"),
        ({"etc/rancher/k3s/config.yaml": 'kubelet-arg:\n- "root-dir=/mnt/k/"\n'}, "/mnt/k"),
        ({"var/lib/k0s/kubelet/pods/a": ""}, "/var/lib/k0s/kubelet"),
        (MICROK8S, SNAP),
        ({K3S: "kubelet-arg: [root-dir=/a]", f"{K3S}.d/1.yaml": "kubelet-arg: [root-dir=/b]"}, "/b"),
        ({f"{UNIT}.d/1.conf": "--root-dir=/a", f"{UNIT}.d/2.conf": "--root-dir=/b"}, "/b"),
        ({f"{UNIT}.d/1.conf.bak": "--root-dir=/old", "var/lib/kubelet/pods/a": ""}, None),
        ({UNIT: "; --root-dir=/old\n", "var/lib/kubelet/pods/a": ""}, None),
        ({K3S: "kubelet-arg:\n- v=2  # was root-dir=/old\n", "var/lib/kubelet/pods/a": ""}, None),
        ({"proc/900/cmdline": "/usr/bin/kubelet\0--v=2\0", "var/lib/k0s/kubelet/pods/a": ""}, None),
        ({"etc/default/kubelet": "# --root-dir=/old\n", "var/lib/kubelet/pods/a": ""}, None),
    ],
)
def test_a_csi_driver_must_register_in_the_kubelets_real_root(check, files, real):
    [verdict] = check(files, csi_driver("d"))
    assert codes(verdict) == ({"KubeletRootMismatch"} if real else set())
    assert f"keeps its files in {real}." in messages(verdict) or not real
    assert "kubelet-root" not in verdict["unchecked"]
    assert codes(check(files, csi_driver("d", real or "/var/lib/kubelet"))[0]) == set()


K0S = "/var/lib/k0s/kubelet"


def test_a_folder_that_may_be_left_over_is_not_taken_for_the_root(check):
    [verdict] = check({"var/lib/k0s/kubelet/pods/a": "", "var/lib/kubelet/pods/a": ""}, csi_driver("d"))
    assert not codes(verdict) and "kubelet-root" in verdict["unchecked"]


@pytest.mark.parametrize(
    ("shared", "warns"),
    [
        (["/var/lib/kubelet"], True),
        (["/var/lib/kubelet/pods/", f"{K0S}/plugins"], True),
        ([f"{K0S}/pods"], False),
        (["/var/lib/kubelet", K0S], False),
        (["/var/lib/kubelet", "/"], False),
        (["/var/log"], False),
    ],
)
def test_a_driver_that_registers_in_the_real_root_must_also_mount_volumes_there(check, shared, warns):
    driver = csi_driver("d", K0S, securityContext={"privileged": True})
    spec = driver["spec"]["template"]["spec"]
    for index, path in enumerate(shared):
        spec["volumes"].append({"name": f"v{index}", "hostPath": {"path": path}})
        mount = {"name": f"v{index}", "mountPath": f"/v{index}", "mountPropagation": "Bidirectional"}
        spec["containers"][0]["volumeMounts"].append(mount)
    [verdict] = check({f"{K0S[1:]}/pods/a": ""}, driver)
    assert codes(verdict) == ({"KubeletRootMismatch"} if warns else set())
    assert ("it mounts volumes below /var/lib/kubelet;" in messages(verdict)) == warns
    assert "kubelet-root" not in verdict["unchecked"]


def test_a_link_to_the_kubelets_root_will_do(check):
    files = MICROK8S | {f"{SNAP[1:]}/pods/a": "", "var/lib/a": ""}
    assert codes(check(files, csi_driver("d"), links={"var/lib/kubelet": SNAP})[0]) == set()


def test_on_an_ordinary_host_these_checks_object_only_to_another_clouds_driver(check, shared_data):
    ordinary = {
        ENABLED: "Y\n",
        "proc/1/mountinfo": "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n",
        "var/lib/kubelet/pods/a": "",
    }
    theirs = {
        *("AppArmorMissing", "SELinuxMayDeny", "MountNotShared", "KubeletRootMismatch", "ProviderMismatch"),
        *("NodeFeatureMissing", "RuntimeHandlerMissing", "SysctlForbidden"),
    }
    objections = {
        (file.name, code)
        for file in (shared_data / "manifests").glob("*.yaml")
        for verdict in check(ordinary, file)
        for code in codes(verdict) & theirs
        if verdict["targeted"]
    }
    assert objections == {("azuredisk-csi-node.yaml", "ProviderMismatch")}
