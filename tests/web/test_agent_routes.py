import json
import time

import pytest
from aiohttp.test_utils import make_mocked_request
from prometheus_client.parser import text_string_to_metric_families

from agent.core.membership.condition import State
from agent.core.membership.status import Status
from agent.daemon.board import STUCK_AFTER_SECONDS, Board
from agent.web.agent_routes import AgentRoutes
from tests.lab import PROJECT, hosts
from tests.lab.agents import Server
from tests.lab.objects import daemon_set, save

MARKUP = "<script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">"


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("standalone")
    root = hosts.lay_out("raspberry-pi", folder / "host")
    hosts.write(root, {"etc/nodemuster/environment": "NODEMUSTER_STACK='<b>bold</b>'\n"})
    hostile = save(folder / "hostile.yaml", daemon_set("hostile", runtimeClassName=MARKUP))
    files = ("-f", PROJECT / "configs/pools", PROJECT / "configs/daemonsets", hostile)
    with Server(folder / "log", "run", "--node-name=pi-1", f"--host-root={root}", *files) as started:
        started.wait_for_state("Standalone")
        yield started


def test_the_status_has_the_documented_fields(agent):
    status = agent.status()
    assert (
        status.items()
        >= {"node": "pi-1", "state": "Standalone", "pool": None, "stale": False, "reasons": []}.items()
    )
    assert status["facts"]["platform"] == "linux/arm64"
    assert [(each["name"], each["admitted"]) for each in status["pools"]] == [
        ("edge-arm", "no"),
        ("general", "no"),
    ]
    assert len(status["daemonSets"]) == 4


def test_every_described_route_answers_as_described(agent):
    paths = json.loads(agent.get("/openapi.json").text)["paths"]
    answers = {path: agent.get(path) for path in paths}
    assert {path for path, answer in answers.items() if answer.status != 200} == {"/v1/gate"}
    for path, answer in answers.items():
        assert (
            answer.getheader("Content-Type").split(";")[0]
            in paths[path]["get"]["responses"][str(answer.status)]["content"]
        )


def test_metrics_parse_and_are_all_documented(agent):
    families = list(text_string_to_metric_families(agent.get("/metrics").text))
    samples = {
        (each.name, *each.labels.values()): each.value for family in families for each in family.samples
    }
    assert (samples["nodemuster_state", "Standalone"], samples["nodemuster_state", "Ready"]) == (1, 0)
    page = (PROJECT / "docs/monitoring.md").read_text()
    assert [family.name for family in families if f"`{family.name}" not in page] == []


def test_in_chromium_the_page_shows_each_verdict_and_markup_stays_text(agent, browser, width):
    browser.open(agent.url, width)
    for text in (
        "Raspberry Pi 5",
        "IPv4",
        "needs page-size=4096; this node has 16384",
        "<b>bold</b>",
        MARKUP,
    ):
        assert text in browser.texts("main")[0]
    assert browser.evaluate("document.title") == "pi-1: Standalone · nodemuster"
    assert browser.texts("main script, img, b") == [] and browser.console() == []
    assert browser.evaluate("document.documentElement.scrollWidth") <= width


def test_the_page_of_a_stuck_loop_is_not_green():
    board = Board(Status("pi", State.READY, "edge"))
    routes, request = AgentRoutes(board), make_mocked_request("GET", "/")
    assert b'"yes">Ready<' in routes.everything(request).body
    board.last_turn = time.monotonic() - STUCK_AFTER_SECONDS
    page = routes.everything(request).body
    assert b'"unknown">Unconfirmed, last Ready<' in page and b"loop is stuck" in page


def test_before_its_first_pass_a_standalone_agent_has_read_nothing():
    routes = AgentRoutes(Board(Status("pi", State.STANDALONE)))
    assert routes.everything(make_mocked_request("GET", "/")).body.count(b"Not read yet") == 2
