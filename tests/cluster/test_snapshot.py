"""`snapshot`, and `diff` on it beside `diff` on the real control plane."""

import base64
import copy
import functools
import hashlib
import json

import pytest
import yaml
from click.testing import CliRunner

from agent.cli.main import cli
from agent.core.model import shape
from agent.core.model.invocations import InvokedPod
from agent.fleet.saved.hiding import Hider, restore
from agent.inputs.built_in_profiles import load_built_in_profiles
from tests.lab import charts, objects
from tests.lab.helm import helm_program
from tests.lab.objects import container, daemon_set, manifest, member, node, pool, save, taint
from tests.lab.tools import kubernetes_minor
from tests.lab.waiting import wait_for

PLANTED, SPACE, EDGE = "planted-s3cret", "saved", {"tier": "edge"}


def secretive(name, requests=None, **pod):
    """With the planted secret in every place that people put one."""
    probe = {
        "httpGet": {"port": 1, "path": f"/?key={PLANTED}", "httpHeaders": [{"name": "A", "value": PLANTED}]}
    }
    main = container(
        requests=requests,
        command=["/bin/daemon", f"--token={PLANTED}"],
        args=["--password", PLANTED, f"-p{PLANTED}", f"modprobe a; login {PLANTED}"],
        env=[
            {"name": "TOKEN", "value": PLANTED},
            {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}},
        ],
        livenessProbe=probe,
        lifecycle={"postStart": {"exec": {"command": ["login", PLANTED]}}},
    )
    volume = {"name": "v", "csi": {"driver": "a.example.com", "volumeAttributes": {"name": PLANTED}}}
    made = daemon_set(
        name, namespace=SPACE, annotations={"note": PLANTED}, containers=[main], volumes=[volume], **pod
    )
    made["spec"]["template"]["metadata"]["annotations"] = {"token": PLANTED}
    return made


