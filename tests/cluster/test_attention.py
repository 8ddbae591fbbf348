"""What a person reads first, on the page and in `status`."""

import html

from tests.lab.agents import codes, nodemuster, unique_name
from tests.lab.objects import daemon_set, node, pool, term

ON_S390X = [term(("kubernetes.io/arch", "In", "s390x"))]


def views(agent):
    printed = nodemuster("status", f"--listen={agent.url.removeprefix('http://')}").stdout
    return printed, html.unescape(agent.get("/").text)


def test_trouble_comes_first_and_a_pool_for_other_nodes_is_only_named(cluster, start_agent):
    name = unique_name()
    cluster.add_node(node(name))
    cluster.create(daemon_set("a-elsewhere", nodeSelector={"example.com/gpu": "yes"}))
    cluster.create(daemon_set("z-huge", requests={"cpu": "64"}))
    cluster.create(pool("mainframe", terms=ON_S390X, requires=["absent"]))
    agent = start_agent(name)
    agent.wait_for_code("PoolTermsMismatch")
    for text in views(agent):
        assert "must be s390x" in text and "default/absent" not in text

    cluster.create(pool("general", requires=["z-huge"]))
    assert "PoolTermsMismatch" in codes(agent.wait_for_code("InsufficientResource"))
    for text in views(agent):
        assert "s390x" not in text and "default/absent" not in text
        order = ("pool general: ", "need attention", "terms do not match this node: mainframe", "a-elsewhere")
        assert sorted(order, key=text.index) == list(order)


def test_a_member_hears_that_its_own_pools_terms_no_longer_match(cluster, start_agent):
    name = unique_name()
    cluster.add_node(node(name))
    cluster.create(pool("general"))
    agent = start_agent(name)
    agent.wait_for_state("Ready")
    cluster.patch(cluster.path_of(pool("general")), {"spec": {"nodeSelectorTerms": ON_S390X}})
    agent.wait_for_state("Degraded")
    for text in views(agent):
        assert "must be s390x" in text and "terms do not match this node" not in text
