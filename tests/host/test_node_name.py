import pytest

from agent.host.kubelet_name import name_in_certificate
from agent.host.node import node_name_for
from agent.inputs.settings import Settings
from tests.lab import pki
from tests.lab.hosts import lay_out, write

FQDN = "pi-1.edge.example.com"


def issue(user):
    return b"".join(reversed(pki.Authority().issue(user, groups=["system:nodes"])))


@pytest.mark.parametrize(
    ("user", "name"),
    [(f"system:node:{FQDN}", FQDN), ("system:node:a", "a"), ("system:node:No Name", None), ("admin", None)],
)
def test_only_a_kubelets_certificate_names_a_node(user, name):
    assert name_in_certificate(issue(user)) == name


def test_a_certificate_that_is_cut_short_gives_the_whole_name_or_none():
    lines = pki.Authority().issue(f"system:node:{FQDN}")[0].splitlines(keepends=True)
    body = b"".join(lines[1:-1])
    assert {name_in_certificate(lines[0] + body[:size] + lines[-1]) for size in range(len(body))} == {
        None,
        FQDN,
    }


@pytest.mark.parametrize(
    "path",
    ["var/lib/kubelet/pki/kubelet-client-current.pem", "var/lib/rancher/rke2/agent/client-kubelet.crt"],
)
def test_the_certificate_outranks_the_host_name_and_the_config_outranks_both(tmp_path, path):
    root = str(lay_out("raspberry-pi", tmp_path))
    assert node_name_for(Settings(host_root=root)) == "raspberry-pi"
    write(root, {path: issue(f"system:node:{FQDN}")})
    assert node_name_for(Settings(host_root=root)) == FQDN
    assert node_name_for(Settings(host_root=root, node_name="given")) == "given"


def test_comments_in_the_host_name_file_are_no_part_of_the_name(tmp_path):
    root = write(tmp_path, {"etc/hostname": "# Set by the installer\r\n\r\nPi-1\r\n# old: pi\r\n"})
    assert node_name_for(Settings(host_root=str(root))) == "pi-1"