def run(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def saved(plane, tmp_path_factory):
    cluster, folder = plane.cluster, tmp_path_factory.mktemp("saved")
    cluster.clear()
    cluster.add_namespace(SPACE)
    secret = manifest("Secret", "s", SPACE, data={"k": base64.b64encode(PLANTED.encode()).decode()})
    neighbour = objects.pod("big", "pi", namespace=SPACE, requests={"cpu": "1500m"})
    neighbour["spec"]["containers"][0] |= {"env": [{"name": "A", "value": PLANTED}], "args": [PLANTED]}
    applied = save(
        folder / "applied.yaml",
        manifest("ServiceAccount", "default", SPACE),
        manifest("ConfigMap", "c", SPACE, data={"k": PLANTED}),
        secret,
        neighbour,
        pool("edge", labels=EDGE, requires=[f"{SPACE}/cni"]),
        secretive("cni"),
        secretive("crashing"),
    )
    cluster.kubectl("apply", "-f", applied)
    cluster.kubectl("set", "env", "-n", SPACE, "daemonset/crashing", f"BY_HAND={PLANTED}")
    daemons = f"/apis/apps/v1/namespaces/{SPACE}/daemonsets"

    def counts(field):
        return [each["status"].get(field) for each in cluster.list(daemons)]

    wait_for(lambda: counts("observedGeneration") == [1, 2], "the controller")
    cluster.add_node(member("pi", "edge", pool_labels=EDGE, arch="arm64", cpu="2"))
    cluster.add_node(node("pc", annotations={"note": PLANTED}))
    crash = objects.crash_loop(message=f"{PLANTED}x: exec format error")
    for name in ("pi", "pc"):
        cluster.run_pod(cluster.wait_for_pod(f"{SPACE}/cni", name))
        cluster.run_pod(cluster.wait_for_pod(f"{SPACE}/crashing", name), **crash)
    wait_for(
        lambda: (counts("numberReady"), counts("updatedNumberScheduled")) == ([2, 0], [2, 2]), "the counts"
    )
    result = run("snapshot", "--kubeconfig", plane.kubeconfig)
    assert (result.exit_code, result.stderr) == (0, "saved 2 Nodes, 2 DaemonSets, 1 Pool, 5 Pods\n")
    (folder / "snapshot.yaml").write_text(result.stdout)
    return folder / "snapshot.yaml"


def edited(**fields):
    changed = secretive("cni")
    changed["spec"]["template"]["spec"]["containers"][0] |= fields
    return changed


def test_no_planted_secret_is_in_the_file(saved):
    text = saved.read_text()
    assert "s3cret" not in text and base64.b64encode(PLANTED.encode()).decode() not in text
    assert "exec format error" in text


@pytest.mark.parametrize(
    ("change", "effects", "restarts"),
    [
        ([secretive("cni"), secretive("crashing")], [], 0),
        ([edited(args=["other"])], [], 1),
        ([secretive("cni", nodeSelector={"kubernetes.io/arch": "amd64"})], ["DaemonLost", "PoolDegraded"], 1),
        ([secretive("cni", {"cpu": "1"})], ["DaemonBroken", "PoolDegraded"], 1),
        ([secretive("cni", serviceAccountName="absent")], ["DaemonBroken", "PoolDegraded"], 1),
        ([edited(envFrom=[{"configMapRef": {"name": "absent"}}])], ["DaemonBroken", "PoolDegraded"], 1),
        ([edited(envFrom=[{"configMapRef": {"name": "c"}}])], [], 1),
        ([objects.enforcing(SPACE, "restricted")], ["DaemonBroken"], 0),
        (
            [pool("edge", labels=EDGE, taints=[taint("nodemuster.io/x:NoSchedule")]), edited(args=[])],
            ["DaemonLost"],
            1,
        ),
        ([daemon_set("new", namespace=SPACE)], ["DaemonGained"], 0),
    ],
)
def test_diff_gives_the_same_answer_as_on_the_cluster(plane, saved, tmp_path, change, effects, restarts):
    diff = "diff", "-f", save(tmp_path / "change.yaml", *change), "-ojson"
    live, offline = run(*diff, "--kubeconfig", plane.kubeconfig, "--no-dry-run"), run(*diff, "--base", saved)
    answer = json.loads(offline.stdout)
    assert (offline.exit_code, answer, offline.stderr) == (
        live.exit_code,
        json.loads(live.stdout),
        live.stderr,
    )
    found = {each["effect"] for each in answer["changes"]}
    assert found >= set(effects) and bool(found) == bool(effects) and len(answer["restarts"]) == restarts


def test_the_main_branch_counts_as_applied_to_a_stale_snapshot(saved, tmp_path):
    main = save(tmp_path / "main.yaml", edited(args=["merged"]), daemon_set("merged", namespace=SPACE))
    same = json.loads(run("diff", "--base", saved, "--base", main, "-f", main, "-ojson").stdout)
    assert (same["changes"], same["restarts"]) == ([], [])
    change = save(tmp_path / "change.yaml", edited(args=["next"]))
    result = run("diff", "--base", saved, "--base", main, "-f", change, "--whole-set-of", main, "-ojson")
    answer = json.loads(result.stdout)
    assert [(each["effect"], each["subject"]) for each in answer["changes"]] == [
        ("DaemonLost", "saved/merged")
    ]
    assert [each["subject"] for each in answer["restarts"]] == ["saved/cni"] and not result.stderr


def test_check_reads_a_snapshot_that_is_named_and_nothing_applies_one(plane, saved):
    checked = run("check", "-f", saved)
    assert checked.exit_code == 1 and "exec format error" in checked.stdout
    assert "a snapshot is read only if you name it" in run("check", "-f", saved.parent).stderr
    assert "is a snapshot" in run("apply", "-f", saved, "--kubeconfig", plane.kubeconfig).stderr
    assert plane.cluster.kubectl("apply", "-f", saved, check=False).returncode


def test_a_snapshot_of_a_later_format_is_refused(saved, tmp_path):
    later = save(tmp_path / "later.yaml", yaml.safe_load(saved.read_text()) | {"version": 2})
    result = run("diff", "--base", later, "-f", saved.parent / "applied.yaml")
    assert result.exit_code == 2 and "a later release" in result.stderr


def quick_scrypt(real, values, **costs):
    return real(values, **costs | {"n": 2})


def hide(hider, **fields):
    """What checks see of a container with a ConfigMap at /etc: for real, and in a snapshot."""
    main = container(volumeMounts=[{"name": "v", "mountPath": "/etc"}], **fields)
    written = daemon_set("a", containers=[main], volumes=[{"name": "v", "configMap": {"name": "c"}}])
    hidden = copy.deepcopy(written)
    hidden["spec"]["template"] = hider.template_of(written)
    pods = [shape.pick(each["spec"]["template"]["spec"], InvokedPod) for each in (written, hidden)]
    assert PLANTED not in json.dumps(hidden)
    restore(hidden, written)
    assert hidden == written
    return [each.invocations[0] for each in pods]


def test_profiles_take_hidden_settings_as_they_take_the_real_ones(monkeypatch):
    monkeypatch.setattr("hashlib.scrypt", functools.partial(quick_scrypt, hashlib.scrypt))
    profiles = load_built_in_profiles()
    rules = [rule.written for each in profiles for rule in each.rules]
    hider = Hider(profiles, [])
    for setting in {each for rule in rules for each in (*rule.when, *rule.unless)}:
        for wanted in (*setting.values, PLANTED, ""):
            flag, value = f"--{setting.arg.lstrip('-') or 'x'}", "/etc/a" if setting.file else wanted
            for args in ([f"{flag}={value}"], [flag, value], [f"run {flag}={value} {PLANTED}"]):
                real, seen = hide(hider, args=args, env=[{"name": setting.env or "A", "value": value}])
                texts = wanted, hider.text_of(wanted)
                one, other = (lambda *_, text=text: text for text in texts)
                assert setting.holds(real, one) == setting.holds(seen, other) and PLANTED not in texts[1]


@pytest.mark.parametrize(
    "fields",
    [
        {"command": ["/bin/notify"], "args": [f"/{PLANTED}"]},
        {"args": [f"/services/T01/{PLANTED}"]},
        {"securityContext": {"windowsOptions": {"gmsaCredentialSpec": PLANTED}}},
    ],
)
def test_what_cannot_be_the_program_is_hidden(fields):
    assert PLANTED not in hide(Hider([], []), **fields)[1].arguments
    assert hide(Hider([], []), args=["/usr/bin/daemon"])[1].arguments == "\0/usr/bin/daemon"


def test_what_a_hidden_script_brings_to_the_host_still_counts():
    script = f"modprobe -a ip-set {PLANTED}; /etc/setup.sh"
    real, seen = hide(
        Hider([], ["module:ip_set"]), command=["sh", "-c", script], securityContext={"privileged": True}
    )
    assert real.runs_unread_script and seen.runs_unread_script and "modprobe ip_set" in seen.arguments


def test_charts_see_the_version_and_the_apis_of_the_cluster_and_of_its_snapshot(
    plane, saved, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", str(helm_program(3).parent))
    asked = '.Capabilities.KubeVersion.Minor (.Capabilities.APIVersions.Has "nodemuster.io/v1/Pool")'
    chart = tmp_path / "chart.tgz"
    chart.write_bytes(
        charts.archive(charts.chart_files("a", templates={"a.yaml": f"{{{{ fail (print {asked}) }}}}"}))
    )
    for source in (("--kubeconfig", plane.kubeconfig), ("--base", saved)):
        assert f"{kubernetes_minor()}true" in run("diff", "-f", chart, *source).stderr


def test_what_the_user_may_not_read_is_named_as_unchecked(plane, saved, tmp_path):
    plane.cluster.grant("newcomer", ["list"], "nodes", "daemonsets", "pools")
    result = run("snapshot", "--kubeconfig", plane.kubeconfig_as("newcomer"), "-ojson")
    assert result.exit_code == 0 and "ServiceAccounts" in result.stderr
    (tmp_path / "narrow.json").write_text(result.stdout)
    change = save(tmp_path / "change.yaml", secretive("cni", serviceAccountName="absent"))
    narrow = run("diff", "--base", tmp_path / "narrow.json", "-f", change, "-ojson")
    assert narrow.exit_code == 0 and "service-account" in json.loads(narrow.stdout)["unchecked"]


def test_a_machine_that_the_main_branch_has_too_is_no_change(saved, tmp_path):
    machine = tmp_path / "machine.yaml"
    machine.write_text(run("machines", "raspberry-pi-4").stdout)
    added, kept = (
        json.loads(run("diff", "--base", saved, *more, "-f", machine, "-ojson").stdout)
        for more in ((), ("--base", machine))
    )
    assert added["changes"] and not kept["changes"]


def test_no_secret_that_an_event_repeats_or_a_template_carries_is_in_the_file(plane, saved):
    values = ["s3cret", 'two "s3cret"\nlines']
    env = [{"name": f"A{number}", "value": each} for number, each in enumerate(values)]
    nowhere = daemon_set("quoted", namespace=SPACE, containers=[container(env=env)], nodeSelector={"a": "b"})
    cluster = plane.cluster
    about = {"kind": "DaemonSet", "namespace": SPACE, "uid": cluster.create(nowhere)["metadata"]["uid"]}
    messages = [
        *(f"Invalid value: {json.dumps(each)}" for each in values),
        "driver said: cannot log in with key=s3cret, nor with 's3cret'",
        "Mounting arguments: -t cifs -o username=a,password=another-s3cret //host/share",
    ]
    others = [
        manifest("Event", f"e{number}", SPACE, involvedObject=about, type="Warning", message=each)
        for number, each in enumerate(messages)
    ]
    claim = manifest("ResourceClaimTemplate", "t", SPACE) | {"apiVersion": "resource.k8s.io/v1"}
    if cluster.kubectl("get", "--raw=/apis/resource.k8s.io/v1", check=False).returncode == 0:
        others.append(claim | {"spec": {"metadata": {"annotations": {"note": PLANTED}}, "spec": {}}})
    for each in others:
        cluster.create(each)
    text = run("snapshot", "--kubeconfig", plane.kubeconfig).stdout
    for each in (nowhere, *others):
        cluster.delete(each)
    assert "s3cret" not in text and text.count("Invalid value") == 2 and "//host/share" in text
