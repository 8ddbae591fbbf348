"""The unit and its installer, under a real systemd with no network."""

import json
import shutil
import zipfile

import pytest

from agent import __version__
from tests.lab import PROJECT, host_cases, objects
from tests.lab.agents import codes, messages
from tests.lab.cluster import REPORTS
from tests.lab.control_plane import ControlPlane
from tests.lab.debian import debian_root
from tests.lab.processes import kill, spawn
from tests.lab.sandbox import HOST_IP, closed_network, run
from tests.lab.systemd_host import SystemdHost
from tests.lab.tools import kubernetes_tool

NODE = "edge-1"
INSTALLER = "/srv/the bundle/install.sh"
CONFIG = "/etc/nodemuster/config.yaml"
KUBEADM = "/etc/kubernetes/kubelet.conf"
OPENYURT = "/var/lib/openyurt/kubelet.conf"
PKI = "/var/lib/kubelet/pki"
DROP_IN = "/etc/systemd/system/nodemuster.service.d/test.conf"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    debian_root()
    folder = tmp_path_factory.mktemp("bundle")
    run(PROJECT / "systemd/install.sh", "bundle", folder)
    return folder


@pytest.fixture(scope="module")
def installed(bundle, control_plane_installed, tmp_path_factory):
    with closed_network(), SystemdHost(tmp_path_factory.mktemp("installed"), NODE) as host:
        shutil.copytree(bundle, host.path(INSTALLER).parent)
        host.run(INSTALLER, "install")
    return host


@pytest.fixture
def host(installed, tmp_path):
    """Just booted, with the service installed and no kubeconfig yet."""
    with closed_network(), SystemdHost(tmp_path / "host", NODE, like=installed) as booted:
        wait_until_active(booted)
        yield booted


@pytest.fixture
def plane(host, tmp_path):
    """With a Node for the host, and only what the docs tell a user of the service to apply."""
    with ControlPlane(tmp_path / "plane") as started:
        started.cluster.install_crd()
        started.cluster.kubectl(
            "apply", "-f", PROJECT / "configs/kubernetes/components/kubelet-read/rbac.yaml"
        )
        started.cluster.add_node(objects.node(NODE))
        yield started


def wait_until_active(host):
    host.wait_for(lambda: host.show("ActiveState") == "active", "the service")


def issue_certificate(host, plane, serial, groups=("system:nodes",)):
    """As a kubelet rotates: a new file that only root may read, and a link that moves."""
    pem = b"".join(plane.authority.issue(f"system:node:{NODE}", groups=groups))
    host.write(f"{PKI}/kubelet-client-{serial}.pem", pem, 0o600)
    host.path(PKI).chmod(0o700)
    host.run("ln", "-sf", f"{PKI}/kubelet-client-{serial}.pem", f"{PKI}/kubelet-client-current.pem")


def join_like_kubeadm(host, plane):
    issue_certificate(host, plane, 1)
    files = dict.fromkeys(("client-certificate", "client-key"), f"{PKI}/kubelet-client-current.pem")
    host.write(KUBEADM, plane.kubeconfig_for("kubelet", files).read_bytes(), 0o600)


def wait_for_state(host, state):
    return host.wait_for_status(lambda status: status["state"] == state and not status["stale"], state)


def add_release(host, version, edit=lambda source: source):
    """The bundle's own wheel under another version, with `edit` applied to the run command."""
    folder = host.path(INSTALLER).parent
    wheel = f"nodemuster-{__version__}-py3-none-any.whl"
    with (
        zipfile.ZipFile(folder / wheel) as old,
        zipfile.ZipFile(folder / wheel.replace(__version__, version), "w") as new,
    ):
        for name in old.namelist():
            text = old.read(name).decode().replace(__version__, version)
            new.writestr(
                name.replace(__version__, version), edit(text) if name == "agent/cli/run.py" else text
            )


def running_version(host):
    started = [json.loads(line) for line in host.journal().splitlines() if '"listening"' in line]
    return started[-1]["version"]


def test_it_is_ready_with_no_api_server_and_says_what_it_waits_for(host):
    status = host.wait_for_status(lambda status: "CredentialsUnavailable" in codes(status), "the reason")
    assert status["state"] == "WaitingForNode"
    assert status["facts"]["addresses"]["ipv4"] == HOST_IP
    host.wait_for(lambda: KUBEADM in host.show("StatusText"), "the status line")
    assert (host.show("Type"), host.show("NRestarts")) == ("notify", "0")


def test_the_sandbox_hides_no_fact(host):
    inside = host.wait_for_status(lambda status: status["facts"], "the facts")["facts"]
    outside = json.loads(host.run("nodemuster", "facts", "-o", "json").stdout)
    assert inside["failedProbes"] == {}
    assert inside["labels"] == outside["labels"]


