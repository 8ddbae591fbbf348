"""Releases as Flux, Argo CD and k3s deploy them, with the real helm and kustomize."""

import base64
import contextlib
import json
import os
import shutil
import time

import pytest
import yaml
from click.testing import CliRunner

from agent.cli.main import cli
from agent.fleet.saved.api import SAVED_KINDS, name_of
from agent.inputs import manifests
from agent.inputs.rendering.substitution import Variables
from agent.inputs.rules import Impact, Rules
from agent.inputs.saved import as_document
from tests.lab import charts
from tests.lab.charts import application, chart_files, helm_release, k3s_chart, kustomization, source
from tests.lab.helm import MAJORS, helm_program
from tests.lab.objects import daemon_set, manifest, node
from tests.lab.sandbox import run as run_program
from tests.lab.tools import kubernetes_tool

GIT, OWN = "https://git.invalid/team/fleet.git", "GitRepository/flux-system"
ENCRYPTED = "ENC[AES256_GCM,data:AAAA,iv:AAAA,tag:AAAA,type:str]"
LOCAL = {f"charts/cni/{name}": text for name, text in chart_files("cni").items()}
VERSIONS = [
    chart_files("cni") | {"edge.yaml": "cpu: 7m\nnodeSelector: {}"},
    chart_files("cni", "1.1.0", nodeSelector={"kubernetes.io/arch": "arm64"}),
]


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with charts.published(tmp_path_factory.mktemp("charts"), VERSIONS) as started:
        yield started


@pytest.fixture
def repo(request, control_plane_installed, tmp_path, monkeypatch):
    """Writes files below `repo`. A list is several documents."""
    folders = helm_program(getattr(request, "param", 3)).parent, kubernetes_tool("kubectl").parent
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "nodes.yaml").write_text(yaml.dump(node("n")))

    def write(files, folder="repo"):
        for name, content in files.items():
            path = tmp_path / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            documents = content if isinstance(content, list) else [content]
            path.write_text(content if isinstance(content, str) else yaml.dump_all(documents))

    return write


def run(*arguments):
    return CliRunner().invoke(cli, arguments, catch_exceptions=False)


def check(*arguments):
    return run("check", "-f", "nodes.yaml", "-f", "repo", *arguments)


def read(path="repo", **rules):
    """Each DaemonSet by namespace/name, and what was missed."""
    found = manifests.load([path], rules=Rules(may_run_kustomize=True, goes_on=True, renders=True, **rules))
    daemons = {
        f"{each.namespace}/{each.name}": each.data for each in found.manifests if each.kind == "DaemonSet"
    }
    return daemons, "\n".join(each.message for each in found.skipped if each.impact is not Impact.NONE)


def only(**rules):
    daemons, missed = read(**rules)
    assert not missed
    ((name, data),) = daemons.items()
    return name, data


def container(data):
    return data["spec"]["template"]["spec"]["containers"][0]


def cpu(data):
    return container(data)["resources"]["requests"]["cpu"]


def note(data):
    return json.loads(container(data)["env"][0]["value"])


def config(kind, name, namespace="apps", **data):
    field = "stringData" if kind == "Secret" else "data"
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}, field: data}


def local_release(name="cni", **spec):
    return helm_release(name, "./charts/cni", origin=OWN, **spec)


@pytest.mark.parametrize("repo", MAJORS, indirect=True)
def test_the_daemon_sets_are_those_of_helm_template_and_are_fetched_once(repo, servers):
    made = list(charts.deployments(servers, [("cni", "1.0.0"), ("cni", "1.1.0"), ("cni", "1.1.0")] * 2))
    repo({f"{number}.yaml": objects for number, (objects, _) in enumerate(made)})
    asked = len(servers.web.requests), len(servers.registry.requests())
    refused = check()
    (line,) = (each for each in refused.stderr.splitlines() if "--fetch-remote" in each)
    assert refused.exit_code == 3 and "6 releases (3 HelmRelease, 2 Application, 1 HelmChart)" in line
    assert (len(servers.web.requests), len(servers.registry.requests())) == asked

    daemons, missed = read(may_fetch=True)
    assert [each.path for each in servers.web.requests[asked[0] :]].count("/index.yaml") == 1
    printed = (run_program("helm", *words, env=dict(os.environ)).stdout for _, words in made[1:])
    expected = [each for text in printed for each in yaml.safe_load_all(text[text.index("---") :])]
    assert not missed
    assert {name: each["spec"] for name, each in daemons.items()} == {
        f"apps/{each['metadata']['name']}": each["spec"] for each in expected
    }
    asked = len(servers.web.requests), len(servers.registry.requests())
    assert read() == read(may_fetch=True) == (daemons, "")
    assert (len(servers.web.requests), len(servers.registry.requests())) == asked


def test_a_range_of_versions_is_resolved_again_after_a_while(repo, servers, monkeypatch):
    repo({"a.yaml": [source("HelmRepository", "charts", servers.http), helm_release("cni", "cni", "1.x")]})
    assert container(only(may_fetch=True)[1])["image"].endswith(":1.1.0") and only()
    later = time.time() + 3600
    monkeypatch.setattr("time.time", lambda: later)
    assert "--fetch-remote" in read()[1]


def test_one_release_that_fails_leaves_the_others_judged(repo, servers):
    gone = helm_release("gone", "cni", "9.9.9")
    broken = local_release("broken", values={"cpu": {}, "nodeSelector": 3})
    repo(LOCAL | {"a.yaml": [source("HelmRepository", "charts", servers.http), gone, local_release()]})
    result = check("--fetch-remote")
    assert result.exit_code == 3 and "apps/cni" in result.stdout
    assert "HelmRelease apps/gone is not rendered: helm cannot fetch its chart" in result.stderr
    assert check("--exclude", "HelmRelease/gone").exit_code == 0
    repo({"b.yaml": broken})
    result = check("--exclude", "HelmRelease/gone")
    assert result.exit_code == 2 and "apps/cni" in result.stdout and "DaemonSet apps/broken" in result.stderr


