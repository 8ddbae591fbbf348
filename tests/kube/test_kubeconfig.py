import json

import pytest

from agent.core.errors import InputError
from agent.kube.kubeconfig import Source, find_like_kubectl, load_profile, proxy_for

PROXY = "http://proxy.example:3128"


@pytest.mark.parametrize(
    ("server", "no_proxy", "is_proxied"),
    [
        ("https://10.96.0.1", "", True),
        ("https://10.96.0.1", "10.96.0.0/12", False),
        ("https://10.96.0.1", "example.com, 10.0.0.0/8 ", False),
        ("https://10.112.0.1", "10.96.0.0/12", True),
        ("https://10.96.0.1:6443", "10.96.0.1:6443", False),
        ("https://10.96.0.1:6443", "10.96.0.1:443", True),
        ("https://[fd00::1]:6443", "fd00::/8", False),
        ("https://[fd00::1]:6443", "[fd00::1]:6443", False),
        ("https://[fd00::1]:6443", "10.0.0.0/8", True),
        ("https://api.example.com", "example.com", False),
        ("https://API.example.com", ".Example.com", False),
        ("https://api.example.com", "*.example.com", False),
        ("https://example.com", ".example.com", True),
        ("https://notexample.com", "example.com", True),
        ("https://api.example.com", "*", False),
        ("https://127.0.0.1:6443", "", False),
        ("https://localhost:6443", "", False),
    ],
)
def test_no_proxy_holds_names_addresses_and_cidrs(server, no_proxy, is_proxied):
    proxy = proxy_for({"server": server}, {"HTTPS_PROXY": PROXY, "NO_PROXY": no_proxy})
    assert proxy == (PROXY if is_proxied else None)


def test_kubeconfigs_own_proxy_wins_over_the_environment():
    assert proxy_for({"server": "https://a.example", "proxy-url": PROXY}, {"NO_PROXY": "*"}) == PROXY


def save(path, server="https://a.example", user=None, current="main"):
    config = {
        "current-context": current,
        "contexts": [{"name": "main", "context": {"cluster": "one", "user": "me"}}],
        "clusters": [{"name": "one", "cluster": {"server": server}}],
        "users": [{"name": "me", "user": user or {}}],
    }
    path.write_text(json.dumps(config))
    return str(path)


def test_first_file_to_define_something_wins_and_missing_files_are_skipped(tmp_path):
    files = (
        save(tmp_path / "a", current=""),
        str(tmp_path / "missing"),
        save(tmp_path / "b", "https://b.example"),
    )
    source = find_like_kubectl(None, None, {"KUBECONFIG": ":".join(files)})
    assert load_profile(source, {}).cluster["server"] == "https://a.example"


def test_relative_paths_start_at_the_kubeconfig_and_are_watched_for_rotation(tmp_path):
    path = save(tmp_path / "config", user={"tokenFile": "secrets/token"})
    assert load_profile(Source((path,)), {}).files == (path, str(tmp_path / "secrets/token"))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"current": "mian"}, 'has no context "mian"; did you mean main'),
        ({"current": ""}, "names no current context"),
        ({"server": "a.example:6443"}, "must be a URL"),
        ({"server": "https://a.example:port"}, "must be a URL"),
        ({"server": "https://[fd00::1"}, "must be a URL"),
        ({"server": "https://"}, "must be a URL"),
    ],
)
def test_bad_kubeconfig_names_the_cause(tmp_path, options, complaint):
    with pytest.raises(InputError, match=complaint):
        load_profile(Source((save(tmp_path / "config", **options),)), {})


TYPED = """\
current-context: main
preferences: {}
contexts:
- name: main
  context: {cluster: one}
clusters:
- name: one
  cluster: {server: "https://a.example"}
"""


def load_text(tmp_path, text):
    (tmp_path / "config").write_text(text)
    return load_profile(Source((str(tmp_path / "config"),)), {})


@pytest.mark.parametrize(
    ("more", "warning"),
    [
        (TYPED, 'config:9: "current-context" is repeated'),
        (f"---\n{TYPED}", "only its first document counts"),
        ("  proxy-url: http://b.example", 'cluster "one": "proxy-url" is not indented under "cluster"'),
        ("user: []", '"user" is no field, so kubectl ignores it too; did you mean users?'),
    ],
)
def test_what_kubectl_passes_over_in_silence_is_named(tmp_path, more, warning):
    assert load_text(tmp_path, TYPED).warnings == ()
    profile = load_text(tmp_path, TYPED + more)
    (found,) = profile.warnings
    assert warning in found and profile.cluster == {"server": "https://a.example"}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "config is empty"),
        (TYPED.replace("current-context", "current_context"), "did you mean current-context"),
        (TYPED.replace("name: one", "name: производство"), 'no cluster "one", only "производство"'),
        ('// mine\n{\n"kind": "Config"\n}', "comment"),
    ],
)
def test_a_file_that_chooses_no_cluster_says_why(tmp_path, text, complaint):
    with pytest.raises(InputError, match=complaint):
        load_text(tmp_path, text)
