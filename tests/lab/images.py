"""Builds images with buildah, which needs no engine and no registry."""

import fcntl
import hashlib
import os
import shutil
import ssl
from pathlib import Path

from tests.lab import PROJECT
from tests.lab.debian import debian_root
from tests.lab.sandbox import require_root_and, run
from tests.lab.tools import CACHE

_BUILD_INPUTS = ("Dockerfile", ".dockerignore", "pyproject.toml", "README.md", "requirements/runtime.txt")

PAUSE = "example.invalid/pause:1"
_PAUSE_SOURCE = """
#include <signal.h>
#include <unistd.h>
int main(void) { signal(SIGTERM, _exit); for (;;) pause(); }
"""

ACTOR = "example.invalid/actor:1"
_ACTOR_SOURCE = r"""
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int main(int count, char **words) {
  const char *role = count > 1 ? words[1] : "";
  if (!strcmp(role, "exit")) { fprintf(stderr, "%s\n", words[3]); return atoi(words[2]); }
  if (!strcmp(role, "trap")) __builtin_trap();
  if (!strcmp(role, "bind")) {
    struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(atoi(words[2]))};
    if (count > 3) inet_pton(AF_INET, words[3], &any.sin_addr);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(fd, (void *)&any, sizeof any) || listen(fd, 9)) { perror("bind"); return 1; }
  }
  signal(SIGTERM, _exit);
  for (;;) pause();
}
"""


class Builder:
    """Keeps everything in its folder. Each build returns an archive that containerd can import."""

    def __init__(self, folder):
        require_root_and("buildah", "gcc", "unshare")
        self._folder = Path(folder)

    def buildah(self, *arguments):
        storage = (
            f"--root={self._folder}/store",
            f"--runroot={self._folder}/run",
            "--storage-driver=overlay",
        )
        # The overlay driver leaves a mount behind, which goes with this namespace.
        return run("unshare", "--mount", "buildah", *storage, *arguments).stdout.strip()

    def agent(self, name, project=PROJECT):
        """The project's Dockerfile, on the lab's Debian. Modules share one build of the same source."""
        inputs = [project / each for each in _BUILD_INPUTS] + sorted((project / "agent").rglob("*.*"))
        digest = hashlib.sha256(f"{name} {debian_root().stat().st_mtime}".encode())
        for path in (each for each in inputs if each.suffix != ".pyc"):
            digest.update(bytes(path.relative_to(project)) + path.read_bytes())
        stem = f"image-{name.rpartition(':')[2]}"
        cached = CACHE / f"{stem}-{digest.hexdigest()[:16]}.tar"
        with open(CACHE / f"{stem}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not cached.exists():
                for outdated in CACHE.glob(f"{stem}-*.tar"):
                    outdated.unlink()
                Path(shutil.move(self._build_agent(name, project), CACHE / f"{stem}.part")).rename(cached)
            return Path(shutil.copy(cached, self._folder))

    def _build_agent(self, name, project):
        base = self._from_scratch("localhost/base", debian_root(), "/")
        # pip must trust what this machine trusts.
        trusted = os.environ.get("PIP_CERT") or ssl.get_default_verify_paths().cafile
        self.buildah(
            "bud",
            "--isolation=chroot",
            "--pull-never",
            "--format=docker",
            f"--build-arg=BASE={base}",
            f"--volume={os.path.realpath(trusted)}:/etc/ssl/certs/ca-certificates.crt:ro",
            f"--tag={name}",
            project,
        )
        return self._archive(name)

    def pause(self):
        """A program that waits: the pod sandbox, and a stand-in for any workload."""
        run("gcc", "-static", "-x", "c", "-", "-o", self._folder / "pause", input=_PAUSE_SOURCE)
        self._from_scratch(PAUSE, self._folder / "pause", "/pause", '--entrypoint=["/pause"]')
        return self._archive(PAUSE)

    def actor(self):
        """A program that waits, or fails as its arguments say. /foreign is the same for another CPU."""
        root = self._folder / "actor-root"
        root.mkdir()
        run("gcc", "-static", "-x", "c", "-", "-o", root / "actor", input=_ACTOR_SOURCE)
        program = (root / "actor").read_bytes()
        # The ELF header's machine field, set to one for which nobody registers an emulator.
        (root / "foreign").write_bytes(program[:18] + b"\x4b\x00" + program[20:])
        (root / "foreign").chmod(0o755)
        self._from_scratch(ACTOR, root, "/", '--entrypoint=["/actor"]')
        return self._archive(ACTOR)

    def _from_scratch(self, name, source, target, *config):
        container = self.buildah("from", "scratch")
        self.buildah("copy", container, source, target)
        self.buildah("config", *config, container)
        self.buildah("commit", "--rm", container, name)
        return name

    def _archive(self, name):
        archive = self._folder / f"{name.rpartition('/')[2].partition(':')[0]}.tar"
        self.buildah("push", name, f"docker-archive:{archive}:{name}")
        return archive