def test_flux_merges_values_in_its_order_and_then_runs_the_post_renderers(repo):
    patch = {"patch": "- {op: add, path: /spec/minReadySeconds, value: 5}", "target": {"kind": "DaemonSet"}}
    release = local_release(
        targetNamespace="net",
        files=["charts/cni/values.yaml", "edge.yaml"],
        valuesFrom=[
            {"kind": "ConfigMap", "name": "first"},
            {"kind": "Secret", "name": "second", "valuesKey": "more"},
            {"kind": "ConfigMap", "name": "absent", "optional": True},
            {"kind": "Secret", "name": "second", "valuesKey": "one", "targetPath": "note.e"},
        ],
        values={"note": {"d": "inline", "e": "inline"}},
        postRenderers=[
            {"kustomize": {"patches": [patch], "images": [{"name": "example.invalid/cni", "newTag": "x"}]}}
        ],
    )
    first = config("ConfigMap", "first", **{"values.yaml": "note: {b: map, c: map}"})
    second = config("Secret", "second", more="note: {c: secret, d: secret}") | {"data": {"one": "JzEn"}}
    repo(LOCAL | {"a.yaml": [release, first, second], "edge.yaml": "note: {a: file, b: file}"})
    name, data = only()
    assert note(data) == {"a": "file", "b": "map", "c": "secret", "d": "inline", "e": "1"}
    assert (name, data["spec"]["minReadySeconds"]) == ("net/net-cni", 5)
    assert container(data)["image"] == "example.invalid/cni:x"
    assert "ConfigMap apps/absent is not in the files" in (said := check().stderr) and "edge.yaml" not in said


def test_values_files_of_a_remote_chart_replace_its_defaults(repo, servers):
    release = helm_release("cni", "cni", files=["edge.yaml"])
    repo({"a.yaml": [source("HelmRepository", "charts", servers.http), release]})
    data = only(may_fetch=True)[1]
    assert (cpu(data), note(data)) == ("7m", None)


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        ([], "its Secret apps/s is not in the files"),
        ([config("Secret", "s", other="")], "its Secret apps/s has no key values.yaml"),
        (
            [config("Secret", "s", **{"values.yaml": ENCRYPTED})],
            "values.yaml of its Secret apps/s is encrypted",
        ),
        ([config("Secret", "s", **{"values.yaml": f"cpu: {each}"}) for each in (1, 2)], "has several forms"),
    ],
)
def test_a_value_that_cannot_be_had_is_named_and_not_guessed(repo, objects, cause):
    repo(LOCAL | {"a.yaml": [local_release(valuesFrom=[{"kind": "Secret", "name": "s"}]), *objects]})
    daemons, missed = read()
    assert not daemons and cause in missed


def test_argo_cd_puts_parameters_over_inline_values_over_files(repo, servers):
    helm = {
        "releaseName": "net",
        "valueFiles": ["edge.yaml", "$values/values/cni.yaml", "$values/values/absent.yaml"],
        "ignoreMissingValueFiles": True,
        "values": "note: {b: inline, c: inline}",
        "parameters": [
            {"name": "note.c", "value": "$ARGOCD_APP_NAME,y"},
            {"name": "note.d", "value": "1", "forceString": True},
        ],
    }
    chart = {"repoURL": servers.http, "chart": "cni", "targetRevision": "1.0.0", "helm": helm}
    app = application("cni", chart, {"repoURL": GIT, "ref": "values"})
    remote = '[remote "origin"]\n\turl = git@git.invalid:fork/{}\n'
    repo(
        {"a.yaml": app, "values/cni.yaml": "note: {a: file, b: file}", ".git/config": remote.format("fleet")}
    )
    name, data = only(may_fetch=True)
    assert (name, cpu(data)) == ("apps/net", "7m")
    assert note(data) == {"a": "file", "b": "inline", "c": "cni,y", "d": "1"}
    repo({".git/config": remote.format("another")})
    assert "which is not this checkout" in read()[1]


def test_a_chart_that_brings_applications_is_followed(repo):
    child = application(
        "cni", {"repoURL": GIT, "path": "charts/cni", "helm": {"valueFiles": ["../../big.yaml"]}}
    )
    parent = chart_files("all", templates={"app.yaml": yaml.dump(child)})
    repo({f"all/{name}": text for name, text in parent.items()})
    repo(LOCAL | {"big.yaml": "cpu: 3", "root.yaml": application("all", {"repoURL": GIT, "path": "all"})})
    name, data = only()
    assert (name, cpu(data)) == ("apps/cni", "3")


def test_k3s_puts_set_over_the_config_over_the_content(repo):
    content = base64.b64encode(charts.archive(chart_files("cni"))).decode()
    settings = {"note.c": "1,2", "note.d": 4, "note.e": "true"}
    chart = k3s_chart("cni", chartContent=content, valuesContent="note: {a: own, b: own}", set=settings)
    repo({"a.yaml": [chart, k3s_chart("cni", "HelmChartConfig", valuesContent="note: {b: more, c: more}")]})
    name, data = only()
    assert (name, note(data)) == ("kube-system/cni", {"a": "own", "b": "more", "c": "1,2", "d": 4, "e": True})


