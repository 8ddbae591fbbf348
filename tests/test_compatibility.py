"""Every public name of the released modules imports from its old path, and takes its old arguments."""

import functools
import importlib
import inspect
import re
import subprocess
import sys

import pytest

from agent.compat.moved import MOVED
from tests.lab import PROJECT, objects

_LINES = (PROJECT / "tests/fixtures/released_names.txt").read_text().splitlines()
RELEASED = {module: names for module, *names in (line.split() for line in _LINES if line[0] != "#")}


@pytest.mark.parametrize("path", RELEASED)
def test_a_released_module_has_its_names_with_their_arguments(path):
    module = importlib.import_module(path)
    for entry in RELEASED[path]:
        name, arguments = re.fullmatch(r"([\w.]+)(?:\((.*)\))?", entry).groups()
        found = functools.reduce(getattr, name.split("."), module)
        if arguments is not None:
            _assert_takes(found, [each for each in arguments.split(",") if each], entry)


def _assert_takes(function, released, entry):
    signature, names = inspect.signature(function), [each.rstrip("=") for each in released]
    positional = names[: names.index("*")] if "*" in names else names
    assert list(signature.parameters)[: len(positional)] == positional, entry
    signature.bind(*positional, **dict.fromkeys(names[len(positional) + 1 :]))
    signature.bind(**{each: None for each in released if each != "*" and not each.endswith("=")})


def test_the_table_lists_only_released_names():
    for path, homes in MOVED.items():
        listed = {each.partition("=")[0] for names in homes.values() for each in names.split()}
        assert listed <= {each.partition("(")[0] for each in RELEASED[path]}


def test_every_form_of_import_works_in_a_new_process():
    program = """
from agent.core import wording, shape, reasons
from agent.core.verdicts import *
from agent.host import netlink
import agent.kube.mirror
agent.kube.mirror.WATCH_GRACE = 7
from agent.kube import informer
print(judge_node.__name__, reasons.Code.NO_POOLS, netlink.Link.__name__, informer.WATCH_GRACE)
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert printed.stdout == "judge_node NoPools Link 7\n"


def _old(module, name):
    return getattr(importlib.import_module(f"agent.{module}"), name)


SANDBOX = {
    "apiVersion": "node.k8s.io/v1",
    "kind": "RuntimeClass",
    "metadata": {"name": "kata"},
    "handler": "kata",
    "overhead": {"podFixed": {"cpu": "250m"}},
}
SANDBOXED = objects.daemon_set(
    "a", requests={"cpu": "100m"}, runtimeClassName="kata", nodeSelector={"tier": "edge"}
)
EDGE = objects.pool("edge", labels={"tier": "edge"})


def test_the_released_way_to_judge_files_gives_the_same_verdict(tmp_path):
    files = _old("inputs.manifests", "load")(
        [str(objects.save(tmp_path / "a.yaml", SANDBOX, SANDBOXED, EDGE, objects.node("n")))]
    )
    daemons = _old("core.daemons", "with_runtime_classes")(
        files.daemons, files.runtime_classes, from_cluster=False
    )
    assert daemons[0].requests == {"cpu": 350}
    catalog, view = (
        _old("fleet.model", "catalog_of_files")(files, ()),
        _old("core.nodes", "view_of")(files.nodes[0]),
    )
    admission = _old("core.admission", "admit")(files.pools[0], view, None, catalog)
    verdict = _old("core.verdicts", "judge_pool")(files.pools[0], admission, [], catalog)
    assert verdict.starts == ("default/a",)
    assert (verdict,) == _old("core.verdicts", "judge_node")(view, None, catalog).pools
