"""The release workflow, which only GitHub can run."""

import re

import yaml

from tests.lab import PROJECT
from tests.lab.sandbox import run, unavailable
from tests.lab.tools import MissingToolError, conda_bin

WORKFLOW = PROJECT / ".github/workflows/release.yaml"


def test_it_passes_actionlint():
    try:
        actionlint = conda_bin("actionlint", "actionlint=1.7") / "actionlint"
    except MissingToolError as error:
        unavailable(str(error))
    run(actionlint, WORKFLOW)
    misspelled = WORKFLOW.read_text().replace("matrix.runner", "matrix.runer")
    assert "runer" in run(actionlint, "-", input=misspelled, check=False).stdout


def test_it_calls_the_targets_that_the_manual_gives_a_person():
    steps = [step for job in yaml.safe_load(WORKFLOW.read_text())["jobs"].values() for step in job["steps"]]
    called = {found[1] for step in steps if (found := re.match(r"make (\S+)", step.get("run", "")))}
    manual = (PROJECT / "docs/development.md").read_text().partition("## Building a release")[2]
    assert called == set(re.findall(r"(?m)^\| `make (\S+?)`", manual))
    run("make", "--dry-run", "-C", PROJECT, *called)
