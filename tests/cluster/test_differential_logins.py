"""kubectl and nodemuster on the same kubeconfigs. The real API server says whom it takes each for."""

import base64
import json
import os
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from agent.cli.cluster import default_namespace, with_cluster
from agent.core.errors import InputError
from agent.inputs.settings import Settings
from agent.kube import kubeconfig
from agent.kube.errors import ApiError
from tests.lab import pki
from tests.lab.agents import nodemuster, unique_name
from tests.lab.logins import echo_server, proxy_server
from tests.lab.objects import node, pool
from tests.lab.processes import kill, reserve_port, spawn
from tests.lab.tools import kubernetes_tool

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
V1 = "client.authentication.k8s.io/v1"
REFUSED = "refused"
NO_AUTHORITY = {"certificate-authority-data": None}


def encoded(data):
    return base64.b64encode(data).decode()


def jwt(**claims):
    parts = (json.dumps(each).encode() for each in ({"alg": "none"}, claims, "signature"))
    return ".".join(base64.urlsafe_b64encode(each).decode().rstrip("=") for each in parts)


def plugin(status, before="true", version=V1, **fields):
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
    arguments = ["-c", f'{before}; printf %s "$0"', answer]
    return {
        "exec": {"apiVersion": V1, "command": "sh", "args": arguments, "interactiveMode": "Never"} | fields
    }


def oidc(token, issuer="https://127.0.0.1:1"):
    config = {"idp-issuer-url": issuer, "client-id": "a", "client-secret": "b", "refresh-token": "once"}
    return {"auth-provider": {"name": "oidc", "config": config | {"id-token": token}}}


