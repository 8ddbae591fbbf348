"""a list of 10 pods from `aggregate`, among 100,000, while other pods change"""

import itertools
import statistics
import time

from benchmarks.support.figures import Figure
from benchmarks.support.processes import compile_agent, cpu_seconds, resident_mib
from tests.lab import objects, realistic
from tests.lab.agents import Server
from tests.lab.control_plane import ControlPlane
from tests.lab.waiting import wait_for

PODS, WANTED, REQUESTS, ROUNDS = 100_000, 10, 100, 5
_LIST = "/v1/pods/default/ips?selector=app%3Dwanted"


def cpu_for_requests(aggregator, before_each):
    """Only while it answers, so that the cost of taking in a change is left out."""
    used = 0
    for _ in range(REQUESTS):
        before_each()
        time.sleep(0.02)
        before = cpu_seconds(aggregator.process)
        assert aggregator.get(_LIST).text.count("10.244.") == WANTED
        used += cpu_seconds(aggregator.process) - before
    return used / REQUESTS


def run(folder):
    compile_agent()
    with ControlPlane(folder / "plane", controllers="") as plane:
        cluster, numbers = plane.cluster, itertools.count()
        cluster.install_crd()

        def add(number, app="other"):
            return cluster.create(objects.pod(f"{app}-{number}", "node", labels={"app": app}))

        def churn():
            """In the same namespace, and a change that a list could show."""
            cluster.run_pod(restless, ips=[realistic.node_address(next(numbers))])

        for number in range(WANTED):
            cluster.run_pod(add(number, "wanted"), ips=[f"10.244.0.{number + 1}"])
        restless = add(0)
        realistic.in_parallel(add, range(1, PODS - WANTED))
        with Server(folder / "log", "aggregate", f"--kubeconfig={plane.kubeconfig}") as aggregator:
            wait_for(lambda: aggregator.get("/readyz").status == 200, seconds=300)
            aggregator.get(_LIST)
            rounds = [
                (cpu_for_requests(aggregator, lambda: None), cpu_for_requests(aggregator, churn))
                for _ in range(ROUNDS)
            ]
            yield Figure("aggregate's memory", resident_mib(aggregator.process), "MiB")
    yield Figure("CPU for a request, without churn", statistics.median(a for a, _ in rounds) * 1000, "ms")
    yield Figure("with churn / without", statistics.median(b / a for a, b in rounds), at_most=1.25)
