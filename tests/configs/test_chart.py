"""What Helm 3 and 4 render from the chart, with no cluster."""

import runpy

import pytest
import yaml

from agent.fleet.snapshot.policy import allowed_taints_in
from agent.inputs.manifests import load
from agent.inputs.settings import load_settings
from tests.lab import PROJECT
from tests.lab.helm import CHART, MAJORS, Helm, by_kind_and_name, with_each_helm
from tests.lab.overlays import NAMESPACE, documented, overlay
from tests.lab.sandbox import run
from tests.lab.tools import kubernetes_tool

ON = {"enabled": True}
COMPONENTS = {
    "aggregator": {"aggregator": ON},
    "host-paths": {"hostPaths": ON},
    "kubelet-read": {"kubeletRead": ON},
    "metrics": {"metrics": ON},
    "narrow-etc": {"narrowEtc": ON},
}
NO_AGGREGATOR = {"aggregator": {"reports": {"enabled": False}}}
EVERY_COMPONENT = {key: value for values in COMPONENTS.values() for key, value in values.items()}
EVERYTHING = EVERY_COMPONENT | {
    "aggregator": ON | {"token": {"value": "a-token"}},
    "prometheus": dict.fromkeys(("serviceMonitor", "podMonitor", "rules"), ON),
    "pools": {"a": {}, "b": {"priority": 2147483647}},
    "profiles": {"cilium": {}},
}


@pytest.fixture
def helm(request, tmp_path):
    return Helm(getattr(request, "param", MAJORS[-1]), tmp_path)


def pod_of(rendered, kind="DaemonSet", name="nodemuster"):
    return rendered[kind, name]["spec"]["template"]


def test_the_generated_files_are_up_to_date():
    generated = runpy.run_path(str(PROJECT / "configs/helm/generate.py"))["generated"]()
    assert [path.name for path, text in generated.items() if path.read_text() != text] == [], (
        "run: make chart"
    )
    assert set((CHART / "files").iterdir()) <= set(generated)


@with_each_helm
def test_it_passes_lint(helm):
    helm.run("lint", "--strict", CHART)
    helm.run("lint", "--strict", CHART, "-f-", input=yaml.safe_dump(EVERYTHING))


def comparable(objects):
    """Without Helm's marks, kustomize's hash, and the order of lists that have none."""
    result = {}
    for (kind, name), each in objects.items():
        each["metadata"] = each["metadata"].get("namespace")
        if template := each.get("spec", {}).get("template"):
            labels = template.pop("metadata")["labels"]
            assert labels.items() >= each["spec"]["selector"]["matchLabels"].items()
            pod = template["spec"]
            containers = (*pod.get("initContainers", ()), *pod["containers"])
            for container in containers:
                container.setdefault("imagePullPolicy", "IfNotPresent")
            for items in (
                pod["volumes"],
                *(container.get(key, []) for container in containers for key in ("env", "volumeMounts")),
            ):
                items.sort(key=lambda item: (item["name"], item.get("mountPath")))
            for volume in pod["volumes"]:
                volume.get("configMap", {}).pop("name", None)
        for variable in (
            one for key in ("variables", "validations") for one in each.get("spec", {}).get(key, ())
        ):
            # kustomize doubles some line breaks in folded text.
            variable["expression"] = variable["expression"].split()
        if kind == "Deployment":
            each["spec"].setdefault("replicas", 1)
        result[kind, "" if kind == "ConfigMap" else name] = each
    return result


@pytest.mark.parametrize(
    ("components", "values"),
    [((), {}), (COMPONENTS, EVERY_COMPONENT), (["no-aggregator"], NO_AGGREGATOR)],
    ids=["none", "all", "no aggregator"],
)
@with_each_helm
def test_it_equals_the_kustomize_manifests(helm, components, values, control_plane_installed, tmp_path):
    built = by_kind_and_name(
        run(kubernetes_tool("kubectl"), "kustomize", overlay(tmp_path, *components)).stdout
    )
    del built["Namespace", NAMESPACE]
    if not components:
        # An overlay can hand on apiServer only with the whole config. The chart sets a variable.
        pod = pod_of(built, "Deployment", "nodemuster-aggregator")["spec"]
        [container] = pod["containers"]
        taken = (
            each.pop(0)["name"] for each in (container["env"], container["volumeMounts"], pod["volumes"])
        )
        assert list(taken) == ["NODEMUSTER_CONFIG", "config", "config"]
    helm.namespace = NAMESPACE
    assert comparable(helm.objects(values)) == comparable(built)


def test_every_component_has_its_value():
    assert {each.name for each in (PROJECT / "configs/kubernetes/components").iterdir()} == {
        *COMPONENTS,
        "no-aggregator",
    }


