import json
import ssl

import pytest
import yaml

from tests.lab import PROJECT
from tests.lab.agents import nodemuster
from tests.lab.objects import daemon_set, member, pool
from tests.lab.processes import reserve_port
from tests.lab.prometheus import prometheus
from tests.lab.waiting import wait_for


@pytest.fixture
def aggregate(serve, plane, cluster):
    def start(*flags, **options):
        server = serve("aggregate", f"--kubeconfig={plane.kubeconfig}", *flags)
        wait_for(lambda: server.get("/readyz", **options).status == 200, "the first lists")
        return server

    cluster.create(pool("edge-arm"))
    cluster.add_node(member("a", "edge-arm", {"nodemuster.io/stack": "one"}, ips=["127.0.0.2", "::1"]))
    return start


def test_it_serves_the_lists_from_its_watches(plane, cluster, aggregate):
    cluster.create(daemon_set("shipper"))
    cluster.run_pod(cluster.wait_for_pod("default/shipper", "a"), ips=["10.0.0.1"])
    start, server = plane.audit_mark(), aggregate()
    # Readiness does not wait for the reports, and a list is logged only after it has been answered.
    wait_for(
        lambda: (
            {"nodes", "pods", "daemonsets", "pools", "nodereports"}
            <= {each["objectRef"]["resource"] for each in plane.audit(start) if each["verb"] == "watch"}
        ),
        "its watches",
    )
    mark = plane.audit_mark()
    for path, body in (
        ("/v1/pools/edge-arm/ips", '["127.0.0.2"]'),
        ("/v1/pools/edge-arm.nodemuster.io/ips?family=6", '["::1"]'),
        ("/v1/stacks/one/ips", '["127.0.0.2"]'),
        ("/v1/nodes/ips?selector=!nodemuster.io/pool", "[]"),
        ("/v1/daemonsets/default/shipper/ips", '["10.0.0.1"]'),
        ("/v1/pods/default/ips?selector=app=shipper", '["10.0.0.1"]'),
    ):
        assert server.get(path).text == body
    (target,) = json.loads(server.get("/v1/targets?family=6&port=80").text)
    assert (target["targets"], target["labels"]["__meta_nodemuster_pool"]) == (["[::1]:80"], "edge-arm")
    for path, status in (
        ("/v1/pools/absent/ips", 404),
        ("/v1/daemonsets/default/absent/ips", 404),
        ("/v1/targets?pol=edge-arm", 400),
        ("/v1/targets?pool=", 400),
        ("/v1/targets?port=99999", 400),
    ):
        assert server.get(path).status == status
    assert [
        each
        for each in plane.audit(mark)
        if each["responseStatus"]["code"] != 404 and each["verb"] != "watch"
    ] == []


def test_an_etag_holds_until_the_list_changes(cluster, aggregate):
    server, path = aggregate(), "/v1/pools/edge-arm/ips"
    held = {"If-None-Match": server.get(path).getheader("ETag")}
    cluster.create(member("b", "edge-arm", ips=["127.0.0.3"], ready="False"))
    wait_for(lambda: "127.0.0.3" in server.get(f"{path}?all=true").text, "the new node")
    assert server.get(path, held).status == 304
    cluster.set_node_ready("b", "True")
    wait_for(lambda: server.get(path, held).text == '["127.0.0.2","127.0.0.3"]', "the new list")


def test_a_pod_list_follows_its_own_pods_while_others_change(cluster, aggregate):
    for name in ("shipper", "other"):
        cluster.create(daemon_set(name))
    own, other = (cluster.wait_for_pod(f"default/{name}", "a") for name in ("shipper", "other"))
    server, path = aggregate(), "/v1/pods/default/ips?selector=tier=x"

    def label(pod, value):
        cluster.patch(
            f"/api/v1/namespaces/default/pods/{pod['metadata']['name']}",
            {"metadata": {"labels": {"tier": value}}},
        )

    cluster.run_pod(other, ips=["10.0.0.2"])
    for change, expected in (
        (lambda: cluster.run_pod(own, ips=["10.0.0.1"]), []),
        (lambda: label(own, "x"), ["10.0.0.1"]),
        (lambda: label(other, "x"), ["10.0.0.2", "10.0.0.1"]),
        (lambda: cluster.run_pod(own, ready=False, ips=["10.0.0.1"]), ["10.0.0.2"]),
        (lambda: label(other, "y"), []),
    ):
        change()
        wait_for(lambda expected=expected: json.loads(server.get(path).text) == expected, expected)


