"""how soon an agent with its real timers follows a pod and a DaemonSet"""

import time

from benchmarks.support.figures import Figure
from benchmarks.support.stage import Stage, daemon_path
from tests.lab.waiting import wait_for

TRIALS = 5
# By then a refused node rechecks at its slowest.
REFUSED_SECONDS = 130


def seconds_until(condition):
    started = time.monotonic()
    wait_for(condition, seconds=300)
    return time.monotonic() - started


def is_shut(cluster, agent):
    return agent.get("/v1/gate").status == 503 and cluster.condition(agent.name)["status"] == "False"


def select(stage, labels):
    return stage.cluster.patch(daemon_path(0), {"spec": {"template": {"spec": {"nodeSelector": labels}}}})


def run(folder):
    with Stage(folder) as stage:
        cluster, agent, shut = stage.cluster, stage.start_member(), []
        for _ in range(TRIALS):
            cluster.run_pod(stage.pods[agent.name, 0], ready=False)
            shut.append(seconds_until(lambda: is_shut(cluster, agent)))
            cluster.run_pod(stage.pods[agent.name, 0])
            wait_for(lambda: cluster.condition(agent.name)["status"] == "True")
        yield Figure(f"pod not Ready, until shut; worst of {TRIALS}", max(shut), "s", at_most=5)

        # No controller runs here, so the benchmark removes the pod.
        select(stage, {"example.com/gone": "yes"})
        cluster.delete(stage.pods[agent.name, 0])
        degraded = seconds_until(lambda: cluster.condition(agent.name)["reason"] == "Degraded")
        yield Figure("DaemonSet takes its pod away, until Degraded", degraded, "s", at_most=10)

        refused = stage.start_agent(stage.add_node(0))
        refused.wait_for_state("Pending")
        time.sleep(REFUSED_SECONDS)
        select(stage, None)
        joined = seconds_until(lambda: "nodemuster.io/pool" in cluster.labels(refused.name))
        yield Figure("DaemonSet fixed, until a refused node joins", joined, "s", at_most=120)