@with_each_helm
def test_it_renders_the_same_each_time_and_without_hooks(helm):
    first = helm.template(EVERYTHING).stdout
    assert helm.template(EVERYTHING, "--is-upgrade", "--api-versions=nodemuster.io/v1/Pool").stdout == first
    assert "helm.sh/hook" not in first


def test_no_gitops_tool_may_prune_a_crd_a_pool_or_a_profile(helm):
    """Argo CD and Flux each skip an object whose live copy has their own annotation."""
    files = ("kubernetes/crd.yaml", "pools/pools.yaml")
    shipped = [by_kind_and_name((PROJECT / "configs" / each).read_text()) for each in files]
    kept = [
        each["metadata"]["annotations"]
        for objects in (helm.objects(EVERYTHING), *shipped)
        for (kind, _), each in objects.items()
        if kind in ("CustomResourceDefinition", "Pool", "DaemonProfile")
    ]
    assert len(kept) > 10
    for annotations in kept:
        assert set(annotations["argocd.argoproj.io/sync-options"].split(",")) == {
            "Prune=false",
            "Delete=false",
        }
        assert annotations["kustomize.toolkit.fluxcd.io/prune"] == "disabled"


@pytest.mark.parametrize("is_narrow", [False, True])
def test_only_the_init_container_mounts_a_folder_that_can_hold_keys(helm, is_narrow):
    pod = pod_of(helm.objects({"narrowEtc": {"enabled": is_narrow}}))["spec"]
    paths = {each["name"]: each["hostPath"]["path"] for each in pod["volumes"] if "hostPath" in each}
    [init], [agent] = pod["initContainers"], pod["containers"]
    seen = {paths.get(each["name"], "/proc") for each in agent["volumeMounts"]}
    on_disk = {each for each in seen if not each.startswith(("/proc", "/sys/"))}
    assert on_disk == {"/etc/os-release", *["/etc/nodemuster"] * is_narrow}
    assert "restartPolicy" not in init and ("/etc" in paths.values()) != is_narrow


def test_everything_follows_a_namespace_and_a_name_that_look_like_numbers(helm):
    helm.release, helm.namespace = "1e3", "007"
    text = helm.template(EVERYTHING).stdout
    rendered = by_kind_and_name(text).values()
    assert NAMESPACE not in text
    assert {each["metadata"].get("namespace") for each in rendered} == {None, "007", "default"}
    assert {each["metadata"]["labels"]["app.kubernetes.io/instance"] for each in rendered} == {"1e3"}


def test_the_usual_values_reach_both_pods_and_cannot_break_a_selector(helm):
    pod = {
        "priorityClassName": "ours",
        "tolerations": [{"key": "a", "operator": "Exists"}],
        "resources": {"requests": {"cpu": 1, "memory": "1Gi"}, "limits": {"memory": "2Gi"}},
        "podLabels": {"app.kubernetes.io/component": "other", "on": "true"},
        "podAnnotations": {"note": "a: {{ b }}\n---\nc"},
    }
    shared = {
        "image": {"repository": "registry.example:5000/nodemuster", "digest": f"sha256:{'0' * 64}"},
        "imagePullSecrets": [{"name": "ours"}],
        "commonLabels": {"team": "10"},
    }
    rendered = helm.objects(pod | shared | {"aggregator": ON | pod})
    assert {each["metadata"]["labels"]["team"] for each in rendered.values()} == {"10"}
    for key in (("DaemonSet", "nodemuster"), ("Deployment", "nodemuster-aggregator")):
        metadata, spec = pod_of(rendered, *key).values()
        selector = rendered[key]["spec"]["selector"]["matchLabels"]
        assert metadata["labels"].items() >= (selector | {"on": "true", "team": "10"}).items()
        assert metadata["annotations"].items() >= pod["podAnnotations"].items()
        assert (spec["priorityClassName"], spec["tolerations"]) == ("ours", pod["tolerations"])
        assert spec["imagePullSecrets"] == shared["imagePullSecrets"]
        assert spec["containers"][0]["resources"] == pod["resources"]
        assert spec["containers"][0]["image"] == "{repository}@{digest}".format(**shared["image"])


def test_the_config_reaches_the_agent_and_rolls_it(helm, tmp_path):
    config = {"listen": "127.0.0.1:9000", "resyncSeconds": 3600, "labels": {"a": "010", "gone": None}}
    rendered = helm.objects({"config": config})
    (tmp_path / "config.yaml").write_text(rendered["ConfigMap", "nodemuster"]["data"]["config.yaml"])
    settings = load_settings(str(tmp_path / "config.yaml"), {}, {})
    assert (settings.resync_seconds, settings.labels) == (3600, config["labels"])
    assert pod_of(rendered)["spec"]["containers"][0]["livenessProbe"]["httpGet"]["port"] == 9000
    assert pod_of(rendered)["metadata"] != pod_of(helm.objects({}))["metadata"]