def test_a_chart_alone_is_rendered_with_its_dependencies(repo, servers):
    needs = [
        {"name": "cni", "version": "1.x", "repository": servers.http},
        {"name": "part", "version": "1.0.0", "repository": "file://../part"},
    ]
    own = chart_files("all", templates={"none.yaml": ""}, dependencies=needs)
    lock = yaml.dump({"dependencies": [needs[0] | {"version": "1.0.0"}]})
    part = chart_files(
        "part", templates={"ds.yaml": charts.DAEMON_SET.replace(".Release.Name ", ".Chart.Name ")}
    )
    repo(own | {"Chart.lock": lock}, "repo/all")
    repo(part, "repo/part")
    assert "--fetch-remote" in check().stderr
    daemons, missed = read(may_fetch=True)
    assert not missed and sorted(daemons) == ["default/all", "default/part"]
    assert container(daemons["default/all"])["image"].endswith("cni:1.0.0")
    assert sorted(os.listdir("repo/all")) == ["Chart.lock", "Chart.yaml", "templates", "values.yaml"]


def test_a_chart_sees_the_nodes_version_and_an_edit_is_never_hidden_by_the_cache(repo):
    template = '{{ fail (print .Capabilities.KubeVersion.Minor (.Capabilities.APIVersions.Has "a.b/v1")) }}'
    old = node("old")
    old["status"]["nodeInfo"] = {"kubeletVersion": "v1.99.1+k3s1"}
    repo(LOCAL | {"node.yaml": old})
    assert check().exit_code == 0
    repo({"charts/cni/templates/ds.yaml": template})
    assert "99false" in check().stderr
    assert "31true" in check("--kube-version=1.31.0", "--api-versions=a.b/v1").stderr


def fleet(**changes):
    """As `flux bootstrap` lays it out, with a parent that gives its children their variables."""
    sources = [{"kind": "ConfigMap", "name": "settings"}, {"kind": "Secret", "name": "secrets"}]
    given = [{"op": "add", "path": "/spec/postBuild", "value": {"substituteFrom": sources}}]
    patches = [{"patch": yaml.dump(given), "target": {"kind": "Kustomization"}}]
    values = {"cpu": "${CPU}", "note": {"host": "a.${DOMAIN}", "size": "${SIZE:=2}", "text": "$${CPU}"}}
    return LOCAL | {
        "clusters/prod/flux-system/sync.yaml": kustomization("flux-system", "./clusters/prod"),
        "clusters/prod/apps.yaml": kustomization("apps", "./apps", patches=patches),
        "clusters/prod/settings.yaml": [
            config("ConfigMap", "settings", "flux-system", CPU="5m"),
            config("Secret", "secrets", "flux-system", DOMAIN=ENCRYPTED),
        ],
        "apps/kustomization.yaml": {"resources": ["cni/ks.yaml"]},
        "apps/cni/ks.yaml": kustomization("cni", "./apps/cni/app", targetNamespace="net"),
        "apps/cni/app/kustomization.yaml": {"resources": ["release.yaml"]},
        "apps/cni/app/release.yaml": local_release(namespace="", values=values | changes),
    }


def test_kustomizations_are_followed_with_their_patches_and_variables(repo):
    repo(fleet() | {".git/config": ""})
    name, data = only()
    assert (name, cpu(data)) == ("net/cni", "5m")
    assert note(data) == {"host": "a.${DOMAIN?}", "size": 2, "text": "${CPU}"}
    assert only(path="repo/clusters/prod") == (name, data)
    result = check()
    assert result.exit_code == 0 and "are not known: DOMAIN" in result.stderr
    assert read(exclude=("apps/cni", "charts")) == ({}, "")


@pytest.mark.parametrize("values", [{"note": "${DOMAIN}"}, {"nodeSelector": {"site": "a.${DOMAIN}"}}])
def test_an_unknown_variable_that_could_change_the_verdict_is_no_yes(repo, values):
    repo(fleet(**values))
    daemons, missed = read()
    assert not daemons and "the value of ${DOMAIN} is not known" in missed


def test_what_no_kustomization_reaches_is_not_deployed(repo):
    repo(fleet() | {"apps/kustomization.yaml": {"resources": []}})
    assert read(exclude=("charts",)) == ({}, "")


def test_a_path_that_only_a_variable_gives_is_not_read_twice(repo):
    variables = {"substitute": {"SITE": "edge", "CPU": "9m"}}
    repo(
        {
            "root.yaml": kustomization("root", "./all", postBuild=variables),
            "all/ks.yaml": kustomization("site", "./sites/${SITE}", postBuild=variables),
            "sites/edge/ds.yaml": daemon_set("a", requests={"cpu": "${CPU}"}),
        }
    )
    assert cpu(only()[1]) == "9m"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("${A}-$A-${NONE}", "1-$A-"),
        ("${A}", 1),
        ("${EMPTY:=${A}}x", "1x"),
        ("${NONE:-true}", True),
        ("a: ${A}\n$$", "a: 1\n$"),
        ("${A/1/2}", "${A?}"),
        ("${SECRET:=x}", "${SECRET?}"),
    ],
)
def test_substitution(text, expected):
    assert Variables({"A": "1\n", "EMPTY": "", "SECRET": None}, are_all=True).substitute(text) == expected


@pytest.mark.parametrize(
    "files",
    [
        {"a.yaml": local_release(files=["../private/values.yaml"])},
        {"a.yaml": local_release(files=["link/values.yaml"])},
        {"a.yaml": local_release(files=[".git/config"]), ".git/config": "cpu: 1"},
        {"a.yaml": helm_release("a", "../private", origin=OWN)},
        {
            "a.yaml": application(
                "a",
                {"repoURL": GIT, "path": "charts/cni", "helm": {"valueFiles": ["/../private/values.yaml"]}},
            )
        },
        {"a.yaml": kustomization("a", "../private")},
        {"a.yaml": kustomization("a", "k"), "k/kustomization.yaml": {"resources": ["../../private/ds.yaml"]}},
        {"a.yaml": kustomization("a", "k"), "k/kustomization.yaml": {"resources": ["../link/ds.yaml"]}},
        {
            "a.yaml": kustomization("a", "k"),
            "k/kustomization.yaml": {"patches": [{"path": "{/../../../private/ds.yaml"}]},
        },
    ],
)
def test_no_file_outside_the_repository_is_read(repo, files):
    repo(chart_files("private") | {"ds.yaml": daemon_set("private")}, "private")
    repo(LOCAL | files)
    os.symlink("../private", "repo/link")
    daemons, missed = read(exclude=("charts", "link"))
    assert not daemons and "outside repo" in missed


