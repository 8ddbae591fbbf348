"""Files that the pod needs on the host: its hostPath volumes, and its own seccomp or AppArmor profile."""

from agent.core.checks.check import Check, Stage, Template
from agent.core.model.security import Profile, SecuredPod
from agent.core.results.reasons import skipped

_NAME = "host-paths"


def _take(template: Template) -> bool:
    pod = template.pick(SecuredPod)
    contexts = (pod.security_context, *(each.security_context for each in pod.all_containers))
    profiles = (profile for each in contexts for profile in (each.seccomp_profile, each.app_armor_profile))
    return any("hostPath" in each for each in pod.volumes) or Profile("Localhost") in profiles


HOST_PATHS_CHECK = Check(_NAME, Stage.KUBELET, _take, review=lambda *_: skipped(_NAME))
