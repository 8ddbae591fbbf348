"""The installed product, outside the checkout. These need the package index, but not root."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from agent import __version__
from tests.lab import PROJECT
from tests.lab.agents import Server
from tests.lab.tools import kubernetes_tool


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(folder):
    source = folder / "source"
    shutil.copytree(PROJECT / "agent", source / "agent")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(PROJECT / name, source)
    # By way of the source distribution, so that a file missing from either is noticed.
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source)
    return next(folder.glob("*.whl"))


def repository(_):
    return f"git+file://{PROJECT}"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", folder)
    return folder / "bin"


@pytest.mark.parametrize("source", [wheel, pytest.param(repository, marks=pytest.mark.slow)])
def test_an_installed_agent_runs(programs, source, tmp_path, monkeypatch):
    run(programs / "pip", "uninstall", "--yes", "nodemuster")
    run(
        programs / "pip",
        "install",
        "--no-compile",
        "--constraint",
        PROJECT / "requirements/runtime.txt",
        source(tmp_path),
    )
    monkeypatch.chdir(programs.parent)
    with Server(tmp_path / "log", "run", command=[programs / "nodemuster"]) as agent:
        agent.wait_for_state("Standalone")
        assert "Standalone" in agent.get("/").text
        assert agent.stop() == 0
    packaged = next(programs.parent.glob("lib/*/site-packages/agent"))
    expected = {
        path.relative_to(PROJECT / "agent")
        for path in (PROJECT / "agent").rglob("*.*")
        if path.suffix != ".pyc"
    }
    assert [path for path in expected if path.suffix != ".py" and not (packaged / path).exists()] == []


@pytest.fixture
def shell(programs, control_plane_installed, tmp_path):
    """Runs bash with the wheel, kubectl and the completion helper on its PATH."""
    if not (programs / "nodemuster").exists():
        run(programs / "pip", "install", "--no-compile", wheel(tmp_path))
    folders = (programs, PROJECT / "packaging", kubernetes_tool("kubectl").parent, os.defpath)
    env = {"PATH": ":".join(map(str, folders)), "HOME": str(tmp_path)}
    return lambda script: run("bash", "-c", script, env=env, cwd=tmp_path)


def test_kubectl_runs_it_as_a_plug_in_and_passes_its_status_on(shell):
    assert __version__ in shell("kubectl nodemuster --version")
    assert shell("kubectl nodemuster check -f nowhere.yaml; echo $?") == "2\n"


def test_bash_completes_commands_and_options_as_documented(shell):
    (line,) = re.findall(r"(?m)^eval .*bash_source.*?\"", (PROJECT / "docs/install.md").read_text())
    complete = "COMP_WORDS=(nodemuster {}); COMP_CWORD={}; _nodemuster_completion nodemuster; echo $COMPREPLY"
    assert shell(f"{line}; {complete.format('pru', 1)}") == "prune\n"
    assert shell(f"{line}; {complete.format('check --clu', 2)}") == "--cluster\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("pru", "prune :4"),
        ("check --clu", "--cluster :4"),
        ("check -f ''", ":0"),
        ("check -f 'a b c' --clu", "--cluster :4"),
    ],
)
def test_kubectl_completes_the_plug_ins_words(shell, typed, offered):
    assert shell(f"kubectl __complete nodemuster {typed}").split() == offered.split()
