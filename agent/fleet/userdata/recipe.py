"""The files to lay on a new node and the services to start, whatever the format."""

import json
import re
import shlex
from collections.abc import Iterator
from enum import StrEnum
from importlib import resources

import msgspec

from agent.core import keys
from agent.inputs.settings import ENV_PREFIX, FORMAT_VERSION, Settings

UNITS = "/etc/systemd/system"
_AGENT, _INSTALLER = "nodemuster.service", "nodemuster-first-boot.service"
_CONFIG = "/etc/nodemuster/config.yaml"
_INSTALL_SCRIPT, _CONTAINER_SCRIPT = "/opt/nodemuster/first-boot.sh", "/etc/nodemuster/container.sh"


class Remover(StrEnum):
    DAEMON_SET = "daemonset"
    READINESS_CONTROLLER = "node-readiness-controller"


# node-readiness-controller manages only keys under its own prefix.
TAINTS = {
    Remover.DAEMON_SET: f"{keys.STARTUP_TAINT}:NoSchedule",
    Remover.READINESS_CONTROLLER: "readiness.k8s.io/nodemuster:NoSchedule",
}


class Kubelet(msgspec.Struct, frozen=True):
    name: str
    kubeconfig: str
    # Folders, not files: the certificate rotates, and none of it exists before the node has joined.
    credential_folders: tuple[str, ...]


KUBELETS = {
    "kubeadm": Kubelet(
        "kubeadm", "/etc/kubernetes/kubelet.conf", ("/etc/kubernetes", "/var/lib/kubelet/pki")
    ),
    **{
        name: Kubelet(
            name, f"/var/lib/rancher/{name}/agent/kubelet.kubeconfig", (f"/var/lib/rancher/{name}/agent",)
        )
        for name in ("k3s", "rke2")
    },
    # A kubeadm node that OpenYurt converts. This kubeconfig leads to YurtHub, and holds no credential.
    "openyurt": Kubelet("kubeadm", "/var/lib/openyurt/kubelet.conf", ("/var/lib/openyurt",)),
}


class Wishes(msgspec.Struct, frozen=True):
    """With neither `pip_arguments` nor `image`, the agent comes from the DaemonSet."""

    stack: str
    pool: str | None
    pip_arguments: tuple[str, ...]
    image: str | None
    kubelet: Kubelet
    remover: Remover | None
    node_name: str | None = None


class File(msgspec.Struct, frozen=True):
    """Each is root's and readable by all: the agent is not root, and none holds a secret."""

    path: str
    text: str


class Recipe(msgspec.Struct, frozen=True):
    # The environment file is the first.
    files: tuple[File, ...]
    # To enable and start.
    services: tuple[str, ...]


def recipe_for(wishes: Wishes) -> Recipe:
    files = [_environment(wishes)]
    if wishes.remover:
        files.append(_taint(wishes.kubelet, TAINTS[wishes.remover]))
    named = f"nodeName: {json.dumps(wishes.node_name)}\n" if wishes.node_name else ""
    config = File(_CONFIG, f"version: {FORMAT_VERSION}\nkubeconfig: {wishes.kubelet.kubeconfig}\n{named}")
    if wishes.pip_arguments:
        return Recipe((*files, config, *_package_files(wishes.pip_arguments)), (_INSTALLER,))
    if wishes.image:
        return Recipe((*files, config, *_image_files(wishes.image, wishes.kubelet)), (_AGENT,))
    return Recipe(tuple(files), ())


def _environment(wishes: Wishes) -> File:
    defaults = Settings()
    values = {defaults.stack_variable: wishes.stack, f"{ENV_PREFIX}POOL": wishes.pool}
    # A shell, systemd and the agent all read this quoting alike.
    escaped = {name: re.sub(r'[\\"$`]', r"\\\g<0>", value) for name, value in values.items() if value}
    return File(defaults.environment_file, "".join(f'{name}="{value}"\n' for name, value in escaped.items()))


def _taint(kubelet: Kubelet, taint: str) -> File:
    if kubelet.name != "kubeadm":
        return File(
            f"/etc/rancher/{kubelet.name}/config.yaml.d/90-nodemuster.yaml",
            f"node-taint+: {json.dumps([taint])}\n",
        )
    # Not KUBELET_EXTRA_ARGS: that is the operator's, and the package's own file would blank it.
    arguments = f"--config=/var/lib/kubelet/config.yaml --register-with-taints={taint}"
    return File(
        f"{UNITS}/kubelet.service.d/20-nodemuster.conf",
        f'[Service]\nEnvironment="KUBELET_CONFIG_ARGS={arguments}"\n',
    )


