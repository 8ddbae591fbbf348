"""Every hostPath that a container mounts, by the kubelet's rules for its type."""

import posixpath
import re
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from agent.core.checks.check import POD_SPEC, Check, Reads, Stage, Template
from agent.core.checks.targeting import Placement, place
from agent.core.errors import require_choice
from agent.core.model.daemons import Daemon
from agent.core.model.nodes import NodeView
from agent.core.model.objects import Wire
from agent.core.model.questions import PathState, Topic, as_member
from agent.core.results.reasons import FINE, Code, Finding, Reason, combine, no, not_read, skipped, warning

_NAME = "host-paths"
_TYPES = ("", "DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice")
# So many daemons mount these that it says nothing about what they put there.
_GENERAL = "/ /dev /etc /home /mnt /opt /proc /run /sys /tmp /usr /var /var/lib /var/lib/kubelet /var/log"
_NOUNS = {
    "Directory": "a folder",
    "File": "a file",
    "Socket": "a socket",
    "CharDevice": "a character device",
    "BlockDevice": "a block device",
    "Pipe": "a pipe",
}


class HostPath(msgspec.Struct, frozen=True, gc=False):
    path: str
    type: str
    is_writable: bool = False


class HostPaths(msgspec.Struct, frozen=True):
    paths: tuple[HostPath, ...]
    # Every daemon of the catalog, since one of them may create a path.
    neighbours: tuple[Daemon, ...] = ()


class _Source(Wire, frozen=True):
    path: str = ""
    type: str = ""


class _Volume(Wire, frozen=True):
    name: str = ""
    host_path: _Source | None = None


class _Mount(Wire, frozen=True):
    name: str = ""
    read_only: bool = False


class _Container(Wire, frozen=True):
    volume_mounts: tuple[_Mount, ...] = ()


class _Pod(Wire, frozen=True):
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    volumes: tuple[_Volume, ...] = ()


def _take(template: Template) -> HostPaths | None:
    pod, paths = template.pick(_Pod), []
    mounts = [mount for each in (*pod.init_containers, *pod.containers) for mount in each.volume_mounts]
    for index, volume in enumerate(pod.volumes):
        own = [mount for mount in mounts if mount.name == volume.name]
        # The kubelet does not set up a volume that no container mounts.
        if (source := volume.host_path) and own:
            require_choice((*POD_SPEC, "volumes", index, "hostPath", "type"), source.type, _TYPES)
            paths.append(
                HostPath(
                    posixpath.normpath(source.path), source.type, not all(each.read_only for each in own)
                )
            )
    return HostPaths(tuple(paths)) if paths else None


def path_fault(wanted: HostPath, state: PathState) -> Reason | None:
    """Without a type the kubelet checks nothing, and the runtime makes a missing path a folder."""
    kind, path = wanted.type.removesuffix("OrCreate"), wanted.path
    if state.exists:
        if kind in ("", state):
            return None
        return Reason(
            Code.HOST_PATH_WRONG_TYPE, f"{path} must be {_NOUNS[kind]}; on this node it is {_NOUNS[state]}"
        )
    if kind == wanted.type and kind:
        return Reason(Code.HOST_PATH_MISSING, f"{path} must be {_NOUNS[kind]}; this node has nothing there")
    obstacle = {
        PathState.MISSING_READ_ONLY: "its file system is read-only",
        PathState.BELOW_A_FILE: "a part of it is a file",
        PathState.MISSING_WITH_FOLDER: "its folder is missing too" if kind == "File" else None,
    }.get(state)
    return (
        Reason(
            Code.HOST_PATH_MISSING, f"{path} is missing on this node and cannot be created, since {obstacle}"
        )
        if obstacle
        else None
    )


def _canonical(path: str) -> str:
    return re.sub(r"^/var/run(?=/|$)", "/run", path)


def _creates(theirs: HostPath, wanted: HostPath) -> bool:
    """Whether mounting `theirs` makes what `wanted` lacks, or gives a program the folder to make it in."""
    made, path, kind = _canonical(theirs.path), _canonical(wanted.path), wanted.type
    if kind == "FileOrCreate":
        path, kind = posixpath.dirname(path), "Directory"
    if (
        theirs.type in ("", "DirectoryOrCreate")
        and kind in ("", "Directory")
        and f"{made}/".startswith(f"{path}/")
    ):
        return True
    if made == path:
        return (theirs.type, kind) == ("FileOrCreate", "File")
    return theirs.is_writable and path.startswith(f"{made}/") and made not in _GENERAL.split()


def creator_of(
    wanted: HostPath, daemon: Daemon, neighbours: Iterable[Daemon], node: NodeView
) -> Daemon | None:
    for other in neighbours:
        theirs = HOST_PATHS_CHECK.value_of(other) if other.ref != daemon.ref else None
        if (
            theirs
            and any(_creates(each, wanted) for each in theirs.paths)
            and place(other, node) is Placement.STARTS
        ):
            return other
    return None


def _check_path(wanted: HostPath, mounted: HostPaths, daemon: Daemon, node: NodeView) -> Finding:
    state = as_member(PathState, node.answers.get(Topic.PATH.about(wanted.path)))
    if state is None:
        return not_read(node.answers_gap) if node.answers_gap else skipped(_NAME)
    if (fault := path_fault(wanted, state)) is None:
        return FINE
    if state in (PathState.MISSING, PathState.MISSING_WITH_FOLDER):
        # The kubelet tries all volumes again, so one of the pod's own can make the folder for another.
        if any(_creates(replace(each, is_writable=False), wanted) for each in mounted.paths):
            return FINE
        if creator := creator_of(wanted, daemon, mounted.neighbours, node):
            return warning(fault.code, f"its hostPath {fault.message}, but {creator.ref} may create it")
    return no(
        fault.code,
        f"its hostPath {fault.message}. Provide it on the host, or correct the volume's path or type",
    )


HOST_PATHS_CHECK: Check[HostPaths] = Check(
    _NAME,
    Stage.KUBELET,
    _take,
    reads=lambda mounted: Reads(questions=tuple(Topic.PATH.about(each.path) for each in mounted.paths)),
    judge=lambda mounted, daemon, node: combine(
        [_check_path(each, mounted, daemon, node) for each in mounted.paths]
    ),
    amend=lambda mounted, daemon, objects: HOST_PATHS_CHECK.with_value(
        daemon, replace(mounted, neighbours=objects.daemons)
    ),
    on_host=True,
)
