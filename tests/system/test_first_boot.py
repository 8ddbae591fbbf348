"""User data, under its consumers' own validators and on a real systemd. Nothing here has a route out."""

import fcntl
import json
import shutil

import pytest

from tests.lab import PROJECT
from tests.lab.agents import nodemuster
from tests.lab.first_boot import cloud_config, files_in, ignition_config, resolve
from tests.lab.sandbox import closed_network, require_root_and, run
from tests.lab.systemd_host import SystemdHost
from tests.lab.tools import CACHE, pip_bin
from tests.lab.waiting import wait_for

STACK = '--stack=eu: "west" #1 é'
TAINT = "--startup-taint=node-readiness-controller"
PACKAGE = ("--package=nodemuster==0.1.0", "--index-url=https://example.com/simple", "--pool=edge", TAINT)
IMAGE = ("--image=example.com/nodemuster:1", "--kubelet=k3s", TAINT)
DAEMON_SET = ("--startup-taint=daemonset",)
INSTALLER = "nodemuster-first-boot"
# What kubeadm's packages put around the kubelet, with a program that prints its arguments in its place.
KUBEADM_FILES = {
    "/etc/systemd/system/kubelet.service": "[Service]\nType=oneshot\n",
    "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf": """[Service]
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/etc/default/kubelet
ExecStart=/bin/sh -c 'echo "$$@" >/run/kubelet-arguments' - $KUBELET_CONFIG_ARGS $KUBELET_EXTRA_ARGS
""",
    "/etc/default/kubelet": "KUBELET_EXTRA_ARGS=--node-ip=192.0.2.10\n",
}


def userdata(format_, *arguments):
    result = nodemuster("userdata", f"--format={format_}", STACK, *arguments, text=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def unpacked(package):
    """Never installed: both packages would take part in this machine's next boot."""
    require_root_and("apt-get", "dpkg-deb", "unshare")
    folder = CACHE / f"unpacked-{package}"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "root").exists():
            run("apt-get", "download", package, cwd=folder)
            run("dpkg-deb", "--extract", max(folder.glob("*.deb")), folder / "partial")
            (folder / "partial").rename(folder / "root")
    return folder / "root"


def offline(*command, **options):
    return run("unshare", "--net", *command, check=False, **options)


def test_cloud_init_accepts_it(tmp_path):
    root, path = unpacked("cloud-init"), tmp_path / "user-data"

    def schema(data):
        path.write_bytes(data)
        command = ("/usr/bin/python3", root / "usr/bin/cloud-init", "schema", "--config-file", path)
        return offline("env", f"PYTHONPATH={root}/usr/lib/python3/dist-packages", *command)

    plain = [userdata("cloud-init", *each) for each in (PACKAGE, IMAGE, DAEMON_SET)]
    for data in *plain, resolve(userdata("cloudformation", *PACKAGE, "--gzip"), "prod"):
        result = schema(data)
        assert result.returncode == 0 and "Valid" in result.stdout, result.stdout + result.stderr
    assert "'permission' was unexpected" in schema(plain[0].replace(b"permissions:", b"permission:")).stderr


def test_ignition_accepts_it():
    program = unpacked("ignition") / "usr/bin/ignition-validate"
    plain, packed = userdata("ignition", *IMAGE), userdata("ignition", *IMAGE, "--gzip")
    assert ignition_config(packed) == ignition_config(plain)
    for data in plain, packed, userdata("ignition", *DAEMON_SET):
        result = offline(program, "-", input=data.decode())
        assert (result.returncode, result.stdout + result.stderr) == (0, "")
    assert offline(program, "-", input=plain.decode().replace('"/etc/', '"etc/')).returncode == 1


@pytest.mark.slow
def test_cfn_lint_accepts_it_in_a_launch_template(tmp_path):
    require_root_and("unshare")
    program = pip_bin("cfn-lint", "cfn-lint==1.64.0") / "cfn-lint"
    values = {
        "Plain": userdata("cloudformation", *PACKAGE),
        "Packed": userdata("cloudformation", *IMAGE, "--gzip"),
    }
    values["Misspelled"] = values["Plain"].replace(b"AWS::StackName", b"AWS::Stack")
    resources = {
        name: {
            "Type": "AWS::EC2::LaunchTemplate",
            "Properties": {"LaunchTemplateData": {"UserData": json.loads(value)}},
        }
        for name, value in values.items()
    }
    (tmp_path / "stack.json").write_text(json.dumps({"Resources": resources}))
    findings = json.loads(offline(program, "--format=json", tmp_path / "stack.json").stdout)
    assert {each["Location"]["Path"][1] for each in findings} == {"Misspelled"}, findings


@pytest.mark.parametrize("source", [PACKAGE, IMAGE], ids=["package", "image"])
def test_its_script_passes_shellcheck(source):
    require_root_and("shellcheck")
    (script,) = (
        text
        for path, text in files_in("cloud-init", userdata("cloud-init", *source)).items()
        if ".sh" in path
    )
    run("shellcheck", "-", input=script)


@pytest.mark.slow
def test_a_host_installs_and_starts_the_agent_even_if_its_source_comes_only_after_a_reboot(tmp_path):
    host, wheels = SystemdHost(tmp_path / "host", "edge-1"), tmp_path / "wheels"
    run(PROJECT / "systemd/install.sh", "bundle", wheels)
    data = userdata("cloud-init", "--wheels=/srv/the $wheels", "--pool=edge", TAINT)
    with closed_network(), host:
        for path, text in (KUBEADM_FILES | files_in("cloud-init", data)).items():
            host.write(path, text)
        for command in cloud_config(data)["runcmd"]:
            host.run(*command)
        wait_for(lambda: "No matching distribution" in host.journal(INSTALLER), "the first try to fail")
        assert host.show("Restart", INSTALLER) == "on-failure"
        host.cut_power()

        shutil.copytree(wheels, host.layers[0] / "srv/the $wheels")
        host.boot()
        wait_for(
            lambda: host.show("ActiveState") == "active", "the agent", detail=lambda: host.journal(INSTALLER)
        )
        facts = host.wait_for_status(lambda status: status["facts"], "the facts")["facts"]
        assert (facts["labels"]["nodemuster.io/stack"], facts["requestedPool"]) == ("eu-west-1-e", "edge")
        wait_for(lambda: host.show("ActiveState", INSTALLER) == "inactive", "the installation's end")
        enabled = host.run("systemctl", "is-enabled", "nodemuster", INSTALLER).stdout
        assert enabled.split() == ["enabled", "disabled"]

        host.run("systemctl", "start", "kubelet")
        assert host.path("/run/kubelet-arguments").read_text().split() == [
            "--config=/var/lib/kubelet/config.yaml",
            "--register-with-taints=readiness.k8s.io/nodemuster:NoSchedule",
            "--node-ip=192.0.2.10",
        ]
