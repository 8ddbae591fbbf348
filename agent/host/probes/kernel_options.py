"""Whether the running kernel was built with an option."""

from collections.abc import Sequence

from agent.core.model.questions import HIDDEN, NO, UNREADABLE, YES, Topic
from agent.host.kernel_config import option_in
from agent.host.probes.probe import Answerer
from agent.host.view import HostView


def _answer(view: HostView, options: Sequence[str]) -> dict[str, str]:
    # Without the host's disk, a config may be in a folder that is not mounted.
    unknown = UNREADABLE if view.sees_files else HIDDEN
    return {
        name: {"y": YES, "m": YES, "n": NO}.get(option_in(view.kernel_config, name) or "", unknown)
        for name in options
    }


KERNEL_OPTIONS_PROBE = Answerer(Topic.CONFIG, _answer)
