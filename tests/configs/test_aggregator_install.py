"""How the chart and the manifests set up the aggregator, as rendered."""

import shutil

import pytest

from agent.kube import lease
from tests.lab import objects
from tests.lab.helm import CHART, MAJORS, Helm, by_kind_and_name, with_each_helm
from tests.lab.overlays import NAMESPACE, documented, overlay
from tests.lab.released import RELEASED_COMMIT, released_tree
from tests.lab.sandbox import run
from tests.lab.tools import kubernetes_tool

ON, OFF = {"enabled": True}, {"enabled": False}
DEPLOYMENT = "Deployment", "nodemuster-aggregator"
WAIT = "NODEMUSTER_AGGREGATOR_WAIT_SECONDS"


@pytest.fixture
def helm(request, tmp_path):
    return Helm(getattr(request, "param", MAJORS[-1]), tmp_path)


@pytest.fixture
def kustomize(control_plane_installed, tmp_path):
    def build(*components, **fields):
        folder = overlay(tmp_path, *components, **fields)
        return by_kind_and_name(run(kubernetes_tool("kubectl"), "kustomize", folder).stdout)

    return build


def pod_of(rendered, key=DEPLOYMENT):
    return rendered[key]["spec"]["template"]["spec"]


def container_of(rendered, key=DEPLOYMENT):
    return pod_of(rendered, key)["containers"][0]


def env_of(rendered, key=DEPLOYMENT):
    return {each["name"]: each.get("value") for each in container_of(rendered, key)["env"]}


def agents_wait(rendered):
    return env_of(rendered, ("DaemonSet", "nodemuster")).get(WAIT)


@pytest.mark.parametrize(
    ("values", "seconds"),
    [
        ({}, "60"),
        ({"reports": {"waitSeconds": 0}}, "0"),
        ({"replicas": 0}, None),
        ({"reports": {"images": "none"}}, None),
        (ON | {"reports": OFF}, None),
    ],
)
def test_agents_wait_only_for_an_aggregator_that_will_read_images(helm, values, seconds):
    rendered = helm.objects({"aggregator": values})
    assert agents_wait(rendered) == seconds
    # A released agent would refuse a config with that key.
    assert rendered["ConfigMap", "nodemuster"]["data"] == {"config.yaml": "version: 1"}


def test_the_lists_stay_off_the_hosts_network_unless_asked(helm):
    config = {"config": {"apiServer": "https://127.0.0.1:7445"}}
    for values, is_on_host in (({}, True), (ON, False), (ON | {"hostNetwork": True}, True)):
        rendered = helm.objects(config | {"aggregator": values})
        tolerated = {each["key"] for each in pod_of(rendered)["tolerations"]}
        assert pod_of(rendered).get("hostNetwork", False) == is_on_host
        for variable in ("NODEMUSTER_API_SERVER", "NODEMUSTER_NODE_NAME"):
            assert (variable in env_of(rendered)) == is_on_host
        assert ("node.kubernetes.io/not-ready" in tolerated) == is_on_host


def test_it_leaves_a_node_that_is_drained_or_unreachable(kustomize):
    tolerated = {each.get("key") for each in pod_of(kustomize())["tolerations"]}
    assert not tolerated & {None, "node.kubernetes.io/unreachable", "node.kubernetes.io/unschedulable"}


@with_each_helm
def test_it_has_a_memory_limit_unless_it_watches_all_pods_or_the_user_sizes_it(helm):
    def limits(**values):
        return container_of(helm.objects({"aggregator": values}))["resources"].get("limits")

    assert limits(resources={"limits": {"cpu": 1}}) == {"cpu": 1, "memory": "512Mi"}
    assert limits(resources={"limits": {"memory": "2Gi"}}) == {"memory": "2Gi"}
    assert limits(enabled=True) is limits(resources={"requests": {"memory": "1Gi"}}) is None


def test_the_documented_values_reach_it(helm):
    values = documented("aggregator", "aggregator.md")
    own = {"env": [{"name": "DOCKER_CONFIG", "value": "/ours"}]}
    rendered = helm.objects({"aggregator": values | own})
    [mirror] = values["reports"]["mirrors"]
    assert container_of(rendered)["args"][3:] == ["--write-reports", "--all-images", f"--mirror={mirror}"]
    assert [each for each in container_of(rendered)["env"] if each["name"] == "DOCKER_CONFIG"] == own["env"]
    [logins, _] = pod_of(rendered)["volumes"][0]["projected"]["sources"]
    assert logins["secret"]["name"] == values["reports"]["dockerConfigSecret"]
    assert (
        "--no-images" in container_of(helm.objects({"aggregator": {"reports": {"images": "none"}}}))["args"]
    )


def test_the_documented_patch_reaches_it_with_and_without_the_component(kustomize):
    patches = documented("patches", "aggregator.md")
    for components in ((), ("aggregator",)):
        rendered = kustomize(*components, patches=patches)
        args = container_of(rendered)["args"]
        assert "--write-reports" in args and args[-1] == "--all-images" and args[-2].startswith("--mirror=")


@with_each_helm
def test_values_that_are_reused_from_the_released_chart_bring_it_too(helm, tmp_path):
    """With --reuse-values, Helm renders the new templates with the old chart's defaults."""
    released = released_tree(tmp_path) or pytest.skip(f"this checkout's history lacks {RELEASED_COMMIT}")
    reused = shutil.copytree(CHART, tmp_path / "reused")
    shutil.copy(released / "configs/helm/nodemuster/values.yaml", reused)
    rendered = by_kind_and_name(helm.run("template", helm.release, reused).stdout)
    assert (rendered[DEPLOYMENT], agents_wait(rendered)) == (helm.objects({})[DEPLOYMENT], "60")


def test_it_tolerates_the_taints_of_the_charts_pools(helm):
    pools = {"a": {"taints": [objects.taint("nodemuster.io/a=b:NoSchedule")]}, "b": {}, "c": None}
    expected = {"key": "nodemuster.io/a", "operator": "Exists", "effect": "NoSchedule"}
    assert expected in pod_of(helm.objects({"pools": pools}))["tolerations"]


def test_no_overlay_renames_the_lease_in_a_grant(kustomize):
    """kustomize rewrites any `resourceNames` that equals the name of a Secret or a ConfigMap."""
    token = {"name": "nodemuster-aggregator", "namespace": NAMESPACE, "literals": ["token=a"]}
    rendered = kustomize(
        "aggregator", "kubelet-read", secretGenerator=[token], namespace="a", namePrefix="b-"
    )
    grants = [
        (kind, rule["resourceNames"])
        for (kind, _), each in rendered.items()
        for rule in each.get("rules", ())
        if rule["resources"] == ["leases"]
    ]
    assert grants == [("ClusterRole", [lease.NAME])] * 3
