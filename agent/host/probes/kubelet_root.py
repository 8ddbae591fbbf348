"""Whether a folder is the kubelet's root, where it keeps its pods' volumes and looks for plug-ins."""

import contextlib
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from weakref import WeakKeyDictionary

from agent.core.model.questions import DEFAULT_KUBELET_ROOT, HIDDEN, YES, Topic
from agent.host.probes.probe import Answerer
from agent.host.root import HostRoot
from agent.host.view import HostView

_SNAP_COMMON = "/var/snap/microk8s/common"
# Of k0s, MicroK8s, early k3s and KubeEdge.
_OTHER_ROOTS = (
    "/var/lib/k0s/kubelet",
    f"{_SNAP_COMMON}/var/lib/kubelet",
    "/var/lib/rancher/k3s/agent/kubelet",
    "/var/lib/edged",
)
_FILES_OF_FLAGS = (
    "var/snap/microk8s/current/args/kubelet",
    "etc/default/kubelet",
    "etc/sysconfig/kubelet",
    "var/lib/kubelet/kubeadm-flags.env",
    *(f"etc/rancher/{name}/config.yaml" for name in ("k3s", "rke2")),
    *(
        f"etc/systemd/system/{name}.service"
        for name in ("kubelet", "k3s", "k3s-agent", "k0sworker", "k0scontroller")
    ),
)
# What systemd and k3s read in a file's `.d` folder. A backup beside them does not count.
_DROP_INS = (".conf", ".yaml", ".yml")
_FLAG = re.compile(r"""(?m)^(?![ \t]*[#;])(?:(?![ \t]#).)*?root-dir[=\s]+["']?(/[^\s"',\]\\]{1,200})""")
_OF_A_POD = re.compile(r"(/.{1,200}?)/pods/[0-9a-f-]{32,36}/")
# Each folder is asked about alone, so that one below a hung mount holds up no other.
_FOUND = WeakKeyDictionary[HostView, str | None]()


def _in_flags(text: str | None) -> str | None:
    found = _FLAG.findall(re.sub(r"\$\{?SNAP_COMMON\}?", _SNAP_COMMON, text or ""))
    return posixpath.normpath(found[-1]) if found else None


def _of_process(root: HostRoot) -> str | None:
    """The oldest kubelet is the host's own. A later one may be in a container."""
    for process in sorted(filter(str.isdigit, root.entries("proc") or ()), key=int):
        with contextlib.suppress(OSError):
            command = (root.head(f"proc/{process}/cmdline", 2**14) or b"").decode(errors="replace")
            if posixpath.basename(command.partition("\0")[0]) == "kubelet":
                given = re.findall(r"\0--root-dir[=\0](/[^\0]{1,200})", command)
                return posixpath.normpath(given[-1]) if given else DEFAULT_KUBELET_ROOT
    return None


def _of_pods(paths: Iterable[str]) -> str | None:
    roots = Counter(found[1] for each in paths if (found := _OF_A_POD.match(each)))
    return max(roots, key=roots.__getitem__, default=None)


def _configured(root: HostRoot) -> Iterator[str | None]:
    """The last drop-in overrides the earlier ones and their file."""
    paths = []
    for file in _FILES_OF_FLAGS:
        with contextlib.suppress(OSError):
            names = sorted(root.entries(f"{file}.d") or (), reverse=True)
            paths += [f"{file}.d/{name}" for name in names if name.endswith(_DROP_INS)]
        paths.append(file)
    for path in paths:
        with contextlib.suppress(OSError):
            yield _in_flags(root.text(path))


def _in_use(root: HostRoot) -> str | None:
    """Only a kubelet puts `pods` in its folder. Where there are several, any of them may be left over."""
    places = {root.resolve(f"{each}/pods"): each for each in (DEFAULT_KUBELET_ROOT, *_OTHER_ROOTS)}
    used = {os.path.realpath(pods): each for pods, each in places.items() if os.path.isdir(pods)}
    return used.popitem()[1] if len(used) == 1 else None


def _seen_on_host(view: HostView) -> str | None:
    files, mounts = view.files, view.host_mounts or (view.own_mounts if view.files.is_own else ())
    return (
        _of_process(files)
        or _of_pods(each.point for each in mounts)
        or next(filter(None, _configured(files)), None)
        or _in_use(files)
    )


def _is_same(view: HostView, asked: str, real: str) -> bool:
    """Through a symlink or a bind mount too."""
    first, second = view.files.resolve(asked), view.files.resolve(real)
    with contextlib.suppress(OSError):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


def _seen_from_pod(view: HostView, asked: str) -> str:
    """A pod's /etc/hosts is below the root. The mount table gives that path within its file system."""
    own = _of_pods(each.source for each in view.own_mounts if each.point == "/etc/hosts")
    if own is None or not view.is_live:
        return HIDDEN
    real = next((each for each in _OTHER_ROOTS if own.endswith(each.removeprefix("/var"))), None)
    if real is not None:
        return YES if asked == real else f"={real}"
    # Anything else may be a disk of its own, or the target of a link.
    return YES if own.endswith(asked) or own == asked.removeprefix("/var") else HIDDEN


def _answer(view: HostView, folders: Sequence[str]) -> dict[str, str]:
    answers = dict.fromkeys(folders, HIDDEN)
    with contextlib.suppress(OSError, ValueError):
        if view not in _FOUND:
            _FOUND[view] = _seen_on_host(view) if view.sees_files or not view.is_live else None
        real = _FOUND[view]
        for each in folders:
            if real is None:
                answers[each] = _seen_from_pod(view, each)
            else:
                answers[each] = YES if _is_same(view, each, real) else f"={real}"
    return answers


KUBELET_ROOT_PROBE = Answerer(Topic.KUBELET_ROOT, _answer, is_about_paths=True)
