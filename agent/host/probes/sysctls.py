"""The values of kernel parameters."""

import os
import stat

from agent.core.model.questions import HIDDEN, NO, UNREADABLE, Topic
from agent.host.probes.probe import Answerer
from agent.host.view import HostView

_MAX_VALUE = 100
# A pod has its own copies of these.
_OF_IPC = ("kernel/shm", "kernel/msg", "kernel/sem", "fs/mqueue/")


def _value_of(view: HostView, name: str) -> str:
    part = name if "/" in name else name.replace(".", "/")
    file = view.kernel.resolve(f"proc/sys/{part}")
    if view.is_live and not view.root.is_own and part.startswith(_OF_IPC):
        return HIDDEN
    try:
        # Answers are published, so what only root may read stays on the host.
        if not os.stat(file).st_mode & stat.S_IROTH:
            return UNREADABLE
        value = (view.kernel.head(f"proc/sys/{part}", _MAX_VALUE) or b"").decode(errors="replace")
    except FileNotFoundError:
        return NO if view.is_live else UNREADABLE
    except OSError:
        return UNREADABLE
    return f"={' '.join(value.split())}"


SYSCTLS_PROBE = Answerer(Topic.SYSCTL, lambda view, names: {name: _value_of(view, name) for name in names})
