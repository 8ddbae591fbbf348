"""the whole report of `check --cluster`, for 5,000 Nodes by 200 DaemonSets"""

import subprocess
import sys

from benchmarks.fleet import _MEASURE, DAEMON_SETS, member
from benchmarks.support.figures import Figure
from tests.lab import objects, realistic
from tests.lab.agents import NODEMUSTER, clean_environment
from tests.lab.control_plane import ControlPlane

NODES = 5000
# What stands once for each verdict.
_VERDICT = {"json": b'"keepsPod":', "yaml": b" keepsPod:"}


def measure(output, kubeconfig, path):
    command = [sys.executable, "-S", "-c", _MEASURE, *NODEMUSTER, "check", "--cluster", "-o", output]
    env = clean_environment({"KUBECONFIG": kubeconfig})
    with open(path, "wb") as file:
        result = subprocess.run(command, env=env, stdout=file, stderr=subprocess.PIPE, text=True, check=True)
    seconds, mebibytes, status = map(float, result.stderr.splitlines()[-1].split())
    # Any verdict will do, but no warning: all of the cluster must have been read.
    assert status != 2 and len(result.stderr.splitlines()) == 1, result.stderr
    if output in _VERDICT:
        with open(path, "rb") as file:
            assert sum(_VERDICT[output] in line for line in file) == NODES * DAEMON_SETS
    yield Figure(f"check -o {output}: peak memory", mebibytes, "MiB", at_most=300)
    yield Figure(f"check -o {output}: time", seconds, "s")
    yield Figure(f"check -o {output}: output", path.stat().st_size / 2**20, "MiB")


def run(folder):
    # The plug-in would leave every Node tainted as not ready, and most daemons untargeted.
    flags = ["--disable-admission-plugins=TaintNodesByCondition"]
    with ControlPlane(folder / "plane", controllers="", api_flags=flags) as plane:
        cluster = plane.cluster
        cluster.install_crd()
        realistic.in_parallel(cluster.create, map(realistic.daemon_set, range(DAEMON_SETS)))
        cluster.create(objects.pool("all", requires=["daemon-000", "daemon-005"]))
        realistic.in_parallel(cluster.create, map(member, range(NODES)))
        for output in ("json", "yaml", "html"):
            yield from measure(output, plane.kubeconfig, folder / "report")
