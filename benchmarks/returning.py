"""200 agents when the API server returns from being killed"""

import time
from collections import Counter
from datetime import datetime

from benchmarks.support.figures import Figure
from benchmarks.support.processes import crowd
from benchmarks.support.stage import POOL, Stage
from tests.lab.cluster import NODES, POOLS
from tests.lab.waiting import wait_for

AGENTS = 200
# Long enough for the waits to reach their longest.
OUTAGE_SECONDS = 40


def run(folder):
    with Stage(folder) as stage:
        plane, cluster = stage.plane, stage.cluster
        names = [stage.add_node() for _ in range(AGENTS)]
        with crowd(plane.kubeconfig, names, folder / "crowd.log") as wait_until:
            wait_until(AGENTS, 0)
            before = {node["metadata"]["name"]: node for node in cluster.list(NODES)}
            plane.stop("kube-apiserver")
            time.sleep(OUTAGE_SECONDS)
            wait_until(0, AGENTS)
            mark = plane.audit_mark()
            plane.start_api_server()
            returned = time.monotonic()
            wait_until(AGENTS, 0)
            recovered, requests = time.monotonic() - returned, plane.audit(mark)
            changed = sum(node != before[node["metadata"]["name"]] for node in cluster.list(NODES))

            started, label = time.monotonic(), "example.com/after"
            cluster.patch(f"{POOLS}/{POOL}", {"spec": {"labels": {label: "yes"}}})
            wait_for(lambda: not cluster.list(NODES, labelSelector=f"!{label}", limit=1), seconds=300)
            labelled = time.monotonic() - started

    def second(entry):
        return int(datetime.fromisoformat(entry["requestReceivedTimestamp"]).timestamp())

    reconnects = Counter(
        second(e) for e in requests if (e["verb"], e["objectRef"]["resource"]) == ("list", "nodes")
    )
    yield Figure("from the first reconnect to the last", max(reconnects) - min(reconnects), "s", at_least=20)
    yield Figure("agents that reconnect in the busiest second", max(reconnects.values()), at_most=AGENTS / 5)
    yield Figure("requests in the busiest second", max(Counter(map(second, requests)).values()))
    yield Figure("requests for each agent", len(requests) / AGENTS)
    yield Figure("until all are Ready and in sync", recovered, "s", at_most=90)
    yield Figure("Nodes that were changed", changed, at_most=0)
    yield Figure("then, until a label added to the Pool is on all", labelled, "s")