def test_it_foresees_paths_and_ports_and_never_calls_a_hidden_path_missing(host, plane):
    hidden = ("/home/a", "/run/containerd/containerd.sock", "/tmp/a", "/dev/a")
    release = host.run("uname", "-r").stdout.strip()
    host.run(
        "sh", "-ec", "\n".join((*host_cases.SETUP, "mkdir -p /run/containerd", f"touch {' '.join(hidden)}"))
    )
    host.write(f"/usr/lib/modules/{release}/modules.builtin", "kernel/invented.ko\n")
    host.write(CONFIG, f"{host.path(CONFIG).read_text()}\npool: none\n")
    rules = [{"paths": [{"path": each} for each in hidden], "modules": ["invented"], "programs": ["sh"]}]
    for each in (*host_cases.manifests(), objects.profile("p", *rules, images=["example.invalid/other"])):
        plane.cluster.create(each)
    join_like_kubeadm(host, plane)
    with host_cases.ports_held():
        host.run("systemctl", "restart", "nodemuster")
        status = host.wait_for_status(
            lambda status: len(status["pools"]) == len(host_cases.RUNS), "the verdicts"
        )
        assert host_cases.admitted(status["pools"]) == host_cases.RUNS
        (report,) = host.wait_for(lambda: plane.cluster.list(REPORTS), "the report")
    answers = report["status"]["answers"]
    assert {answers[f"path:{each}"] for each in hidden} == {"hidden"}
    assert (answers["module:invented"], answers["program:sh"]) == ("built-in", "yes")


def test_the_unit_is_valid_and_scores_2_or_better(host):
    host.run("systemd-analyze", "verify", "--recursive-errors=no", "nodemuster.service")
    host.run("systemd-analyze", "security", "--threshold=20", "nodemuster.service")


def test_a_control_planes_keys_are_hidden_from_the_service(host):
    secrets = ("/etc/kubernetes/admin.conf", "/etc/kubernetes/pki/ca.key", "/var/lib/kubelet/pods/a/token")
    for path in (*secrets, KUBEADM):
        host.write(path, f"contents of {path}\n", 0o600)
    host.write(DROP_IN, f"[Service]\nExecStartPre=-cat {' '.join(secrets)} {KUBEADM}\n")
    host.run("systemctl", "daemon-reload")
    host.run("systemctl", "restart", "nodemuster")
    journal = host.wait_for(
        lambda: f"contents of {KUBEADM}" in (text := host.journal()) and text, "the reads"
    )
    assert [path for path in secrets if f"contents of {path}" in journal] == []


def test_a_start_that_hangs_does_not_delay_the_boot(host):
    host.write(DROP_IN, "[Service]\nExecStartPre=sleep infinity\nTimeoutStartSec=infinity\n")
    host.cut_power()
    host.boot()
    assert host.show("ActiveState", "multi-user.target") == "active"
    host.wait_for(lambda: host.show("SubState") == "start-pre", "the start that hangs")


def test_a_hung_agent_is_restarted_and_the_journal_shows_where_it_hung(host):
    host.write(DROP_IN, "[Service]\nWatchdogSec=5\nRestartSec=0\n")
    host.run("systemctl", "daemon-reload")
    host.run("systemctl", "restart", "nodemuster")
    pid, fed = host.show("MainPID"), host.show("WatchdogTimestampMonotonic")
    host.wait_for(lambda: host.show("WatchdogTimestampMonotonic") != fed, "the loop to feed the watchdog")
    host.run("systemctl", "kill", "--signal=STOP", "nodemuster")
    host.wait_for(lambda: host.show("MainPID") not in (pid, "0"), "another process")
    wait_until_active(host)
    assert "Watchdog timeout" in host.journal()
    assert "most recent call first" in host.journal()


def test_a_reload_takes_a_good_config_and_keeps_it_over_a_bad_one(host):
    pid = host.show("MainPID")
    host.write(CONFIG, f"kubeconfig: {KUBEADM}\nstack: blue\n")
    host.run("systemctl", "reload", "nodemuster")
    host.wait_for_status(lambda status: status["facts"].get("stack") == "blue", "the new config")
    host.write(CONFIG, f"kubeconfig: {KUBEADM}\nstak: green\n")
    host.run("systemctl", "reload", "nodemuster")
    host.wait_for(lambda: "did you mean stack" in host.show("StatusText"), "the cause in the status line")
    status = host.wait_for_status(lambda status: "InvalidConfig" in codes(status), "the reason")
    assert (status["facts"]["stack"], host.show("MainPID")) == ("blue", pid)


