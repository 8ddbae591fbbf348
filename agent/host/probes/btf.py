"""Whether the kernel describes its own types, which eBPF programs need in order to adapt to it."""

import os
from collections.abc import Sequence

from agent.core.model.questions import NO, UNREADABLE, YES, Topic
from agent.host.kernel_config import option_in
from agent.host.probes.probe import Answerer
from agent.host.view import HostView


def _answer(view: HostView, _: Sequence[str]) -> dict[str, str]:
    if os.path.exists(view.kernel.resolve("sys/kernel/btf/vmlinux")):
        return {"": YES}
    if os.path.isdir(view.kernel.resolve("sys/kernel")):
        return {"": NO}
    return {"": {"y": YES, "n": NO}.get(option_in(view.kernel_config, "DEBUG_INFO_BTF") or "", UNREADABLE)}


BTF_PROBE = Answerer(Topic.BTF, _answer)
