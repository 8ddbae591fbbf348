"""A real Prometheus, on loopback."""

import contextlib
import json
from urllib.parse import urlencode

import yaml

from tests.lab.agents import http_get
from tests.lab.processes import kill, reserve_port, spawn
from tests.lab.tools import conda_bin
from tests.lab.waiting import wait_for


@contextlib.contextmanager
def prometheus(folder, config):
    """Yields a function that waits until `pick` finds something in the answer of a route of its API."""
    (folder / "prometheus.yml").write_text(yaml.dump(config))
    address, log = f"127.0.0.1:{reserve_port()}", folder / "prometheus.log"
    program = conda_bin("prometheus", "prometheus==2.34.0") / "prometheus"
    process = spawn([program, f"--web.listen-address={address}"], log, cwd=folder)

    def ask(route, pick, **query):
        def attempt():
            with contextlib.suppress(OSError, ValueError):
                return pick(
                    json.loads(http_get(f"http://{address}/api/v1/{route}?{urlencode(query)}").text)["data"]
                )

        return wait_for(attempt, f"{route} {query}", detail=log.read_text)

    try:
        yield ask
    finally:
        kill(process)
