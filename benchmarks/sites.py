"""`check --summary` with one pool for each site, from 200 Nodes and 50 Pools to 2,000 and 500"""

import json
import resource
import statistics

from benchmarks.support.figures import Figure
from benchmarks.support.processes import compile_agent
from tests.lab import objects, realistic
from tests.lab.agents import nodemuster

ROUNDS, DAEMON_SETS, NODES_A_SITE = 3, 50, 4
_SITE = "example.com/site"


def write_fleet(folder, sites):
    """Half of each site's nodes have joined. Each site has a daemon of its own, beside the common ones."""
    names = [f"site-{number}" for number in range(sites)]
    nodes, manifests = [], list(map(realistic.daemon_set, range(DAEMON_SETS)))
    for index in range(sites * NODES_A_SITE):
        site = names[index // NODES_A_SITE]
        member = objects.member("", site)["metadata"] if index % 2 else {"labels": {}, "annotations": {}}
        labels = {_SITE: site} | {k: v for k, v in member["labels"].items() if k.startswith("nodemuster.io/")}
        nodes.append(realistic.node(index, labels=labels, annotations=member["annotations"]))
    for site in names:
        manifests += [
            objects.daemon_set(site, nodeSelector={_SITE: site}),
            objects.pool(site, requires=["daemon-000", site], terms=[objects.term((_SITE, "In", site))]),
        ]
    paths = folder / f"nodes-{sites}.json", folder / f"manifests-{sites}.json"
    for path, items in zip(paths, (nodes, manifests), strict=True):
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    return "check", "--summary", "-f", paths[0], "-f", paths[1]


def cpu_of(arguments, nodes):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    result = nodemuster(*arguments, timeout=600)
    assert result.stdout.startswith(f"{nodes} nodes"), result.stdout + result.stderr
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def run(folder):
    compile_agent()
    commands = {sites * NODES_A_SITE: write_fleet(folder, sites) for sites in (50, 500)}
    rounds = [[cpu_of(arguments, nodes) for nodes, arguments in commands.items()] for _ in range(ROUNDS)]
    small, large = map(statistics.median, zip(*rounds, strict=True))
    yield Figure("200 Nodes and 50 Pools: CPU", small, "s")
    yield Figure("2,000 Nodes and 500 Pools: CPU", large, "s")
    yield Figure("the larger / the smaller", large / small, at_most=12)
