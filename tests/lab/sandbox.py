"""Namespaces and cgroups in which a kubelet or systemd can run without changing this machine. Needs root."""

import contextlib
import ctypes
import os
import shlex
import shutil
import subprocess
import uuid
from pathlib import Path

import psutil
import pytest

from tests.lab.processes import kill, spawn
from tests.lab.waiting import wait_for

HOST_IP = "192.0.2.10"
_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_root_and(*programs):
    if os.geteuid() != 0:
        unavailable("needs root")
    if missing := [each for each in programs if not shutil.which(each)]:
        unavailable(f"needs {', '.join(missing)}; see .ci/packages")


def run(*command, check=True, **options):
    options = {"stdin": subprocess.DEVNULL, **options} if "input" not in options else options
    result = subprocess.run(
        [str(part) for part in command], capture_output=True, text=True, check=False, timeout=900, **options
    )
    assert not (check and result.returncode), f"{command}\n{result.stdout[-3000:]}\n{result.stderr[-3000:]}"
    return result


@contextlib.contextmanager
def closed_network():
    """Moves this thread, and all that it starts, to a network where HOST_IP is all there is."""
    with open("/proc/thread-self/ns/net") as original:
        assert _libc.unshare(_CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        try:
            setup = (
                "link set lo up",
                "link add eth0 type veth peer name veth-nowhere",
                f"address add {HOST_IP}/24 dev eth0",
                "link set veth-nowhere up",
                "link set eth0 up",
                "route add default via 192.0.2.1",
            )
            run("ip", "-batch", "-", input="\n".join(setup) + "\n")
            yield
        finally:
            assert _libc.setns(original.fileno(), _CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())


def own_cgroups():
    """Where to make a cgroup in each hierarchy, by the hierarchy's mount point and how to mount it again."""
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    found = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        for _, point, kind, options, *_ in mounts:
            if kind == "cgroup" and set(controllers.split(",")) <= set(options.split(",")):
                found[point, f"-t cgroup -o {controllers}"] = Path(point + path)
            elif kind == "cgroup2" and not controllers:
                # A v2 cgroup with processes in it gives its children no controllers, so a sibling is made.
                own = Path(point + path)
                found[point, "-t cgroup2"] = next(filter(delegates_memory, (own, *own.parents)), own)
    return found


def delegates_memory(cgroup):
    control = cgroup / "cgroup.subtree_control"
    return control.exists() and "memory" in control.read_text().split()


class Sandbox:
    """Runs a shell script as PID 1, with mounts, cgroups and a host name of its own."""

    def __init__(self, script, log, hostname):
        assert "veth-nowhere" in psutil.net_if_addrs(), "use closed_network()"
        self.log, self._script, self._hostname = log, script, hostname
        name = f"nodemuster-lab-{uuid.uuid4().hex[:8]}"
        self._cgroups = {mount: folder / name for mount, folder in own_cgroups().items()}
        self.process = None

    def start(self):
        for folder in self._cgroups.values():
            folder.mkdir()
            for name in ("cpuset.cpus", "cpuset.mems"):
                if (folder / name).exists():
                    (folder / name).write_text((folder.parent / name).read_text())
        join = "".join(f"echo $$ >{shlex.quote(str(each))}/cgroup.procs\n" for each in self._cgroups.values())
        private = (
            f"hostname {self._hostname}",
            "umount --lazy /sys",
            "mount -t sysfs sysfs /sys",
            "mount -t tmpfs tmpfs /sys/fs/cgroup",
            *(f"mkdir -p {point}; mount {how} cgroup {point}" for point, how in self._cgroups),
            "mount -t tmpfs tmpfs /run",
        )
        unshare = "unshare --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc"
        inner = shlex.quote("\n".join((*private, self._script)))
        self.process = spawn(["sh", "-ec", f"{join}exec {unshare} sh -ec {inner}"], self.log)

    def descendant(self, name):
        def find():
            assert self.process.poll() is None, self.log.read_text()
            with contextlib.suppress(psutil.NoSuchProcess):
                children = psutil.Process(self.process.pid).children(recursive=True)
                return next((each.pid for each in children if each.name() == name), None)

        return wait_for(find, f"the process {name}", detail=self.log.read_text)

    def stop(self):
        """With PID 1 go all processes, and with them the mounts."""
        kill(self.process)
        self.process = None
        for top in self._cgroups.values():
            wait_for(lambda top=top: _remove_cgroup(top), f"{top} to be empty")


def _remove_cgroup(top):
    with contextlib.suppress(OSError):
        for folder, _, _ in os.walk(top, topdown=False):
            os.rmdir(folder)
    return not top.exists()
