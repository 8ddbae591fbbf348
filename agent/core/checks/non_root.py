"""The kubelet refuses a container that must not run as root, and would."""

from agent.core.checks.check import Check, Stage, Template
from agent.core.model.security import SecuredPod
from agent.core.results.reasons import Code, Finding, combine, no, skipped

_NAME = "image-user"


def _take(template: Template) -> Finding | None:
    pod, findings = template.pick(SecuredPod), []
    for container in pod.all_containers:
        contexts = container.security_context, pod.security_context
        non_root = next(
            (each.run_as_non_root for each in contexts if each.run_as_non_root is not None), False
        )
        user = next((each.run_as_user for each in contexts if each.run_as_user is not None), None)
        if non_root and user == 0:
            message = (
                f"container {container.name} has runAsNonRoot: true and runAsUser: 0, so the kubelet "
                f"refuses it. "
                "Choose another user, or drop runAsNonRoot"
            )
            findings.append(no(Code.RUNS_AS_ROOT, message))
        elif non_root and user is None:
            findings.append(skipped(_NAME))
    return combine(findings) if findings else None


NON_ROOT_CHECK = Check[Finding](_NAME, Stage.KUBELET, _take, review=lambda finding, *_: finding)