def test_a_link_in_a_chart_may_not_leave_the_repository(repo):
    repo(LOCAL)
    os.symlink("../../../nodes.yaml", "repo/charts/cni/more.yaml")
    assert "leads outside repo" in read()[1]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"chart": "--help"}, "is not the name of a chart"),
        ({"repo": "--help"}, "is no HTTP or OCI address"),
        ({"repo": "file:///tmp"}, "is no HTTP or OCI address"),
        ({"version": "--help"}, "helm cannot fetch its chart"),
        ({"targetNamespace": "--help"}, "is not a name"),
    ],
)
def test_text_never_becomes_an_option(repo, servers, spec, cause):
    repo({"a.yaml": k3s_chart("a", **{"chart": "cni", "repo": servers.http, "version": "1.0.0"} | spec)})
    assert cause in read(may_fetch=True)[1]


def test_rendering_shows_its_progress(repo):
    repo(LOCAL | {"a.yaml": [local_release("a"), local_release("b")]})
    shown = []
    read(progress=lambda: contextlib.nullcontext(shown.append))
    assert shown[-3:] == [f"rendering releases: {done} of 2" for done in range(3)]


def test_images_reads_the_image_that_a_release_brings(repo, servers):
    repo(LOCAL | {"a.yaml": local_release()})
    result = run("images", "-f", "repo", f"--mirror=*={servers.registry.url}", "-ojson")
    (daemon,) = json.loads(result.stdout)["daemonSets"]
    assert [each["image"] for each in daemon["images"]] == [container(only()[1])["image"]]


def test_many_releases_without_helm_are_one_line(repo, monkeypatch):
    repo(LOCAL | {f"{number}.yaml": local_release(f"a{number}") for number in range(20)})
    monkeypatch.setenv("PATH", "")
    result = check()
    assert result.exit_code == 3 and len(result.stderr.splitlines()) == 2
    assert "20 releases (20 HelmRelease), since helm is not installed" in result.stderr


def test_a_version_bump_shows_as_what_it_does_to_the_fleet(repo, servers):
    def state(version):
        return [source("HelmRepository", "charts", servers.http), helm_release("cni", "cni", version)]

    repo({"apps/a.yaml": state("1.0.0"), "ks.yaml": kustomization("apps", "./apps")})
    shutil.copytree("repo", "main")
    shutil.move("main", "repo/main")
    repo({"apps/a.yaml": state("1.1.0"), ".git/config": ""})
    result = run("diff", "--base=nodes.yaml", "--base=repo/main", "-f", "repo", "--fetch-remote", "-ojson")
    (change,) = json.loads(result.stdout)["changes"]
    assert (result.exit_code, change["effect"], change["subject"]) == (1, "DaemonLost", "apps/cni")
    assert change["file"] == "repo/apps/a.yaml"


def test_a_whole_set_can_be_limited_to_what_the_main_branch_held(repo):
    repo(LOCAL | {"a.yaml": [local_release("kept"), local_release("dropped")]}, "main")
    repo(LOCAL | {"a.yaml": local_release("kept")})
    repo({"other.yaml": daemon_set("managed-elsewhere")}, "cluster")

    def lost(*flags):
        result = run(
            "diff", "--base=nodes.yaml", "--base=cluster", "--base=main", "-f", "repo", "-ojson", *flags
        )
        return sorted(each["subject"] for each in json.loads(result.stdout)["changes"])

    assert (lost(), lost("--whole-set-of=main")) == ([], ["apps/dropped"])
    assert lost("--whole-set") == ["apps/dropped", "default/managed-elsewhere"]


def test_a_release_without_its_kustomization_has_no_variables(repo):
    repo(LOCAL | {"a.yaml": local_release(values={"note": "${ENABLED}"})})
    daemons, missed = read()
    assert not daemons and "the value of ${ENABLED} is not known" in missed


def test_the_files_of_an_excluded_kustomization_are_read_as_they_are(repo):
    repo({"ks.yaml": kustomization("a", "./apps", targetNamespace="net"), "apps/ds.yaml": daemon_set("a")})
    assert (only()[0], only(exclude=("Kustomization/*",))[0]) == ("net/a", "default/a")


def test_argo_cds_folders_and_kustomizations_are_followed(repo):
    placeless = daemon_set("plain")
    del placeless["metadata"]["namespace"]
    edits = {"namePrefix": "a-", "images": ["example.invalid/daemon=registry.invalid:5000/other:2"]}
    directory = {"recurse": True, "exclude": "{old/*,other.yaml}"}
    repo(
        {
            "apps/root.yaml": application("root", {"repoURL": GIT, "path": "apps"}, namespace="argocd"),
            "apps/a.yaml": application("a", {"repoURL": GIT, "path": "plain", "directory": directory}),
            "apps/b.yaml": application("b", {"repoURL": GIT, "path": "built", "kustomize": edits}),
            "plain/deep/ds.yaml": placeless,
            "built/ds.yaml": daemon_set("built"),
            "built/kustomization.yaml": {"resources": ["ds.yaml"]},
            "plain/old/ds.yaml": daemon_set("old"),
            ".git/config": "",
        }
    )
    daemons, missed = read("repo/apps")
    assert (sorted(daemons), missed) == (["apps/plain", "default/a-built"], "")
    assert container(daemons["default/a-built"])["image"] == "registry.invalid:5000/other:2"
    repo({"apps/c.yaml": application("c", {"repoURL": GIT, "path": "built", "plugin": {}})})
    assert "argocd app manifests c" in read("repo/apps")[1]