def test_it_joins_with_a_kubelets_credential_and_remembers_that_after_a_power_cut(host, plane):
    cluster = plane.cluster
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "runc"}
    cluster.create(runtime | {"metadata": {"name": "plain"}})
    cluster.create(
        objects.daemon_set("logs", nodeSelector={"example.com/tier": "edge"}, runtimeClassName="plain")
    )
    cluster.create(objects.pool("edge", requires=["logs"], labels={"example.com/tier": "edge"}))
    host.write("/etc/nodemuster/environment", "NODEMUSTER_STACK=blue\n")
    host.run("systemctl", "reload", "nodemuster")
    join_like_kubeadm(host, plane)
    cluster.run_pod(cluster.wait_for_pod("default/logs", NODE))
    wait_for_state(host, "Ready")
    assert cluster.condition(NODE)["status"] == "True"
    assert (
        cluster.labels(NODE).items() >= {"nodemuster.io/pool": "edge", "nodemuster.io/stack": "blue"}.items()
    )
    requests = plane.audit()
    assert {each["user"]["username"] for each in requests} == {f"system:node:{NODE}"}
    assert [each["requestURI"] for each in requests if each["responseStatus"]["code"] == 403] == []
    assert host.show("NRestarts") == "0"

    saved = host.path("/var/lib/private/nodemuster/status.json")
    host.wait_for(lambda: saved.exists() and '"Ready"' in saved.read_text(), "the saved status")
    plane.stop("kube-apiserver")
    host.cut_power()
    host.boot()
    wait_until_active(host)
    status = host.wait_for_status(lambda status: "ApiUnreachable" in codes(status), "the reason")
    assert (status["state"], status["pool"], status["stale"]) == ("Ready", "edge", True)


@pytest.mark.slow
def test_it_follows_the_kubelets_certificate_and_says_that_it_may_not_taint(host, plane):
    plane.cluster.create(objects.pool("tainted", taints=[objects.taint("nodemuster.io/a:NoSchedule")]))
    join_like_kubeadm(host, plane)
    refused = host.wait_for_status(lambda status: "WriteRefused" in codes(status), "the refusal")
    assert "DaemonSet" in messages(refused)
    assert "nodemuster.io/pool" not in plane.cluster.labels(NODE)

    pid, mark = host.show("MainPID"), plane.audit_mark()
    # The extra group shows in the audit log which certificate was used.
    issue_certificate(host, plane, 2, groups=("system:nodes", "rotated"))
    plane.cluster.create(objects.pool("plain", priority=1))
    wait_for_state(host, "Ready")
    writes = [each for each in plane.audit(mark) if each["verb"] == "patch"]
    assert "rotated" in writes[-1]["user"]["groups"]
    assert host.show("MainPID") == pid


def test_installing_again_changes_nothing(host):
    host.write(CONFIG, edited := f"# ours\nkubeconfig: '{KUBEADM}'\nsite: edge\n")
    pid = host.show("MainPID")
    assert "nothing changed" in host.run(INSTALLER, "install", f"--kubeconfig={KUBEADM}").stderr
    assert (host.show("MainPID"), host.path(CONFIG).read_text()) == (pid, edited)


def test_options_change_only_their_own_keys_and_stay_text(host):
    odd = "/srv/it's $(reboot) & #1: \\n.conf"
    host.write(CONFIG, f"\ufeffkubeconfig: {KUBEADM}\r\n# ours\r\nsite: edge", 0o600)
    host.run(INSTALLER, "install", "--kubeconfig", odd, "--node-name", "0123")
    status = host.wait_for_status(lambda status: odd in messages(status), "the new path")
    assert (status["node"], status["facts"]["site"]) == ("0123", "edge")
    assert "# ours" in host.path(CONFIG).read_text()
    assert host.path(CONFIG).stat().st_mode & 0o777 == 0o600
    host.run(INSTALLER, "install", "--standalone")
    wait_for_state(host, "Standalone")


def test_a_bad_config_is_refused_before_the_service_is_touched(host):
    pid, before = host.show("MainPID"), host.path(CONFIG).read_text()
    result = host.run(INSTALLER, "install", "--node-name=Not_A_Name", check=False)
    assert result.returncode == 2
    assert f"{CONFIG}:3" in result.stderr
    assert (host.show("MainPID"), host.path(CONFIG).read_text()) == (pid, before)


@pytest.mark.slow
def test_an_upgrade_takes_over_and_one_that_does_not_start_is_rolled_back(host):
    add_release(host, "98.0")
    host.run(INSTALLER, "install")
    host.wait_for(lambda: running_version(host) == "98.0", "the new version")
    assert len(list(host.path("/opt/nodemuster/releases").iterdir())) == 1

    add_release(host, "99.0", lambda source: f"raise SystemExit('a broken release')\n{source}")
    result = host.run(INSTALLER, "install", check=False)
    assert result.returncode == 1
    assert "a broken release" in result.stderr
    assert host.show("ActiveState") == "active"
    assert "98.0" in host.run("nodemuster", "--version").stdout


