import json
import os

import pytest

from agent.cli.node_name import settled_name
from agent.core.errors import InputError
from agent.handover.copies import Handover
from agent.inputs.settings import Settings
from agent.kube.kubeconfig import Source, load_profile
from tests.lab.hosts import write
from tests.lab.pki import Authority
from tests.lab.service import kubeconfig_text

SERVER = "https://192.0.2.1:6443"


@pytest.fixture
def hand_over(tmp_path):
    """Runs the helper on these files, and returns the path of its copy."""

    def run(files, *, anew=False):
        config = tmp_path / "config.yaml"
        if not config.exists():
            config.write_text(f"kubeconfig: {tmp_path}/kubelet.conf\nhostRoot: {tmp_path}\n")
        write(tmp_path, files)
        Handover(str(config), str(tmp_path / "run")).run({}, anew=anew)
        return str(tmp_path / "run/agent/kubeconfig")

    return run


def profile_in(copy):
    return load_profile(Source((copy,)), {})


def edgecore(meta_server, **more):
    modules = {"edged": {"hostnameOverride": "Site-7"}, "edgeHub": {"token": "for-joining"}}
    return json.dumps({"kind": "EdgeCore", "modules": modules | {"metaManager": meta_server}, **more})


def test_only_the_current_user_is_copied_and_the_copy_needs_no_other_file(hand_over, tmp_path):
    kubeconfig = json.loads(kubeconfig_text(SERVER, {"tokenFile": "token"}))
    kubeconfig["users"].append({"name": "admin", "user": {"token": "the-admins"}})
    copy = hand_over({"kubelet.conf": json.dumps(kubeconfig), "token": "one\n"})
    assert (profile_in(copy).user, profile_in(copy).files) == ({"token": "one"}, (copy,))
    assert "the-admins" not in (tmp_path / copy).read_text()
    assert f"{tmp_path}/token" in (tmp_path / "run/sources").read_text().splitlines()


def test_the_copy_is_replaced_only_when_it_differs(hand_over):
    copy = hand_over({"kubelet.conf": kubeconfig_text(SERVER, {"tokenFile": "token"}), "token": "one"})
    inode = os.stat(copy).st_ino
    assert os.stat(hand_over({"token": "one"})).st_ino == inode
    assert profile_in(hand_over({"token": "two"})).user == {"token": "two"}


def test_a_file_that_the_kubeconfig_names_is_waited_for(hand_over, tmp_path):
    user = dict.fromkeys(("client-certificate", "client-key"), "current.pem")
    with pytest.raises(InputError, match=r"current\.pem: No such file"):
        profile_in(hand_over({"kubelet.conf": kubeconfig_text(SERVER, user)}))
    assert f"{tmp_path}/current.pem" in (tmp_path / "run/sources").read_text().splitlines()


def test_an_edited_config_counts_only_from_the_next_start(hand_over, tmp_path):
    hand_over({"kubelet.conf": kubeconfig_text(SERVER, {"token": "one"})})
    assert profile_in(hand_over({"config.yaml": "kubeconfig: ["})).user == {"token": "one"}
    assert not os.path.exists(hand_over({"config.yaml": "site: edge"}, anew=True))
    assert "KUBECONFIG" not in (tmp_path / "run/variables").read_text()


@pytest.mark.parametrize(
    "certificate",
    ["var/lib/k0s/kubelet/pki/kubelet-client-current.pem", "var/snap/microk8s/current/certs/kubelet.crt"],
)
def test_a_credential_that_names_no_node_brings_the_name_in_the_kubelets_certificate(hand_over, certificate):
    pem, key = Authority().issue("system:node:pi.example.com")
    files = {"kubelet.conf": kubeconfig_text(SERVER, {"token": "one"}), certificate: (pem + key).decode()}
    assert settled_name(Settings(kubeconfig=hand_over(files))) == "pi.example.com"


def test_kubeedge_gives_its_meta_server_and_the_name_but_not_its_token(hand_over, tmp_path):
    copy = hand_over({"kubelet.conf": edgecore({"metaServer": {"enable": True}})})
    assert profile_in(copy).cluster["server"] == "http://127.0.0.1:10550"
    assert settled_name(Settings(kubeconfig=copy)) == "site-7"
    assert "for-joining" not in (tmp_path / copy).read_text()


def test_a_key_of_kubeedge_with_nothing_after_it_has_its_default(hand_over):
    text = edgecore({"metaServer": {"enable": True, "server": None}}).replace('"Site-7"', "null")
    assert profile_in(hand_over({"kubelet.conf": text})).cluster == {"server": "http://127.0.0.1:10550"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (edgecore({"metaServer": {"enable": False}}), "metaServer.enable"),
        (edgecore(None), "metaServer.enable"),
        (
            edgecore({"metaServer": {"enable": True}}, featureGates={"requireAuthorization": True}),
            "DaemonSet",
        ),
        (edgecore({"metaServer": 3}), "is not KubeEdge's config"),
        ("", "kubelet.conf is empty"),
        ("clusters: 3", "kubelet.conf: is not a kubeconfig"),
    ],
)
def test_the_agent_is_told_why_there_is_no_credential(hand_over, text, cause):
    with pytest.raises(InputError, match=cause):
        profile_in(hand_over({"kubelet.conf": text}))
