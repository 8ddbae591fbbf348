"""from a Node's registration to its pool's label, with 50 DaemonSets to read and judge"""

import statistics
import time

from benchmarks.support.figures import Figure
from benchmarks.support.stage import POOL, Stage
from tests.lab import realistic
from tests.lab.watching import changes_after

TRIALS = 30


def join_once(stage, agent):
    cluster, node = stage.cluster, realistic.node(0, name=agent.name)
    cluster.delete(node)
    agent.wait_for_code("NodeNotFound")
    started = time.perf_counter()
    with changes_after(stage.plane, cluster.create(node)) as versions:
        next(each for each in versions if each["metadata"]["labels"].get("nodemuster.io/pool") == POOL)
        elapsed = time.perf_counter() - started
    agent.wait_for_state("Ready", POOL)
    return elapsed * 1000


def run(folder):
    with Stage(folder) as stage:
        agent = stage.start_member()
        trials = [join_once(stage, agent) for _ in range(TRIALS)]
    yield Figure(f"median of {TRIALS}", statistics.median(trials), "ms", at_most=100)
    yield Figure("slowest", max(trials), "ms")