@with_each_helm
def test_a_key_with_nothing_under_it_is_empty(helm):
    defaults = yaml.safe_load((CHART / "values.yaml").read_text())
    empty = dict.fromkeys(key for key, value in defaults.items() if not value)
    assert "config" in empty and helm.objects(empty) == helm.objects({})


def test_the_commands_read_the_documented_values(helm, tmp_path):
    values = {key: documented(key) for key in ("image", "config", "allowedTaints", "pools", "profiles")}
    (tmp_path / "all.yaml").write_text(helm.template(values).stdout)
    files = load([str(tmp_path / "all.yaml")])
    assert allowed_taints_in(files) == ("nodemuster.io/", *values["allowedTaints"])
    assert {each.name for each in files.pools} == set(values["pools"])


def test_pools_come_in_the_order_in_which_a_node_prefers_them(helm):
    pools = {
        "a": {"priority": -2147483648},
        "c": {},
        "b": {},
        "d": {"priority": 10},
        "e": {"priority": 9},
        "f": None,
    }
    assert [name for kind, name in helm.objects({"pools": pools}) if kind == "Pool"] == list("debca")


def test_an_aggregator_that_writes_no_status_and_no_reports_may_only_read(helm):
    rendered = helm.objects({"aggregator": ON | {"writeStatus": False} | NO_AGGREGATOR["aggregator"]})
    assert ("ClusterRole", "nodemuster-aggregator-reports") not in rendered
    rules = rendered["ClusterRole", "nodemuster-aggregator"]["rules"]
    assert {verb for rule in rules for verb in rule["verbs"]} == {"list", "watch"}
    assert (
        "--write-status"
        not in pod_of(rendered, "Deployment", "nodemuster-aggregator")["spec"]["containers"][0]["args"]
    )


def test_the_monitors_lead_to_the_ports_and_jobs_that_the_alerts_expect(helm):
    rendered = helm.objects(EVERYTHING | {"metrics": {"enabled": False}})
    files = [PROJECT / "configs/prometheus" / each for each in ("alerts.yaml", "fleet-alerts.yaml")]
    groups = [group for each in files for group in yaml.safe_load(each.read_text())["groups"]]
    assert rendered["PrometheusRule", "nodemuster"]["spec"]["groups"] == groups

    service, pod = rendered["Service", "nodemuster-aggregator"], pod_of(rendered)
    fleet, nodes = (
        rendered["ServiceMonitor", "nodemuster-fleet"]["spec"],
        rendered["PodMonitor", "nodemuster"]["spec"],
    )
    for monitor, [endpoint], target, [port], job in (
        (fleet, fleet["endpoints"], service, service["spec"]["ports"], "nodemuster-fleet"),
        (nodes, nodes["podMetricsEndpoints"], pod, pod["spec"]["containers"][0]["ports"], "nodemuster"),
    ):
        assert target["metadata"]["labels"].items() >= monitor["selector"]["matchLabels"].items()
        assert (endpoint["port"], endpoint["relabelings"][0]["replacement"]) == (port["name"], job)
    credentials = fleet["endpoints"][0]["authorization"]["credentials"]
    assert credentials["key"] in rendered["Secret", credentials["name"]]["data"]


BAD_VALUES = {
    "tolerashuns": {"tolerashuns": []},
    "requiredDaemonsets": {"pools": {"a": {"requiredDaemonsets": []}}},
    "modulesloaded": {"profiles": {"a": {"rules": [{"modulesloaded": []}]}}},
    "apiserver": {"config": {"apiserver": "https://192.0.2.1"}},
    "nodeName": {"config": {"nodeName": "a"}},
    "apiServer": {"config": {"apiServer": "192.0.2.1:6443"}},
    "logLevel": {"config": {"logLevel": "warn"}},
    "node-role.kubernetes.io/edge": {"config": {"labels": {"node-role.kubernetes.io/edge": ""}}},
    "give metrics.port another": {"metrics": ON | {"port": 10295}},
    "missing property 'hostPaths'": {"hostPaths": None},
    "Edge": {"pools": {"Edge": {}}},
    "tag": {"image": {"tag": 1.10}},
    "repository": {"image": {"repository": "registry.example/nodemuster:1"}},
    "allowedTaints": {"allowedTaints": ["a'] + ['"]},
    "add it to allowedTaints": {"pools": {"a": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}},
    "aggregatorWaitSeconds": {"config": {"aggregatorWaitSeconds": 1}},
    "mirrors": {"aggregator": {"reports": {"mirrors": ["docker.io=https://me:secret@mirror.example"]}}},
    "set aggregator.enabled": {"prometheus": {"serviceMonitor": ON}},
}


def test_bad_values_are_refused_by_name(helm):
    for cause, values in BAD_VALUES.items():
        result = helm.template(values, check=False)
        assert result.returncode and cause in result.stderr, (cause, result.stderr)
