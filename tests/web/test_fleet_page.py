"""`check -o html`, in Chromium."""

import json

import pytest
from click.testing import CliRunner

from agent.cli.main import cli
from tests.lab.browser import Browser
from tests.lab.objects import daemon_set, karpenter_pool, member, node, pool, term

MARKUP = "</script><!--<script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">雲"
ARM = [term(("kubernetes.io/arch", "In", "arm64"))]
FLEET = [
    member("pi-1", "edge", arch="arm64", cpu="1"),
    member("pi-2", "edge", arch="arm64", cpu="1500m"),
    member("vm-1", "edge-2"),
    node("new"),
    daemon_set("big", requests={"cpu": "2"}),
    daemon_set("gateway", terms=ARM),
    pool("edge", terms=ARM, requires=["big"]),
    pool("edge-2", requires=["big"]),
    karpenter_pool("spot"),
]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("browser")) as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page for some objects, and gives the command's exit status."""

    def write(objects, *arguments, **size):
        (tmp_path / "in.json").write_text(json.dumps(objects))
        result = CliRunner().invoke(cli, ["check", "-f", str(tmp_path), "-o", "html", *arguments])
        (tmp_path / "page.html").write_bytes(result.stdout_bytes)
        browser.open(tmp_path / "page.html", **size)
        return result.exit_code

    yield write
    assert browser.console() == []


def rows(browser, table="#matrix"):
    return [" ".join(each.split()) for each in browser.texts(f"{table} tbody tr")]


def test_it_shows_pools_and_the_matrix_and_a_click_gives_that_nodes_own_reasons(browser, show):
    assert show(FLEET) == 1
    assert [each.split()[:4] for each in rows(browser, "#pools")[:2]] == [
        ["edge", "2", "2", "0"],
        ["edge-2", "1", "0", "1"],
    ]
    assert rows(browser) == [
        "pi-1 and 1 more linux/arm64 edge X F +",
        "new linux/amd64 - + + .",
        "vm-1 linux/amd64 edge-2 + + .",
    ]
    colours = "[...document.querySelectorAll('#legend b')].map(e => getComputedStyle(e).backgroundColor)"
    assert len(set(browser.evaluate(colours))) == 4
    browser.click("[title='default/big on pi-1: does not fit']")
    assert "this node has 1 allocatable" in browser.texts("dialog[open]")[0]
    browser.click("dialog .link:nth-of-type(2)")
    assert "this node has 1500m allocatable" in browser.texts("dialog[open]")[0]
    browser.click("dialog form button")
    browser.click("[title='pi-1: refused']")
    assert "required DaemonSet default/big" in browser.texts("dialog[open]")[0]


def test_the_filters_narrow_rows_and_columns(browser, show):
    show(FLEET)
    browser.click("#fold")
    browser.click("#pools tbody button")
    assert browser.texts("#matrix tbody th") == ["pi-1", "pi-2"]
    browser.type("#nodes", "AMD64 edge")
    browser.type("#daemons", "gate")
    assert rows(browser) == ["vm-1 linux/amd64 edge-2 + ."]
    browser.type("#nodes", "")
    browser.type("#daemons", "")
    browser.click("#trouble")
    assert rows(browser) == ["pi-1 linux/arm64 edge X F", "pi-2 linux/arm64 edge X F"]


def test_names_and_messages_stay_text_and_a_narrow_page_does_not_overflow(browser, show, tmp_path):
    (tmp_path / "<img src=x>.yaml.j2").write_text("kind: DaemonSet")
    objects = [node("n" * 63), daemon_set("a" * 63, requests={MARKUP: "1"})]
    assert show(objects, width=375) == 1
    browser.click("#problems summary")
    assert MARKUP in browser.texts("#problems")[0] and "<img src=x>" in browser.texts(".caveat")[0]
    browser.click("#matrix td:last-child button")
    assert MARKUP in browser.texts("dialog[open]")[0]
    assert browser.evaluate("[document.title, document.images.length, document.scripts.length]") == [
        "1 node · nodemuster",
        0,
        2,
    ]
    assert browser.evaluate("document.documentElement.scrollWidth") <= 375
    browser.click("dialog form button")
    assert browser.evaluate("(e => e.scrollWidth <= e.clientWidth)(document.getElementById('frame'))")


def test_a_node_that_no_pool_is_meant_for_is_trouble(browser, show):
    show([node("pi", arch="arm64"), node("vm"), pool("edge", terms=ARM)])
    browser.click("#trouble")
    assert rows(browser) == ["vm linux/amd64 - X"]
    browser.click("[title='vm: refused']")
    assert "PoolTermsMismatch" in browser.texts("dialog[open]")[0]


def test_5000_nodes_are_drawn_a_page_at_a_time_and_each_can_be_found(browser, show):
    nodes = [node(f"n-{number:04}", cpu="1" if number == 4321 else "4") for number in range(5000)]
    show([*nodes, daemon_set("big", requests={"cpu": "2"})])
    assert rows(browser) == ["n-4321 linux/amd64 - . F", "n-0000 and 4,998 more linux/amd64 - . +"]
    browser.click("#fold")
    browser.click("#next")
    assert (browser.texts("#range"), len(rows(browser))) == (["101 to 200 of 5,000 rows"], 100)
    browser.type("#nodes", "4999")
    assert browser.texts("#matrix tbody th") == ["n-4999"]