def test_a_misspelled_release_is_not_lost_in_silence(repo):
    repo({"a.yaml": [local_release() | {"kind": "Helmrelease"}, daemon_set("a")]})
    result = check()
    assert result.exit_code == 2 and "did you mean HelmRelease?" in result.stderr


@pytest.mark.parametrize("kind", ["HelmRelease", "Kustomization", "Application", "HelmChartConfig"])
@pytest.mark.parametrize(
    ("rest", "cause"),
    [("metadata:\n\tname: a\n", "not tabs"), ("metadata: {}\nkind: Secret\nmetadata: {}\n", "above is lost")],
)
def test_a_release_in_a_broken_file_is_no_yes(repo, kind, rest, cause):
    repo({"a.yaml": daemon_set("a"), "release.yaml": f"apiVersion: v1\nkind: {kind}\n{rest}"})
    result = check()
    assert result.exit_code == 2 and cause in result.stderr


def test_generated_values_components_and_linked_bases_reach_a_release(repo):
    reference = {"kind": "ConfigMap", "fieldSpecs": [{"kind": "HelmRelease", "path": "spec/valuesFrom/name"}]}
    component = {
        "apiVersion": "kustomize.config.k8s.io/v1alpha1",
        "kind": "Component",
        "resources": ["vars.yaml"],
    }
    variables = {"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]}
    repo(
        LOCAL
        | {
            "ks.yaml": kustomization("cni", "./app", components=["../common"], postBuild=variables),
            "common/kustomization.yaml": component,
            "common/vars.yaml": config("ConfigMap", "vars", "flux-system", CPU="8m"),
            "base/kustomization.yaml": {"resources": ["release.yaml"]},
            "base/release.yaml": local_release(valuesFrom=[{"kind": "ConfigMap", "name": "values"}]),
            "app/kustomization.yaml": {
                "resources": ["linked"],
                "configMapGenerator": [
                    {"name": "values", "namespace": "apps", "files": ["values.yaml=../cni.yaml"]}
                ],
                "configurations": ["names.yaml"],
            },
            "app/names.yaml": {"nameReference": [reference]},
            "cni.yaml": "cpu: ${CPU}\n",
        }
    )
    os.symlink("../base", "repo/app/linked")
    assert cpu(only()[1]) == "8m"
    repo({"cni.yaml": "cpu: 9m\n"})
    assert cpu(only()[1]) == "9m"


def cni_chart(templates):
    return {f"charts/cni/{name}": text for name, text in chart_files("cni", templates=templates).items()}


def annotated(name, annotations):
    head = f"name: {name}\n  annotations: {json.dumps(annotations)}\n"
    return charts.DAEMON_SET.replace("name: {{ .Release.Name }}\n", head, 1)


def effects(*bases):
    result = run("diff", "--base=nodes.yaml", *(f"--base={each}" for each in bases), "-f", "repo", "-ojson")
    found = json.loads(result.stdout)["changes"]
    return result.exit_code, [(each["effect"], each["subject"]) for each in found]


def synced(**automated):
    made = application("cni", {"repoURL": GIT, "path": "charts/cni"})
    made["spec"]["syncPolicy"] = {"automated": automated}
    return made


@pytest.mark.parametrize(
    ("release", "annotations", "lost"),
    [
        (local_release(), {}, "apps/old"),
        (synced(prune=True), {}, "apps/old"),
        ([], {}, "default/old"),
        (synced(), {}, None),
        (synced(prune=True), {"argocd.argoproj.io/sync-options": "Prune=false"}, None),
        (local_release(), {"helm.sh/resource-policy": "keep"}, None),
    ],
)
def test_a_daemon_that_the_next_version_of_a_chart_lacks_is_lost(repo, release, annotations, lost):
    rest = {"a.yaml": release, "b.yaml": daemon_set("other")}
    repo(cni_chart({"ds.yaml": annotated("old", annotations)}) | rest, "main")
    repo(cni_chart({"ds.yaml": ""}) | rest)
    assert effects("main") == ((1, [("DaemonLost", lost)]) if lost else (0, []))
    repo(cni_chart({"ds.yaml": '{{ fail "broken" }}'}))
    assert effects("main") == (3, [])


def test_fluxs_labels_show_what_a_release_has_brought_to_a_cluster(repo):
    def running(name, release):
        labels = {"helm.toolkit.fluxcd.io/name": release, "helm.toolkit.fluxcd.io/namespace": "apps"}
        return daemon_set(name, namespace="apps", labels=labels)

    repo({"all.yaml": [running("old", "cni"), running("other", "elsewhere")]}, "cluster")
    repo(LOCAL | {"a.yaml": local_release()})
    assert effects("cluster") == (1, [("DaemonLost", "apps/old"), ("DaemonGained", "apps/cni")])


def test_a_hook_for_deleting_a_release_is_not_deployed(repo):
    hooks = {"cleanup": "post-delete", "puller": "pre-install,pre-upgrade"}
    templates = {f"{name}.yaml": annotated(name, {"helm.sh/hook": when}) for name, when in hooks.items()}
    repo(cni_chart(templates) | {"a.yaml": local_release()})
    assert only()[0] == "apps/puller"


@pytest.mark.parametrize(
    "unrendered",
    [
        k3s_chart("rke2-cilium", "HelmChartConfig", valuesContent="nodeSelector: {a: b}"),
        {"apiVersion": "fluxcd.controlplane.io/v1", "kind": "ResourceSet", "metadata": {"name": "a"}},
        local_release() | {"apiVersion": "helm.fluxcd.io/v1"},
    ],
)
def test_what_changes_a_release_that_is_not_rendered_is_named(repo, unrendered):
    repo({"a.yaml": [unrendered, daemon_set("a")]})
    result = check()
    assert result.exit_code == 3 and f"a.yaml: {unrendered['kind']} " in result.stderr
    assert check("--exclude", f"{unrendered['kind']}/*").exit_code == 0


def test_jsonnet_deep_in_an_applications_folder_is_named(repo):
    app = application("a", {"repoURL": GIT, "path": "plain", "directory": {"recurse": True}})
    repo({"apps/a.yaml": app, "plain/deep/ds.jsonnet": "{}", ".git/config": ""})
    assert "argocd app manifests a" in read("repo/apps")[1]


@pytest.mark.parametrize("revision", ["cni-1.2.0", "3fa9c1d", "v2", ">=1", "refs/tags/stable"])
def test_a_tag_or_a_commit_is_not_taken_for_this_checkout(repo, revision):
    chart = {"repoURL": GIT, "path": "charts/cni"}
    pinned = source("GitRepository", "fleet", GIT, ref={"name": "refs/tags/stable"})
    objects = [
        application("pinned", chart | {"targetRevision": revision}),
        application("branch", chart | {"targetRevision": "main"}),
        helm_release("flux", "./charts/cni", origin="GitRepository/fleet"),
    ]
    repo(LOCAL | {"a.yaml": [pinned, *objects]})
    daemons, missed = read()
    assert list(daemons) == ["apps/branch"] and missed.count("is pinned to") == 2


@pytest.mark.parametrize(
    ("version", "kind", "name", "spec"),
    [
        ("bitnami.com/v1alpha1", "SealedSecret", "s", {}),
        ("external-secrets.io/v1", "ExternalSecret", "other", {"target": {"name": "s"}}),
    ],
)
def test_an_optional_secret_that_a_controller_makes_is_not_taken_for_absent(repo, version, kind, name, spec):
    maker = {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}
    optional = [{"kind": "Secret", "name": "s", "optional": True}]
    variables = {"substitute": {"A": "a"}, "substituteFrom": optional}
    repo(
        LOCAL
        | {
            "a.yaml": [maker, local_release(valuesFrom=optional)],
            "ks.yaml": kustomization("apps", "./apps", postBuild=variables),
            "apps/b.yaml": local_release("b", values={"cpu": "${CPU:=1m}"}),
        }
    )
    daemons, missed = read()
    assert not daemons and f"is made in the cluster, by {kind}" in missed and "${CPU} is not known" in missed


@pytest.mark.parametrize(
    "kustomized",
    [
        {"resources": ["../../private"]},
        {"re\N{LATIN SMALL LETTER LONG S}ources": ["../../private/ds.yaml"]},
        {"patches": [{"path": "../../private/a=ds.yaml"}]},
        None,
    ],
)
def test_no_plain_kustomization_or_link_leads_out_of_a_repository(repo, kustomized, monkeypatch):
    private = dict.fromkeys(("ds.yaml", "a=ds.yaml"), daemon_set("private"))
    repo(private | {"kustomization.yaml": {"resources": ["ds.yaml"]}}, "private")
    repo({"k/kustomization.yaml": kustomized} if kustomized else {"README": ""})
    if not kustomized:
        os.symlink("../private/ds.yaml", "repo/a.yaml")
    monkeypatch.chdir("repo")
    for marker in "no-git", ".git":
        os.mkdir(marker)
        daemons, missed = read(".")
        assert not daemons and "outside ." in missed


def test_without_git_an_overlay_reaches_its_base_and_no_other_file(repo, monkeypatch):
    repo(
        {
            "base/kustomization.yaml": {"resources": ["ds.yaml"]},
            "base/ds.yaml": daemon_set("a", namespace="apps"),
            "private.yaml": daemon_set("private"),
            "overlays/prod/kustomization.yaml": {"resources": ["../../base"]},
            "overlays/sly/kustomization.yaml": {"resources": ["../../private.yaml"]},
        }
    )
    daemons, missed = read("repo/overlays")
    assert list(daemons) == ["apps/a"] and "private.yaml" in missed and "outside repo/overlays" in missed
    monkeypatch.chdir("repo/overlays/prod")
    assert only(path=".")[0] == "apps/a"


def plain(*paths):
    return {
        f"{path}.yaml": daemon_set(path.rpartition("/")[2].strip("."), namespace="apps") for path in paths
    }


@pytest.mark.parametrize(
    ("ignores", "of_source", "deployed"),
    [
        ({}, "", "a b c d"),
        ({".sourceignore": "# old\r\n/apps/old/\r\n"}, "", "a c ci d"),
        ({".sourceignore": "/*\n!/apps/old/\n", "apps/.sourceignore": "!/a.yaml"}, "", "a b"),
        ({"apps/.sourceignore": ".*\n"}, "a.yaml\n!.d.yaml", "b d"),
    ],
)
def test_flux_deploys_hidden_files_but_not_those_that_its_source_ignores(repo, ignores, of_source, deployed):
    own = source("GitRepository", "flux-system", GIT, ignore=of_source)
    repo(plain("apps/a", "apps/old/b", "apps/.local/c", "apps/.d", "apps/.github/ci") | ignores)
    repo(
        {
            "ks.yaml": [own, kustomization("apps", "./apps")],
            "apps/old/kustomization.yaml": {"resources": ["b.yaml"]},
        }
    )
    daemons, missed = read()
    assert (sorted(daemons), missed) == ([f"apps/{each}" for each in deployed.split()], "")


def test_a_kustomization_that_needs_an_ignored_file_fails_as_in_flux(repo):
    repo(plain("apps/a") | {"apps/kustomization.yaml": {"resources": ["a.yaml"]}, ".sourceignore": "a.yaml"})
    repo({"ks.yaml": kustomization("apps", "./apps")})
    result = check()
    assert result.exit_code == 2 and "Flux ignores repo/apps/a.yaml" in result.stderr


def test_argo_cd_deploys_hidden_files_but_not_those_marked_to_be_skipped(repo):
    marked = "# +argocd:skip-file-rendering\n" + yaml.dump(daemon_set("marked"))
    repo(
        plain("plain/.a")
        | {"plain/b.yaml": marked, "app.yaml": application("a", {"repoURL": GIT, "path": "plain"})}
    )
    assert only()[0] == "apps/a"


def test_what_goes_to_another_cluster_is_not_judged_with_this_ones(repo):
    away = {"kubeConfig": {"secretRef": {"name": "edge"}}}
    app = application("argo", {"repoURL": GIT, "path": "charts/cni"})
    app["spec"]["destination"]["server"] = "https://kubernetes.default.svc"
    repo(LOCAL | {"edge/nested.yaml": local_release("nested"), "hub.yaml": [app, local_release("hub")]})
    repo({"a.yaml": [local_release("away", **away), kustomization("edge", "./edge", **away)]})
    daemons, missed = read()
    assert sorted(daemons) == ["apps/argo", "apps/hub"] and missed.count('another cluster, "edge"') == 2
    assert check().exit_code == 3
    assert check("--exclude", "HelmRelease/away", "--exclude", "DaemonSet/nested").exit_code == 0
    alone = check("--exclude", "hub.yaml")
    assert alone.exit_code == 0 and "apps/nested" in alone.stdout and 'cluster "edge"' in alone.stderr


def test_what_flux_would_not_deploy_yet_is_judged_and_said(repo):
    own = source("GitRepository", "flux-system", GIT, ref={"semver": ">=1"})
    repo(LOCAL | {"a.yaml": [own, local_release(suspend=True)]})
    result = check()
    assert result.exit_code == 0 and "apps/cni" in result.stdout
    assert "apps/cni is suspended" in result.stderr and 'Flux follows ">=1"' in result.stderr


def test_a_broken_file_of_values_is_named(repo):
    app = application("a", {"repoURL": GIT, "path": "charts/cni", "helm": {"valueFiles": ["/edge.yml"]}})
    repo(LOCAL | {"a.yaml": [app, local_release(files=["edge.yml"])], "edge.yml": "cpu: 1\nnote: [\n"})
    assert read()[1].count("is not rendered: repo/edge.yml:") == 2


def test_a_git_config_that_is_not_utf_8_still_names_the_remote(repo, tmp_path):
    app = application("a", {"repoURL": "https://git.invalid/other.git", "path": "charts/cni"})
    repo(LOCAL | {"a.yaml": app, ".git/config": ""})
    (tmp_path / "repo/.git/config").write_text(f"url = {GIT}\nname = Jos\xe9\n", "cp1252")
    assert "is not this checkout" in read()[1]


def test_a_spec_that_is_no_mapping_is_named(repo):
    repo({"a.yaml": application("a", {}) | {"spec": ["source"]}})
    assert "must be a mapping" in read()[1]


def test_a_release_of_rancher_fleet_is_named(repo):
    repo(plain("a") | {"cni/fleet.yaml": {"helm": {"chart": "cni"}}})
    assert "Rancher Fleet" in read()[1]


def test_flux_builds_a_chart_without_the_files_that_its_source_lacks(repo):
    repo(LOCAL | {"a.yaml": local_release(), ".sourceignore": "templates/"})
    assert read() == ({}, "")
    repo(
        {
            ".sourceignore": "",
            "own.yaml": source("GitRepository", "flux-system", GIT, sparseCheckout=["apps"]),
        }
    )
    assert "Flux ignores repo/charts/cni/Chart.yaml" in read()[1]


def test_the_cluster_may_be_named_in_each_of_its_spellings(repo):
    places = {"a": {"name": "prod"}, "b": {"server": "https://prod.invalid/"}, "c": {"name": "staging"}}
    apps = [application(name, {"repoURL": GIT, "path": "charts/cni"}) for name in places]
    for app, place in zip(apps, places.values(), strict=True):
        app["spec"]["destination"] |= place
    repo(LOCAL | {"a.yaml": apps})
    daemons, missed = read(destinations=("prod", "https://prod.invalid"))
    assert (sorted(daemons), missed) == (["apps/a", "apps/b"], "")
    repo(plain("plain"), "other")
    misspelled = check("--destination", "stage", "-f", "other")
    assert misspelled.exit_code == 3 and 'no release goes to "stage"' in misspelled.stderr


@pytest.fixture
def pull_request(repo, tmp_path):
    """`diff` from some files to the same with changes, on a snapshot that has the `running` daemons."""

    def judge(files, changes, running=(), folder=""):
        repo(files | {".git/config": ""}, "main")
        repo({name: each for name, each in (files | changes).items() if each} | {".git/config": ""})
        accounts = [manifest("ServiceAccount", "default", "apps"), manifest("Namespace", "apps")]
        header = {"version": 1, "covers": list(map(name_of, SAVED_KINDS))}
        for name in (each for each, content in changes.items() if not content):
            (tmp_path / "repo" / name).unlink(missing_ok=True)
        (tmp_path / "snapshot.yaml").write_text(
            yaml.dump(as_document(header, [node("n"), *accounts, *running]))
        )
        sides = f"--base=main{folder}", f"--whole-set-of=main{folder}", f"-frepo{folder}"
        result = run("diff", "--base=snapshot.yaml", *sides, "-ojson")
        found = json.loads(result.stdout)["changes"] if result.stdout else []
        return result.exit_code, [f"{each['effect']} {each['subject']}" for each in found]

    return judge


PROD = LOCAL | {
    "clusters/prod/sync.yaml": kustomization("flux-system", "./clusters/prod"),
    "clusters/prod/apps.yaml": kustomization("apps", "./apps/prod"),
    "apps/prod/kustomization.yaml": {"resources": ["../cni", "../logs"]},
    "apps/cni/kustomization.yaml": {"resources": ["release.yaml"]},
    "apps/cni/release.yaml": local_release(),
    "apps/logs/kustomization.yaml": {"resources": ["logs.yaml"]},
    **plain("apps/logs/logs", "samples/sample"),
}
LISTED, RELEASE = "apps/prod/kustomization.yaml", "apps/cni/release.yaml"


@pytest.mark.parametrize(
    ("changes", "lost"),
    [
        ({}, []),
        ({LISTED: {"resources": ["../cni"]}}, ["logs"]),
        ({LISTED: {"resources": ["../logs"]}}, ["cni"]),
        ({"clusters/prod/apps.yaml": None}, ["cni", "logs"]),
        ({"samples/sample.yaml": None}, []),
    ],
)
def test_a_daemon_is_lost_once_nothing_deploys_it_though_its_file_stays(pull_request, changes, lost):
    status, found = pull_request(PROD, changes)
    found = sorted(each for each in found if each.startswith("DaemonLost"))
    assert (status, found) == (bool(lost), [f"DaemonLost apps/{each}" for each in lost])


def test_a_change_is_judged_for_one_cluster_of_a_repository_at_a_time(pull_request):
    files = PROD | {
        "clusters/staging/sync.yaml": kustomization("flux-system", "./clusters/staging"),
        "clusters/staging/apps.yaml": kustomization("apps", "./apps/logs"),
    }
    changes = {LISTED: {"resources": ["../cni"]}}
    assert pull_request(files, changes) == (3, [])
    assert pull_request(files, changes, folder="/clusters/prod") == (1, ["DaemonLost apps/logs"])


def test_a_daemon_that_moves_to_another_cluster_is_not_taken_to_stay(pull_request):
    away = local_release(kubeConfig={"secretRef": {"name": "edge"}})
    assert pull_request(LOCAL | {"a.yaml": local_release()}, {"a.yaml": away}) == (2, [])


def test_resuming_a_release_applies_what_has_changed_meanwhile(pull_request):
    values = {"nodeSelector": {"no": "node"}}
    files, running = (
        PROD | {RELEASE: local_release(values=values, suspend=True)},
        [daemon_set("cni", namespace="apps")],
    )
    assert pull_request(files, {}, running) == (0, [])
    assert pull_request(files, {RELEASE: local_release(values=values)}, running) == (
        1,
        ["DaemonLost apps/cni"],
    )


def test_a_release_that_neither_side_can_render_hides_no_loss(pull_request):
    sealed = {RELEASE: local_release(values={"note": ENCRYPTED})}
    assert pull_request(PROD | sealed, {LISTED: {"resources": ["../cni"]}}) == (1, ["DaemonLost apps/logs"])
    assert pull_request(PROD, sealed) == (2, [])
    moved = {
        RELEASE: None,
        "apps/cni/kustomization.yaml": {"resources": ["b.yaml"]},
        "apps/cni/b.yaml": sealed[RELEASE],
    }
    assert pull_request(PROD | sealed, moved) == (3, [])


def test_a_sample_that_a_change_deploys_is_new(pull_request):
    listed = {LISTED: {"resources": ["../cni", "../logs", "../../samples/sample.yaml"]}}
    assert pull_request(PROD, listed) == (0, ["DaemonGained apps/sample"])


def test_a_flux_instance_deploys_its_path(pull_request):
    spec = {"sync": {"kind": "GitRepository", "path": "clusters/prod"}}
    instance = manifest("FluxInstance", "flux", "flux-system", spec=spec) | {
        "apiVersion": "fluxcd.controlplane.io/v1"
    }
    assert pull_request(PROD, {"clusters/prod/sync.yaml": instance}) == (0, [])


def test_resuming_a_release_deletes_what_it_no_longer_brings(pull_request):
    origin = {"helm.toolkit.fluxcd.io/namespace": "apps", "helm.toolkit.fluxcd.io/name": "cni"}
    running = [daemon_set("old", namespace="apps", labels=origin)]
    files = PROD | {RELEASE: local_release(suspend=True)}
    assert pull_request(files, {}, running) == (0, [])
    assert "DaemonLost apps/old" in pull_request(files, {RELEASE: local_release()}, running)[1]


def test_a_sample_that_a_change_deploys_replaces_the_clusters_daemon(pull_request):
    files = PROD | {
        "samples/sample.yaml": daemon_set("sample", namespace="apps", nodeSelector={"no": "node"})
    }
    listed = {LISTED: {"resources": ["../cni", "../logs", "../../samples/sample.yaml"]}}
    assert pull_request(files, listed, [daemon_set("sample", namespace="apps")]) == (
        1,
        ["DaemonLost apps/sample"],
    )


def test_another_clusters_copy_of_a_daemon_hides_no_loss(pull_request):
    files = PROD | {"clusters/staging/apps.yaml": kustomization("staging", "./apps/logs")}
    assert pull_request(files, {}) == (0, [])
    assert pull_request(files, {LISTED: {"resources": ["../cni"]}}) == (3, [])
