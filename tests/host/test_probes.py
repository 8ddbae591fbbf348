import re

from agent.core import keys
from agent.host.probes.all import PROBES
from tests.lab import PROJECT


def test_the_core_and_the_crd_reserve_exactly_the_labels_that_probes_set():
    declared = {key for probe in PROBES for key in probe.label_keys}
    assert declared == keys.FACT_LABELS
    crd = (PROJECT / "configs/kubernetes/crd.yaml").read_text()
    names, vendors = re.search(r"nodemuster\[\.\]io/\((.*)\|accelerator\[\.\]\((.*)\)\)\$", crd).groups()
    reserved = {keys.PREFIX + name for name in names.split("|")}
    assert reserved | {keys.ACCELERATOR_PREFIX + each for each in vendors.split("|")} == {
        *declared,
        keys.POOL,
    }
