"""DaemonSets that depend on a path or a port of the host, and what each host must be given for them."""

import contextlib
import socket

from tests.lab.daemon_cases import TIER, actor, mounting
from tests.lab.objects import daemon_set, pool

FOLDER = "/var/lib/cases"
SETUP = (
    f"mkdir -p {FOLDER}/folder {FOLDER}/frozen",
    f"touch {FOLDER}/file",
    f"ln -s {FOLDER}/folder {FOLDER}/link",
    f"mknod {FOLDER}/char c 1 3",
    f"mknod {FOLDER}/block b 7 0 || true",
    f"""python3 -c 'import os, stat; os.mknod("{FOLDER}/socket", stat.S_IFSOCK)'""",
    f"mount -t tmpfs -o ro tmpfs {FOLDER}/frozen",
)
# By name: the path, its type, and whether the pod runs.
PATHS = {
    "folder": ("folder", "Directory", True),
    "folder-by-link": ("link", "Directory", True),
    "folder-missing": ("absent", "Directory", False),
    "folder-is-file": ("file", "Directory", False),
    "folder-made": ("new/deep", "DirectoryOrCreate", True),
    "folder-made-on-file": ("file", "DirectoryOrCreate", False),
    "folder-made-below-file": ("file/below", "DirectoryOrCreate", False),
    "folder-made-read-only": ("frozen/new", "DirectoryOrCreate", False),
    "folder-there-read-only": ("frozen", "DirectoryOrCreate", True),
    "file": ("file", "File", True),
    "file-missing": ("absent", "File", False),
    "file-is-folder": ("folder", "File", False),
    "file-is-socket": ("socket", "File", False),
    "file-made": ("folder/new", "FileOrCreate", True),
    "file-made-without-folder": ("absent/new", "FileOrCreate", False),
    "file-made-read-only": ("frozen/file", "FileOrCreate", False),
    "socket": ("socket", "Socket", True),
    "socket-is-file": ("file", "Socket", False),
    "char": ("char", "CharDevice", True),
    "char-is-block": ("block", "CharDevice", False),
    "block": ("block", "BlockDevice", True),
    "block-missing": ("absent", "BlockDevice", False),
    "untyped-file": ("file", "", True),
    "untyped-missing": ("untyped", "", True),
    "untyped-read-only": ("frozen/untyped", "", False),
}
# By name: what the host holds, what the daemon binds, whether it has the host's network, and whether it runs.
PORTS = {
    "port-free": (None, "0.0.0.0", True, True),
    "port-held": ((socket.SOCK_STREAM, "0.0.0.0"), "0.0.0.0", True, False),
    "port-held-on-loopback": ((socket.SOCK_STREAM, "127.0.0.1"), "0.0.0.0", True, False),
    "port-held-elsewhere": ((socket.SOCK_STREAM, "127.0.0.1"), "127.0.0.2", True, True),
    "port-held-for-udp": ((socket.SOCK_DGRAM, "0.0.0.0"), "0.0.0.0", True, True),
    "port-forwarded": ((socket.SOCK_STREAM, "0.0.0.0"), "0.0.0.0", False, True),
}
_NUMBERS = {name: 9300 + index for index, name in enumerate(PORTS)}
RUNS = {name: case[-1] for name, case in (PATHS | PORTS).items()}


@contextlib.contextmanager
def ports_held():
    with contextlib.ExitStack() as stack:
        for name, (held, *_) in PORTS.items():
            if held:
                holder = stack.enter_context(socket.socket(type=held[0]))
                holder.bind((held[1], _NUMBERS[name]))
                if held[0] == socket.SOCK_STREAM:
                    holder.listen()
        yield


def manifests():
    """Each daemon waits for the label TIER, and has a Pool of the same name."""
    specs = {}
    for name, (path, type_, _) in PATHS.items():
        volume = mounting(hostPath={"path": f"{FOLDER}/{path}", "type": type_})
        mounts = [each | {"readOnly": True} for each in volume["main"]["volumeMounts"]]
        specs[name] = {"containers": [actor(volumeMounts=mounts)], "volumes": volume["volumes"]}
    for name, (_, address, host_network, _) in PORTS.items():
        number = _NUMBERS[name]
        ports = [{"containerPort": number, "hostPort": number, "hostIP": address}]
        specs[name] = {
            "containers": [actor("bind", str(number), address, ports=ports)],
            "hostNetwork": host_network,
        }
    for name, spec in specs.items():
        yield daemon_set(name, nodeSelector=TIER, terminationGracePeriodSeconds=1, **spec)
        yield pool(name, requires=[name], labels=TIER)


def admitted(pools):
    return {each["name"]: each["admitted"] == "yes" for each in pools}
