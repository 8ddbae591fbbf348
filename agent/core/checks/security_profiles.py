"""A pod's own seccomp or AppArmor profile must be on the host, in a place that only the kubelet knows."""

from agent.core.checks.check import Check, Stage, Template
from agent.core.model.security import Profile, SecuredPod
from agent.core.results.reasons import skipped

_NAME = "security-profiles"


def _take(template: Template) -> bool:
    pod = template.pick(SecuredPod)
    contexts = (pod.security_context, *(each.security_context for each in pod.all_containers))
    return any(Profile("Localhost") in (each.seccomp_profile, each.app_armor_profile) for each in contexts)


SECURITY_PROFILES_CHECK = Check(_NAME, Stage.KUBELET, _take, review=lambda *_: skipped(_NAME))