def test_out_of_sync_it_answers_503_and_recovers(serve, own_plane):
    own_plane.cluster.create(member("a", "edge", ips=["192.0.2.1"]))
    server, path = serve("aggregate", f"--kubeconfig={own_plane.kubeconfig}"), "/v1/nodes/ips"
    wait_for(lambda: server.get(path).status == 200, "the first list")
    own_plane.stop("kube-apiserver")
    wait_for(lambda: server.get(path).status == 503, "the outage to show")
    assert "not in sync" in server.get("/v1/targets").text
    assert (server.get("/readyz").status, server.get("/livez").status) == (503, 200)
    own_plane.start_api_server()
    wait_for(lambda: server.get(path).text == '["192.0.2.1"]', "the recovery", seconds=150)
    assert server.stop() == 0


def test_off_loopback_it_refuses_to_start_without_a_token(plane, tmp_path):
    flags = ("aggregate", f"--kubeconfig={plane.kubeconfig}", "--listen=192.0.2.77:0")
    assert "--token-file" in nodemuster(*flags).stderr
    (tmp_path / "empty").write_text("\n")
    result = nodemuster(*flags, f"--token-file={tmp_path / 'empty'}")
    assert result.returncode == 2 and "must hold one token" in result.stderr


def test_a_token_over_tls(plane, aggregate, tmp_path):
    certificate, key = plane.authority.issue("aggregator", hosts=["127.0.0.1"])
    for name, data in (("tls-cert-file", certificate), ("tls-key-file", key), ("token-file", b"s3cret\r\n")):
        (tmp_path / name).write_bytes(data)
    tls = ssl.create_default_context(cafile=plane.ca_file)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    server = aggregate(*(f"--{path.name}={path}" for path in tmp_path.glob("t*-file")), tls=tls)
    assert server.url.startswith("https://")
    for header, status in (("", 401), ("Bearer s3cre", 401), ("Bearer \xe9", 401), ("Bearer s3cret", 200)):
        assert server.get("/v1/targets", {"Authorization": header}, tls=tls).status == status


def test_prometheus_discovers_targets_with_the_example_config(aggregate, tmp_path):
    (tmp_path / "token").write_text("s3cret")
    server = aggregate(f"--token-file={tmp_path / 'token'}")
    config = yaml.safe_load((PROJECT / "configs/prometheus/scrape.yaml").read_text())
    (discovery,) = config["scrape_configs"][0]["http_sd_configs"]
    scraped = reserve_port()
    discovery["url"] = f"{server.url}/v1/{discovery['url'].partition('/v1/')[2]}".replace(
        "=9100", f"={scraped}"
    )
    discovery["authorization"]["credentials_file"] = str(tmp_path / "token")
    with prometheus(tmp_path, {"scrape_configs": config["scrape_configs"][:1]}) as ask:
        (target,) = ask("targets", lambda data: data["activeTargets"])
    assert target["labels"] == {
        "instance": f"127.0.0.2:{scraped}",
        "job": "edge-arm-hosts",
        "node": "a",
        "pool": "edge-arm",
    }


def test_an_explicit_opt_out_needs_no_token_off_loopback(plane):
    # No interface has this address, so the test opens nothing off loopback.
    flags = (f"--kubeconfig={plane.kubeconfig}", "--listen=192.0.2.77:0", "--allow-anonymous")
    assert "cannot listen on 192.0.2.77:0" in nodemuster("aggregate", *flags).stderr
