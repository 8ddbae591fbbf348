import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from agent.host.facts import read_facts
from agent.host.labels import report_for
from agent.inputs.settings import Settings
from tests.lab.hosts import lay_out, write


@pytest.fixture
def probe(tmp_path):
    """The facts of a fixture host with some files changed, or of those files alone."""

    def read(name=None, files=None, **settings):
        root = tmp_path / "root"
        if name:
            shutil.rmtree(root, ignore_errors=True)
        root.mkdir(exist_ok=True)
        write(lay_out(name, root) if name else root, files or {})
        return read_facts(Settings(host_root=str(root), **settings))

    return read


@pytest.fixture
def labels():
    """By the name after nodemuster.io/. None stands for a removal."""
    return lambda facts: {key.partition("/")[2]: value for key, value in report_for(facts, {}).labels.items()}


@pytest.fixture
def unprivileged():
    """Yields a copy of a host in which one folder is closed to this process, also where it runs as root."""

    @contextlib.contextmanager
    def closing(host, closed):
        user = os.geteuid()
        # pytest's own folders are closed to other users.
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch).chmod(0o755)
            root = shutil.copytree(host, Path(scratch, "host"), symlinks=True)
            root.chmod(0o755)
            (root / closed.relative_to(host)).chmod(0)
            os.seteuid(user or 65534)
            try:
                yield str(root)
            finally:
                os.seteuid(user)

    return closing
