"""What a pod's status says about why it is not Ready."""

from agent.core.model.objects import ContainerStatus, Pod, StateDetail, find_condition
from agent.core.results.reasons import Code, Reason

_IMAGE_TROUBLE = (
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "ImageInspectError",
)
_SIGILL_EXIT = 128 + 4
_MAX_QUOTED = 300


def diagnose(pod: Pod) -> Reason:
    return failure_of(pod) or Reason(Code.POD_NOT_READY, f"pod {pod.metadata.name} is not Ready yet")


def failure_of(pod: Pod) -> Reason | None:
    """None for a pod that is only starting.

    Messages leave out restart counts and back-off times. They go into the Node's condition, and each change
    to that is a write.
    """
    name, status = f"pod {pod.metadata.name}", pod.status
    scheduled = find_condition(status.conditions, "PodScheduled")
    if scheduled and scheduled.status == "False":
        return Reason(
            Code.POD_UNSCHEDULABLE,
            f"{name} cannot be scheduled: {_short(scheduled.message or scheduled.reason)}",
        )
    if status.phase == "Failed" and status.reason:
        return Reason(Code.POD_NOT_READY, f"{name} failed: {status.reason} {_short(status.message)}".rstrip())
    for container in (*status.init_container_statuses, *status.container_statuses):
        if not container.ready and (trouble := _container_trouble(container)):
            return trouble.about(f"{name}, container {container.name}")
    return None


def _container_trouble(container: ContainerStatus) -> Reason | None:
    waiting = container.state.waiting or StateDetail()
    ended = container.state.terminated or container.last_state.terminated or StateDetail()
    said = f"{waiting.message} {ended.message}".lower()
    if "exec format error" in said:
        return Reason(
            Code.POD_EXEC_FORMAT, f"exec format error: {container.image} is built for another architecture"
        )
    if waiting.reason in _IMAGE_TROUBLE:
        hint = ", which has no build for this platform" if "no match for platform" in said else ""
        return Reason(Code.POD_IMAGE_PULL, f"image pull fails for {container.image}{hint}")
    if ended.exit_code == _SIGILL_EXIT:
        return Reason(
            Code.POD_ILLEGAL_INSTRUCTION,
            f"exit code {_SIGILL_EXIT}, an illegal instruction: "
            "the binary probably needs a CPU feature that this node lacks",
        )
    if ended.exit_code or waiting.reason == "CrashLoopBackOff":
        cause = f" ({ended.reason})" if ended.reason not in ("", "Error") else ""
        hint = (
            "; if its log says exec format error, the image is for another architecture"
            if ended.exit_code == 255
            else ""
        )
        return Reason(Code.POD_CRASH_LOOP, f"crash loop, last exit code {ended.exit_code}{cause}{hint}")
    if waiting.reason not in ("", "ContainerCreating", "PodInitializing"):
        return Reason(Code.POD_NOT_READY, f"{waiting.reason} {_short(waiting.message)}".rstrip())
    return None


def _short(text: str) -> str:
    return text if len(text) <= _MAX_QUOTED else text[:_MAX_QUOTED] + "..."