def _package_files(pip_arguments: tuple[str, ...]) -> Iterator[File]:
    unit = resources.files(__package__).joinpath(_AGENT).read_text()
    yield File(f"{UNITS}/{_AGENT}", re.sub(r"(?m)^#.*\n", "", unit))
    # A service rather than a command, so that it outlasts a missing uplink and a reboot.
    yield File(f"{UNITS}/{_INSTALLER}", _unit("Install nodemuster", _INSTALL_SCRIPT, "on-failure"))
    yield File(
        _INSTALL_SCRIPT,
        f"""#!/bin/sh
set -eu
umask 022
find_python() {{
    for python in /usr/bin/python3 /usr/bin/python3.1[1-9] /usr/local/bin/python3; do
        "$python" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && return
    done
    return 1
}}
if ! find_python; then
    if command -v apt-get >/dev/null; then
        apt-get update
        DEBIAN_FRONTEND=noninteractive apt-get install -y python3-venv
    elif command -v dnf >/dev/null; then
        dnf install -y python3.11 || dnf install -y python3
    fi
    find_python || {{ echo "nodemuster needs Python 3.11 or later, with venv" >&2; exit 1; }}
fi
"$python" -m venv --clear /opt/nodemuster/venv
/opt/nodemuster/venv/bin/pip install --no-cache-dir --disable-pip-version-check {shlex.join(pip_arguments)}
/opt/nodemuster/venv/bin/nodemuster --version
ln -sfn /opt/nodemuster/venv/bin/nodemuster /usr/local/bin/nodemuster
sync -f /opt/nodemuster
systemctl enable --now --no-block {_AGENT}
systemctl disable {_INSTALLER}
""",
    )


def _image_files(image: str, kubelet: Kubelet) -> Iterator[File]:
    folders = ("/etc/nodemuster", "/run/cloud-init")
    # The same as the DaemonSet mounts.
    kernel = (
        "/proc/cpuinfo",
        "/proc/meminfo",
        "/proc/sys/kernel",
        "/sys/bus",
        "/sys/devices",
        "/sys/firmware",
    )
    facts = (*kernel, "/etc/os-release", "/lib", *folders)
    mounts = (
        *(f"-v {path}:/host{path}:ro" for path in facts),
        *(f"-v {path}:{path}:ro" for path in (_CONFIG.rpartition("/")[0], *kubelet.credential_folders)),
        "-v /var/lib/nodemuster:/var/lib/nodemuster",
    )
    lines = " \\\n    ".join(mounts)
    yield File(f"{UNITS}/{_AGENT}", _unit("nodemuster node agent", _CONTAINER_SCRIPT, "always"))
    # The container is root only because the kubelet's credential is root's.
    yield File(
        _CONTAINER_SCRIPT,
        f"""#!/bin/sh
set -eu
engine=$(command -v podman || command -v docker) || {{ echo "found no podman or docker" >&2; exit 1; }}
mkdir -p {" ".join((*folders, *kubelet.credential_folders))} /var/lib/nodemuster
"$engine" rm --force nodemuster >/dev/null 2>&1 || true
exec "$engine" run --rm --name=nodemuster --log-driver=none --network=host --uts=host --read-only \\
    --tmpfs=/tmp --user=0 --cap-drop=all --security-opt=no-new-privileges --security-opt=label=disable \\
    {lines} \\
    --env=NODEMUSTER_HOST_ROOT=/host --env=NODEMUSTER_CONFIG={_CONFIG} \\
    {shlex.quote(image)} run --state-dir=/var/lib/nodemuster
""",
    )


def _unit(description: str, script: str, restart: str) -> str:
    """It waits for no network, since that would delay the boot. It tries again instead."""
    return f"""[Unit]
Description={description}
After=network.target
StartLimitIntervalSec=0

[Service]
ExecStart=/bin/sh {script}
Restart={restart}
RestartSec=15
SyslogIdentifier=nodemuster

[Install]
WantedBy=multi-user.target
"""
