import os
import re
import subprocess
import sys

import pytest

from agent.core.results.reasons import Code
from tests.lab import PROJECT, objects

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]


def test_the_documented_reason_codes_are_the_real_ones():
    rows = re.findall(r"(?m)^(?:\| )?(`[^|\n]*)", (PROJECT / "docs/reasons.md").read_text())
    assert sorted(re.findall(r"`(\w+)`", " ".join(rows))) == sorted(Code)


@pytest.mark.parametrize("page", [*PAGES, PROJECT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_python_example_runs(tmp_path):
    (example,) = re.findall(r"(?s)```python\n(.*?)```", (PROJECT / "docs/python.md").read_text())
    pools = objects.pool("any"), objects.pool("gpu", requires=["driver"])
    manifests = objects.save(tmp_path / "all.yaml", objects.node("a"), *pools)
    printed = subprocess.check_output([sys.executable, "-c", example, manifests], text=True)
    assert printed.splitlines() == [
        "a any yes",
        "a gpu no RequiredDaemonSetMissing",
        f"this host has pages of {os.sysconf('SC_PAGE_SIZE')} bytes",
    ]


def test_the_readme_leads_to_every_page():
    index = (PROJECT / "README.md").read_text().partition("## Docs")[2]
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in index] == []