@pytest.mark.slow
def test_a_bundle_that_lacks_a_wheel_leaves_the_service_running(host):
    pid = host.show("MainPID")
    next(host.path(INSTALLER).parent.glob("msgspec-*")).unlink()
    result = host.run(INSTALLER, "install", check=False)
    assert result.returncode == 1
    assert "msgspec" in result.stderr
    assert host.show("MainPID") == pid


def test_it_takes_over_an_environment_made_in_place_and_finds_k3s(host):
    host.run("sh", "-ec", "cd /opt/nodemuster; cp -aL venv copy; rm venv /etc/nodemuster/*; mv copy venv")
    host.write("/usr/local/bin/k3s", "", 0o755)
    host.run(INSTALLER, "install")
    assert host.path("/opt/nodemuster/venv").is_symlink()
    k3s = "/var/lib/rancher/k3s/agent/kubelet.kubeconfig"
    host.wait_for_status(lambda status: k3s in messages(status), "k3s's path")


def test_on_a_node_that_openyurt_converted_it_joins_through_the_hub(host, plane, tmp_path):
    """`kubectl proxy` stands for YurtHub: plain HTTP on loopback, with the node's credential."""
    credential = plane.kubeconfig_as(f"system:node:{NODE}", "system:nodes")
    command = [kubernetes_tool("kubectl"), f"--kubeconfig={credential}", "proxy", "--port=10261"]
    kubeconfig = {
        "current-context": "hub",
        "contexts": [{"name": "hub", "context": {"cluster": "hub", "user": "undefined"}}],
        "clusters": [{"name": "hub", "cluster": {"server": "http://127.0.0.1:10261"}}],
    }
    host.write(OPENYURT, json.dumps(kubeconfig), 0o600)
    host.path(OPENYURT).parent.chmod(0o700)
    host.write(KUBEADM, "left from before the conversion", 0o600)
    host.path(CONFIG).unlink()
    plane.cluster.create(objects.pool("edge"))
    hub = spawn(command, tmp_path / "hub.log")
    try:
        host.run(INSTALLER, "install")
        assert OPENYURT in host.path(CONFIG).read_text()
        wait_for_state(host, "Ready")
    finally:
        kill(hub)
    assert plane.cluster.labels(NODE)["nodemuster.io/pool"] == "edge"


def test_uninstall_keeps_the_config_and_purge_leaves_nothing(host):
    def left():
        found = host.run("find", "/etc", "/opt", "/usr", "/var", "-name", "nodemuster*", "-prune")
        return set(found.stdout.split())

    host.run("/opt/nodemuster/install.sh", "uninstall")
    assert (host.show("LoadState"), host.show("MainPID")) == ("not-found", "0")
    assert left() == {"/etc/nodemuster", "/var/lib/nodemuster", "/var/lib/private/nodemuster"}
    host.run(INSTALLER, "uninstall", "--purge")
    assert left() == set()


def test_bad_usage_is_refused_with_its_cause_and_changes_nothing(host):
    causes = {
        (): "Usage:",
        ("install", "--weels=/srv"): "does not take --weels",
        ("install", "--wheels"): "--wheels needs a value",
        ("install", "--kubeconfig", "--no-start"): "--kubeconfig needs a value",
        ("install", "--wheels=/nowhere"): "/nowhere holds no nodemuster wheel",
        ("install", "--kubeconfig=/a", "--standalone"): "not both",
        ("install", "--node-name=a\nlisten: :1"): "control character",
        ("install", "--standalone=false"): "--standalone takes no value",
        ("uninstall", "--purge=no"): "--purge takes no value",
        ("bundle",): "needs a folder",
        ("bundle", "/srv/a", "/srv/b"): "one folder",
    }
    pid = host.show("MainPID")
    for arguments, cause in causes.items():
        result = host.run(INSTALLER, *arguments, check=False)
        assert (result.returncode, cause in result.stderr) == (2, True), (arguments, result.stderr)
    assert (
        "needs root"
        in host.run("setpriv", "--reuid=65534", "/opt/nodemuster/install.sh", "uninstall", check=False).stderr
    )
    assert host.show("MainPID") == pid


def test_a_change_made_without_starting_takes_effect_at_the_next_install(host):
    pid = host.show("MainPID")
    host.run(INSTALLER, "install", "--standalone", "--no-start")
    assert host.show("MainPID") == pid
    host.run(INSTALLER, "install")
    wait_for_state(host, "Standalone")