@pytest.fixture(scope="module")
def lab(plane, tmp_path_factory):
    folder = tmp_path_factory.mktemp("logins")
    certificate, key = plane.authority.issue("certified")
    served = plane.authority.issue("echo", hosts=["127.0.0.1"])
    files = {
        "ca.crt": plane.authority.pem,
        "me.crt": certificate,
        "me.key": key,
        "echo.pem": b"".join(served),
        "token": f"{plane.tokens['lab']}\n".encode(),
        "review.json": json.dumps(REVIEW).encode(),
        "plug": b'#!/bin/sh\nexec sh "$@"\n',
    }
    for name, data in files.items():
        (folder / name).write_bytes(data)
    (folder / "plug").chmod(0o755)
    with echo_server() as plain, echo_server(folder / "echo.pem") as secure, proxy_server() as proxy:
        yield SimpleNamespace(
            plane=plane,
            folder=folder,
            admin={"token": plane.tokens["admin"]},
            files={"client-certificate": "me.crt", "client-key": "me.key"},
            inline={"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)},
            issued={"clientCertificateData": certificate.decode(), "clientKeyData": key.decode()},
            leaf=served[0],
            plain=plain,
            secure=secure,
            proxy=proxy,
        )


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("KUBE", "POD_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)


def save(lab, user, cluster=None, context=None, name="config", **top):
    entry = {"server": lab.plane.server, "certificate-authority-data": encoded(lab.plane.authority.pem)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "here",
        "contexts": [{"name": "here", "context": {"cluster": "one", "user": "me"} | (context or {})}],
        "clusters": [{"name": "one", "cluster": entry | (cluster or {})}],
        "users": [{"name": "me", "user": user}],
    }
    (lab.folder / name).write_text(json.dumps(config | top))
    return str(lab.folder / name)


def by_kubectl(lab, path, *, echoes=False):
    request = ("get", "--raw", "/echo") if echoes else ("create", "--raw", REVIEWS, "-f", "review.json")
    command = [kubernetes_tool("kubectl"), *([f"--kubeconfig={path}"] if path else []), *request]
    done = subprocess.run(command, cwd=lab.folder, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return REFUSED if done.returncode else _essence(done.stdout)


def by_nodemuster(path, *, echoes=False):
    request = ("GET", "/echo") if echoes else ("POST", REVIEWS, None, REVIEW)
    return _essence(with_cluster(Settings(kubeconfig=path), lambda api: api.request("ask", *request)))


def _essence(answer):
    data = json.loads(answer)
    return data["status"]["userInfo"] if "status" in data else data


ACTING = {
    "as": "zoë",
    "as-uid": "42",
    "as-groups": ["one", "two, three"],
    "as-user-extra": {"example.com/Scopes %": ["a", "b"], "none": []},
}
# The user, the cluster's changed fields, and who that is.
LOGINS = {
    "token": lambda lab: (lab.admin, {}, "admin"),
    "token file": lambda lab: ({"tokenFile": "token"}, {}, "lab"),
    "token file before token": lambda lab: (lab.admin | {"tokenFile": "token"}, {}, "lab"),
    "token where the file is missing": lambda lab: (lab.admin | {"tokenFile": "gone"}, {}, "admin"),
    "certificate files": lambda lab: (lab.files, {}, "certified"),
    "inline certificate": lambda lab: (lab.inline, {}, "certified"),
    "certificate and token": lambda lab: (lab.inline | lab.admin, {}, "certified"),
    "key alone": lambda lab: (lab.admin | {"client-key": "gone"}, {}, "admin"),
    "impersonation": lambda lab: (lab.admin | ACTING, {}, "zoë"),
    "empty impersonation": lambda lab: (
        lab.admin | {"as": "", "as-groups": [], "as-user-extra": {}},
        {},
        "admin",
    ),
    "plug-in": lambda lab: (plugin(lab.admin, env=None, installHint=None), {}, "admin"),
    "plug-in with a certificate": lambda lab: (plugin(lab.issued), {}, "certified"),
    "plug-in beside the file": lambda lab: (plugin(lab.admin, command="./plug"), {}, "admin"),
    "plug-in with its own PATH": lambda lab: (
        plugin(lab.admin, env=[{"name": "PATH", "value": "/nonexistent"}]),
        {},
        "admin",
    ),
    "beta plug-in": lambda lab: (
        plugin(lab.admin, version=f"{V1}beta1", apiVersion=f"{V1}beta1", interactiveMode=None),
        {},
        "admin",
    ),
    "token before plug-in": lambda lab: (lab.admin | plugin({}, "exit 1"), {}, "admin"),
    "token file before plug-in": lambda lab: ({"tokenFile": "token"} | plugin(lab.admin), {}, "lab"),
    "certificate before plug-in": lambda lab: (lab.files | plugin({}, "exit 1"), {}, "certified"),
    "token before oidc": lambda lab: (lab.admin | oidc(jwt(exp=1)), {}, "admin"),
    "authority file": lambda lab: (lab.admin, NO_AUTHORITY | {"certificate-authority": "ca.crt"}, "admin"),
    "insecure": lambda lab: (lab.admin, NO_AUTHORITY | {"insecure-skip-tls-verify": True}, "admin"),
    "scheme in capitals": lambda lab: (lab.admin, {"server": lab.plane.server.upper() + "/"}, "admin"),
    "a user's field in the cluster": lambda lab: (lab.admin, {"client-key": "gone"}, "admin"),
    "unknown fields": lambda lab: (lab.admin | {"as-group": ["a"]}, {"api-version": "v1"}, "admin"),
}


@pytest.mark.parametrize("case", LOGINS)
def test_both_are_taken_for_the_same_user(lab, case):
    user, cluster, name = LOGINS[case](lab)
    path = save(lab, user, cluster)
    expected = by_kubectl(lab, path)
    assert expected != REFUSED and expected["username"] == name
    assert by_nodemuster(path) == expected


@pytest.mark.parametrize(("between", "name"), [("", "lab"), ("---\n", "admin")])
def test_both_take_the_same_half_of_two_joined_files(lab, between, name):
    paths = save(lab, lab.admin, name="first"), save(lab, {"tokenFile": "token"}, name="second")
    joined = lab.folder / "joined"
    joined.write_text(between.join(yaml.safe_dump(json.loads(Path(each).read_text())) for each in paths))
    expected = by_kubectl(lab, joined)
    assert expected != REFUSED and expected["username"] == name
    assert by_nodemuster(str(joined)) == expected


# The arguments of `save`, and what the refusal must name.
REFUSALS = {
    "token and password": lambda lab: ({"user": lab.admin | {"username": "a"}}, "token .* username"),
    "password alone": lambda lab: ({"user": {"password": "a"}}, "needs a username"),
    "missing token file": lambda lab: ({"user": {"tokenFile": "gone"}}, "gone: No such file"),
    "token of two lines": lambda lab: ({"user": {"token": "a\nb"}}, "line break"),
    "number as token": lambda lab: ({"user": {"token": 5}}, r"\$\.token"),
    "certificate alone": lambda lab: ({"user": {"client-certificate": "me.crt"}}, "needs client-key"),
    "certificate twice": lambda lab: ({"user": lab.files | lab.inline}, "with client-certificate-data"),
    "missing key": lambda lab: ({"user": lab.files | {"client-key": "gone"}}, "the client-key .*gone"),
    "key in another form": lambda lab: (
        {"user": lab.files | {"client-key": "token"}},
        "client-key is not in",
    ),
    "encrypted key": lambda lab: (
        {"user": lab.inline | {"client-key-data": encoded(pki.key_pem(pki.new_key(), b"secret"))}},
        "client-key is encrypted",
    ),
    "groups alone": lambda lab: ({"user": lab.admin | {"as-groups": ["a"]}}, "as-groups needs"),
    "uid alone": lambda lab: ({"user": lab.admin | {"as-uid": "1"}}, "as-uid needs"),
    "groups as text": lambda lab: ({"user": lab.admin | {"as": "a", "as-groups": "b"}}, "as-groups"),
    "name of two lines": lambda lab: ({"user": lab.admin | {"as": "a\nb: c"}}, "control character"),
    "gcp": lambda lab: ({"user": {"auth-provider": {"name": "gcp"}}}, "gcp.*gke-gcloud-auth-plugin"),
    "azure": lambda lab: ({"user": lab.admin | {"auth-provider": {"name": "azure"}}}, "azure.*kubelogin"),
    "plug-in and oidc": lambda lab: ({"user": plugin(lab.admin) | oidc("")}, "exec .* auth-provider"),
    "alpha plug-in": lambda lab: ({"user": plugin(lab.admin, apiVersion=f"{V1}alpha1")}, "exec.apiVersion"),
    "answer in another version": lambda lab: (
        {"user": plugin(lab.admin, version=f"{V1}beta1")},
        "answered in",
    ),
    "plug-in needs a terminal": lambda lab: (
        {"user": plugin(lab.admin, interactiveMode="Always")},
        "terminal",
    ),
    "unknown mode": lambda lab: ({"user": plugin(lab.admin, interactiveMode="never")}, "interactiveMode"),
    "half a certificate": lambda lab: ({"user": plugin(lab.admin | {"clientKeyData": "a"})}, "only one of"),
    "authority twice": lambda lab: ({"cluster": {"certificate-authority": "ca.crt"}}, "authority-data"),
    "authority as PEM": lambda lab: (
        {"cluster": {"certificate-authority-data": lab.plane.authority.pem.decode()}},
        "not base64",
    ),
    "saved without --raw": lambda lab: ({"cluster": {"certificate-authority-data": "DATA+OMITTED"}}, "--raw"),
    "no authority": lambda lab: ({"cluster": NO_AUTHORITY}, "not trusted"),
    "insecure and authority": lambda lab: ({"cluster": {"insecure-skip-tls-verify": True}}, "insecure-skip"),
    "insecure as text": lambda lab: (
        {"cluster": NO_AUTHORITY | {"insecure-skip-tls-verify": "false"}},
        "insecure-skip",
    ),
    "another server name": lambda lab: ({"cluster": {"tls-server-name": "other.invalid"}}, "mismatch"),
    "another name behind socks": lambda lab: (
        {"cluster": {"tls-server-name": "other.invalid", "proxy-url": f"socks5://{lab.proxy.address}"}},
        "mismatch",
    ),
    "socks4": lambda lab: ({"cluster": {"proxy-url": f"socks4://{lab.proxy.address}"}}, "proxy-url"),
    "socks is down": lambda lab: (
        {"cluster": {"proxy-url": f"socks5://127.0.0.1:{reserve_port()}"}},
        "cannot reach the proxy",
    ),
    "missing user": lambda lab: ({"context": {"user": "mee"}}, "has no user"),
    "one name twice": lambda lab: ({"users": [{"name": "me", "user": lab.admin}] * 2}, "two users named"),
    "another kind": lambda lab: ({"kind": "Pod"}, "its kind is"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_what_kubectl_refuses_is_refused_by_name(lab, case):
    changes, words = REFUSALS[case](lab)
    path = save(lab, **{"user": lab.admin} | changes)
    assert by_kubectl(lab, path) == REFUSED
    with pytest.raises((InputError, ApiError), match=words):
        by_nodemuster(path)


VALID_JWT = jwt(exp=int(time.time()) + 86400, name="???>>>")
# The server, the user, the cluster's changed fields, and the Authorization header.
EXCHANGES = {
    "password": lambda lab: (lab.secure, {"username": "é", "password": "b:c"}, {}, "Basic w6k6Yjpj"),
    "username alone": lambda lab: (lab.secure, {"username": "a"}, {}, "Basic YTo="),
    "valid oidc token": lambda lab: (lab.secure, oidc(VALID_JWT), {}, f"Bearer {VALID_JWT}"),
    "no compression": lambda lab: (lab.secure, {"token": "a"}, {"disable-compression": True}, "Bearer a"),
    "pinned certificate": lambda lab: (
        lab.secure,
        {"token": "a"},
        {"certificate-authority-data": encoded(lab.leaf)},
        "Bearer a",
    ),
    "token in clear": lambda lab: (lab.plain, {"token": "a"}, {}, None),
    "token file in clear": lambda lab: (lab.plain, {"tokenFile": "gone"}, {}, None),
    "password in clear": lambda lab: (lab.plain, {"username": "a", "password": "b"}, {}, None),
    "plug-in in clear": lambda lab: (lab.plain, plugin({}, "exit 1"), {}, None),
    "oidc in clear": lambda lab: (lab.plain, oidc(VALID_JWT), {}, None),
    "impersonation in clear": lambda lab: (lab.plain, {"token": "a"} | ACTING, {}, None),
}


@pytest.mark.parametrize("case", EXCHANGES)
def test_both_send_the_same_headers(lab, case):
    server, user, cluster, authorization = EXCHANGES[case](lab)
    path = save(
        lab, user, {"server": f"{'http' if server is lab.plain else 'https'}://{server.address}"} | cluster
    )
    expected = by_kubectl(lab, path, echoes=True)
    assert dict(expected["headers"]).get("authorization") == authorization
    assert by_nodemuster(path, echoes=True) == expected


@pytest.mark.parametrize("scheme", ["socks5", "http"])
@pytest.mark.parametrize("from_environment", [False, True])
def test_both_ask_a_proxy_for_the_same_tunnel(lab, monkeypatch, scheme, from_environment):
    proxy = f"{scheme}://me:p%40ss@{lab.proxy.address}"
    cluster = {"server": f"https://api.invalid:{lab.plane.port}", "tls-server-name": "127.0.0.1"}
    if from_environment:
        monkeypatch.setenv("HTTPS_PROXY", proxy)
    path = save(lab, lab.admin, cluster | ({} if from_environment else {"proxy-url": proxy}))
    lab.proxy.asked.clear()
    assert by_kubectl(lab, path) == by_nodemuster(path)
    assert lab.proxy.asked == [(scheme.rstrip("5"), "api.invalid", "me:p@ss")] * 2


@pytest.mark.parametrize("provides", [True, False])
def test_both_tell_a_plugin_the_same(lab, tmp_path, provides):
    cluster = NO_AUTHORITY | {
        "certificate-authority": "ca.crt",
        "tls-server-name": "127.0.0.1",
        "proxy-url": f"http://{lab.proxy.address}",
        "disable-compression": True,
        "extensions": [
            {"name": "other", "extension": {"private": 1}},
            {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "lab"}},
        ],
    }
    record = f'echo "$KUBERNETES_EXEC_INFO" | grep . >> {tmp_path}/asked'
    path = save(lab, plugin(lab.admin, record, provideClusterInfo=provides), cluster)
    assert by_kubectl(lab, path) == by_nodemuster(path) == by_nodemuster(path)
    theirs, ours = map(json.loads, (tmp_path / "asked").read_text().splitlines())
    assert ours == theirs and ("cluster" in ours["spec"]) is provides


def test_both_merge_files_alike(lab, monkeypatch):
    first = save(lab, {"tokenFile": "token"}, name="first", clusters=[], **{"current-context": ""})
    second = save(lab, lab.admin, name="second")
    monkeypatch.setenv("KUBECONFIG", f":{lab.folder}/gone:{first}:{second}:{first}")
    assert by_nodemuster(None) == by_kubectl(lab, None)
    assert by_nodemuster(None)["username"] == "lab"


@pytest.mark.parametrize(
    ("token", "state"), [(jwt(exp=1), "has expired"), ("", "is missing"), ("a", "is not a JWT")]
)
def test_an_oidc_token_is_never_refreshed(lab, token, state):
    lab.plain.asked.clear()
    with pytest.raises(ApiError, match=f"{state}; run kubectl once"):
        by_nodemuster(save(lab, oidc(token, f"http://{lab.plain.address}")))
    assert lab.plain.asked == []


@pytest.mark.parametrize(
    ("ending", "token", "status"), [("true", None, 0), ("exit 7", None, 3), ("true", "a", 3)]
)
def test_a_device_code_is_shown_and_asked_for_once(lab, cluster, ending, token, status):
    user = plugin({"token": token} if token else lab.admin, f"echo enter the code WXYZ >&2; {ending}")
    done = nodemuster("check", "--cluster", f"--kubeconfig={save(lab, user)}", stdin=subprocess.DEVNULL)
    assert done.stderr.count("enter the code WXYZ") == 1
    assert (done.returncode == 3) is (status == 3), done.stderr


def test_a_command_gives_a_person_longer_than_the_agent_gives_a_plugin(lab, monkeypatch):
    monkeypatch.setattr("agent.kube.exec_plugin.PLUGIN_SECONDS", 0)
    assert by_nodemuster(save(lab, plugin(lab.admin, "sleep 0.1")))["username"] == "admin"


def test_a_kubeconfig_may_be_a_pipe_and_a_misspelled_field_is_named(lab, cluster):
    with open(save(lab, lab.admin | {"as-group": ["a"]})) as file:
        done = nodemuster("prune", "--dry-run", "--kubeconfig=/dev/stdin", input=file.read())
    assert done.returncode == 0, done.stderr
    assert done.stderr.count('"as-group" is no field') == 1 and "did you mean as-groups?" in done.stderr


def test_in_a_pod_the_service_account_gives_what_the_files_do_not(lab, monkeypatch, tmp_path):
    for name, text in (("token", lab.plane.tokens["lab"]), ("ca.crt", lab.plane.ca_file.read_text())):
        (tmp_path / name).write_text(text)
    (tmp_path / "namespace").write_text("team")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(lab.plane.port))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "gone"))
    empty = save(lab, {}, name="empty", **{"current-context": ""})
    assert by_nodemuster(None)["username"] == by_nodemuster(empty)["username"] == "lab"
    named = save(lab, lab.admin, context={"namespace": "default"}, name="named")
    paths = (None, empty, save(lab, lab.admin), named)
    assert [default_namespace(Settings(kubeconfig=each)) for each in paths] == ["team"] * 3 + ["default"]
    monkeypatch.setenv("POD_NAMESPACE", "stated")
    assert default_namespace(Settings()) == "stated"
    with pytest.raises(InputError, match='for the context "other"'):
        default_namespace(Settings(context="other"))


def test_the_agent_joins_with_yurthubs_kubeconfig(lab, cluster, start_agent, tmp_path):
    """`kubectl proxy` stands where YurtHub would: plain HTTP on loopback, with a credential of its own."""
    name, port = unique_name(), reserve_port()
    command = [kubernetes_tool("kubectl"), f"--kubeconfig={lab.plane.kubeconfig}", "proxy", f"--port={port}"]
    hub = spawn(command, tmp_path / "hub.log")
    try:
        cluster.create(node(name))
        cluster.create(pool("edge"))
        path = save(lab, {}, NO_AUTHORITY | {"server": f"http://127.0.0.1:{port}"}, users=None)
        mark = lab.plane.audit_mark()
        start_agent(name, kubeconfig=path).wait_for_state("Ready", "edge")
        # YurtHub caches by the part of the User-Agent before the slash, which is what `audit` selects on.
        assert {"watch", "patch"} <= {each["verb"] for each in lab.plane.audit(mark)}
    finally:
        kill(hub)
