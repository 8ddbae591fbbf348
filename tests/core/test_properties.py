import copy

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.core.evaluation.verdicts import judge_node
from tests.lab import generated
from tests.lab.judging import catalog, fleet, judge

randoms = st.randoms(use_true_random=True)


def world(rng):
    names = [f"d{n}" for n in range(6)]
    daemons = [generated.daemon_set(rng, name, ["n"]) for name in names]
    return generated.node(rng, "n"), daemons + [generated.pool(rng, f"p{n}", names) for n in range(3)]


def shuffle_terms(rng, data):
    if isinstance(data, dict):
        for key, value in data.items():
            if key in ("nodeSelectorTerms", "matchExpressions", "tolerations", "requiredDaemonSets"):
                rng.shuffle(value)
            shuffle_terms(rng, value)
    elif isinstance(data, list):
        for item in data:
            shuffle_terms(rng, item)


def without_wording(verdict):
    for each in (*verdict["daemonSets"], *verdict["pools"]):
        for part in ("reasons", "warnings"):
            each[part] = {reason["code"] for reason in each[part]}
    return verdict


@given(randoms)
@settings(max_examples=60)
def test_the_order_of_daemon_sets_and_pools_changes_nothing(rng):
    node, objects = world(rng)
    assert judge(node, *objects) == judge(node, *rng.sample(objects, len(objects)))


@given(randoms)
@settings(max_examples=60)
def test_the_order_of_terms_changes_no_answer(rng):
    node, objects = world(rng)
    before = without_wording(judge(node, *objects))
    shuffle_terms(rng, objects)
    assert without_wording(judge(node, *objects)) == before


@given(randoms)
@settings(max_examples=60)
def test_inputs_are_never_mutated(rng):
    node, objects = world(rng)
    written = copy.deepcopy((node, objects))
    judged_by = catalog(*objects)
    (subject,) = fleet([node], judged_by)
    compiled = msgspec.json.encode((subject, judged_by))
    judge_node(subject.view, subject.membership, judged_by)
    assert (node, objects) == written
    assert msgspec.json.encode((subject, judged_by)) == compiled


@given(randoms)
@settings(max_examples=60)
def test_every_no_has_a_reason(rng):
    node, objects = world(rng)
    verdict = judge(node, *objects)
    for each in verdict["daemonSets"]:
        assert bool(each["reasons"]) is not (each["targeted"] and each["fits"] == each["runnable"] == "yes")
    for each in verdict["pools"]:
        assert bool(each["reasons"]) is (each["admitted"] != "yes")
