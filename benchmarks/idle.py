"""an hour in the life of a Ready agent, with 10 Nodes and with 5,000

Agents run side by side for a minute. One keeps its real timers, and is probed and scraped as in a pod. The
others have their timers divided by 60, and so do an hour's work. One of these goes through a proxy, which
counts the bytes.
"""

import time
from collections import Counter

from agent.daemon import host_monitor
from agent.inputs.settings import Settings
from agent.kube import informer
from benchmarks.support.figures import Figure
from benchmarks.support.processes import bytes_written_to_disk, cpu_seconds, servers_cpu_seconds
from benchmarks.support.stage import Stage
from tests.lab import realistic
from tests.lab.cluster import DAEMON_SETS
from tests.lab.fault_proxy import FaultProxy
from tests.lab.watching import connected

SPEED = 60
READINGS = 100
WINDOW_SECONDS = 3600 // SPEED
FAST = {
    # Whole seconds, rounded down, which errs towards more requests.
    "timers": {"kube.informer.WATCH_SECONDS": [each // SPEED for each in informer.WATCH_SECONDS]},
    "env": {"NODEMUSTER_RESYNC_SECONDS": Settings().resync_seconds / SPEED},
}


def live_through_window(stage, real, fast):
    started = time.monotonic()
    for second in range(WINDOW_SECONDS):
        if second % (300 // SPEED) == 0:
            for agent in fast:
                stage.heartbeat(agent.name, int(time.time()))
        for path, period in (("/livez", 10), ("/readyz", 10), ("/metrics", 30)):
            if second % period == 0:
                assert real.get(path).status == 200
        time.sleep(max(started + second + 1 - time.monotonic(), 0))


def measure_hour(stage, proxy, real, fast, proxied):
    """CPU in percent of a core, bytes written to disk, audit entries, and KiB of answers by resource."""
    agents = real, fast
    cpu = [cpu_seconds(each.process) for each in agents]
    written = sum(bytes_written_to_disk(each.process) for each in agents)
    mark, sizes = stage.plane.audit_mark(), answer_sizes(proxy)
    live_through_window(stage, real, (fast, proxied))
    standing, hourly = (cpu_seconds(each.process) - before for each, before in zip(agents, cpu, strict=True))
    return (
        (100 * standing / WINDOW_SECONDS, 100 * hourly / 3600),
        sum(bytes_written_to_disk(each.process) for each in agents) - written,
        [each for each in stage.plane.audit(mark) if each["user"]["username"] == "fast"],
        answer_sizes(proxy) - sizes,
    )


def answer_sizes(proxy):
    sizes = Counter()
    for call in proxy.calls:
        sizes[call.resource] += call.size / 1024
    return sizes


def rollout(stage, proxy):
    """An agent with its real timers, so that nothing else is due meanwhile."""
    agent = stage.start_member(kubeconfig=proxy.kubeconfig)
    proxy.wait_for_calls(1, "patch", "nodereports")
    time.sleep(1)
    before, calls, sizes = agent.passes(), len(proxy.calls), answer_sizes(proxy)
    stage.change_statuses(1000)
    time.sleep(1)
    yield Figure("1,000 DaemonSet status updates: requests", len(proxy.calls) - calls, at_most=0)
    yield Figure("1,000 DaemonSet status updates: passes of the loop", agent.passes() - before, at_most=0)
    received = (answer_sizes(proxy) - sizes).total()
    yield Figure("1,000 DaemonSet status updates: received", received, "KiB", at_most=10)
    agent.kill()


def cost_to_the_server(stage):
    """Of one list of the DaemonSets, as the agent asks for it."""
    before = servers_cpu_seconds()
    with connected(stage.plane) as get:
        sizes = [
            len(get(f"{DAEMON_SETS}?limit=250", {"Accept-Encoding": "gzip"}).read()) for _ in range(READINGS)
        ]
    yield Figure("one list of DaemonSets, on the wire", sum(sizes) / READINGS / 1024, "KiB")
    used = servers_cpu_seconds() - before
    yield Figure("one list of DaemonSets, CPU of the API server and etcd", used / READINGS * 1000, "ms")


def run(folder):
    with Stage(folder) as stage, FaultProxy(stage.plane, folder) as proxy:
        yield from rollout(stage, proxy)
        real = stage.start_member()
        # The first scrape imports the library.
        real.get("/metrics")
        fast = stage.start_member(kubeconfig=stage.plane.kubeconfig_as("fast", "system:masters"), **FAST)
        proxied = stage.start_member(kubeconfig=proxy.kubeconfig, **FAST)
        # A new agent publishes its report, and probes its host once more.
        time.sleep(host_monitor.RETRY_SECONDS * 1.2)
        present, received = 4, []
        for nodes in (10, 5000):
            realistic.in_parallel(stage.cluster.create, map(realistic.node, range(present, nodes)))
            present = nodes
            cpu, written, requests, sizes = measure_hour(stage, proxy, real, fast, proxied)
            verbs = Counter(each["verb"] for each in requests)
            yield Figure(f"{nodes:,} Nodes: CPU", sum(cpu), "% of a core", at_most=0.1)
            yield Figure(f"{nodes:,} Nodes:   for ticks, probes and scrapes", cpu[0], "% of a core")
            yield Figure(f"{nodes:,} Nodes: written to disk", written, "bytes", at_most=0)
            yield Figure(
                f"{nodes:,} Nodes: API writes", len(requests) - verbs["list"] - verbs["watch"], at_most=0
            )
            yield Figure(f"{nodes:,} Nodes: API requests", len(requests), "an hour")
            yield Figure(f"{nodes:,} Nodes:   watches among them", verbs["watch"], "an hour")
            yield Figure(f"{nodes:,} Nodes: answers, before compression", sizes.total(), "KiB an hour")
            received.append(sizes.total())
        yield Figure("answers, 5,000 Nodes / 10 Nodes", received[1] / received[0], at_most=1.2)
        yield from cost_to_the_server(stage)
