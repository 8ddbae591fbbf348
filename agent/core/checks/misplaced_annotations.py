"""The `needs` and `platforms` annotations count only on the DaemonSet itself."""

from agent.core import keys
from agent.core.checks.check import Check, Stage, Template
from agent.core.results.reasons import Code, Finding, combine, warning


def _take(template: Template) -> Finding | None:
    misplaced = (key for key in (keys.NEEDS, keys.PLATFORMS) if key in template.pod_metadata.annotations)
    findings = [
        warning(
            Code.MISPLACED_ANNOTATION,
            f"{key} on its pod template has no effect; it belongs on the DaemonSet's own metadata",
        )
        for key in misplaced
        if key not in template.daemon_set.metadata.annotations
    ]
    return combine(findings) if findings else None


MISPLACED_ANNOTATIONS_CHECK = Check[Finding](
    "annotations", Stage.KUBELET, _take, review=lambda finding, *_: finding
)
