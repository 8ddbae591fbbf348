"""A kubelet sets only namespaced sysctls for a pod, and unsafe ones only if it was told to allow them."""

import re

from agent.core.checks.check import Check, Stage, Template
from agent.core.model.security import SAFE_SYSCTLS, SecuredPod
from agent.core.results.reasons import FINE, Code, Finding, combine, no, skipped, warning

_NAME = "unsafe-sysctls"
_IPC_PREFIXES = ("kernel.shm", "kernel.msg", "kernel.sem", "fs.mqueue.")


def _check_sysctl(written: str, pod: SecuredPod) -> Finding:
    # With `/` as the separator, a dot belongs to a name, such as a VLAN's.
    name = written.translate(str.maketrans("./", "/.")) if re.match(r"[^./]*/", written) else written
    is_network, is_ipc = name.startswith("net."), name.startswith(_IPC_PREFIXES)
    if not (is_network or is_ipc):
        cause = "which is not namespaced"
    elif (is_network and pod.host_network) or (is_ipc and pod.host_ipc):
        cause = f"which a pod with {'hostNetwork' if is_network else 'hostIPC'} may not set"
    elif name in SAFE_SYSCTLS:
        return FINE
    else:
        message = (
            f"it sets the unsafe sysctl {name}; a kubelet rejects the pod unless its "
            f"allowedUnsafeSysctls lists that"
        )
        return combine((warning(Code.UNSAFE_SYSCTL, message), skipped(_NAME)))
    return no(Code.SYSCTL_FORBIDDEN, f"it sets the sysctl {name}, {cause}. Set it on the host instead")


def _take(template: Template) -> Finding | None:
    pod = template.pick(SecuredPod)
    finding = combine(_check_sysctl(each.name, pod) for each in pod.security_context.sysctls)
    return None if finding is FINE else finding


SYSCTLS_CHECK = Check[Finding](_NAME, Stage.KUBELET, _take, review=lambda finding, *_: finding)
