"""bytes through a counting relay in a quiet cluster, for 38 minutes with the real timers"""

from benchmarks.support.figures import Figure
from benchmarks.support.metered import STATES, Metered
from benchmarks.support.stage import Stage

ONLY_BY_NAME = True
BEATING = "Ready, with a kubelet's heartbeats"


def run(folder):
    with Stage(folder) as stage, Metered(stage, speed=1) as metered:
        for state in STATES:
            metered.start(state, state)
        metered.start(BEATING, "Ready")
        # Together they stay within the hour for which the token is valid.
        metered.live(2)
        used = metered.live(38, heartbeats_for=[BEATING])
    for name, (relayed, with_headers) in used.items():
        yield Figure(name, relayed, "MiB/month", at_most=100)
        yield Figure("  with TCP's and IP's headers", with_headers, "MiB/month")
