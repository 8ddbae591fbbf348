"""Bounded reads of the host's files, below a root folder."""

import errno
import os
import stat

BOOT_ID = "proc/sys/kernel/random/boot_id"
MAX_READ = 64 * 2**10
_MAX_LINKS = 40
_MAX_ENTRIES = 10_000


class HostRoot:
    """None means that a file is not there. Any other failure raises OSError, and makes the probe unknown."""

    def __init__(self, folder: str = "/") -> None:
        self._folder = os.path.abspath(folder)

    @property
    def is_own(self) -> bool:
        return self._folder == "/"

    @property
    def is_image(self) -> bool:
        """In a pod, `/` holds the agent's image. Only its /proc and /sys are the host's."""
        return self.is_own and bool(os.environ.get("KUBERNETES_SERVICE_HOST"))

    def has_this_kernel(self) -> bool:
        """Whether what the agent's own process sees also holds for this host: not so for a copied tree."""
        return self.is_own or (self.text(BOOT_ID) or "unknown") == HostRoot().text(BOOT_ID)

    def process_file(self, name: str, size: int) -> bytes:
        """The start of a file about a process on this host. qemu rewrites those of `self`, but not these."""
        if self.has_this_kernel():
            return HostRoot().head(f"proc/thread-self/{name}", size) or b""
        return self.head(f"proc/self/{name}", size) or b""

    def resolve(self, path: str) -> str:
        """Follow symlinks as if the root were `/`."""
        if self.is_own:
            return "/" + path.lstrip("/")
        resolved: list[str] = []
        pending, links = path.split("/")[::-1], 0
        while pending:
            part = pending.pop()
            if part == "..":
                del resolved[-1:]
            elif part not in ("", "."):
                candidate = os.path.join(self._folder, *resolved, part)
                if not os.path.islink(candidate):
                    resolved.append(part)
                    continue
                links += 1
                if links > _MAX_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), candidate)
                target = os.readlink(candidate)
                resolved = [] if target.startswith("/") else resolved
                pending += target.split("/")[::-1]
        return os.path.join(self._folder, *resolved)

    def head(self, path: str, size: int) -> bytes | None:
        """At most the first `size` bytes."""
        resolved = self.resolve(path)
        try:
            # Without O_NONBLOCK, opening a FIFO would hang.
            descriptor = os.open(resolved, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        except (FileNotFoundError, NotADirectoryError):
            return None
        try:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise OSError(errno.EINVAL, "Not a regular file", resolved)
            data = bytearray()
            while len(data) < size and (chunk := os.read(descriptor, min(size - len(data), MAX_READ))):
                data += chunk
            return bytes(data)
        except OSError as error:
            # A failed read does not name its file.
            raise OSError(error.errno, error.strerror, resolved) from None
        finally:
            os.close(descriptor)

    def read(self, path: str, limit: int = MAX_READ) -> bytes | None:
        data = self.head(path, limit + 1)
        if data is not None and len(data) > limit:
            raise OSError(errno.EFBIG, f"Larger than the limit of {limit // 1024} KiB", self.resolve(path))
        return data

    def text(self, path: str, limit: int = MAX_READ) -> str | None:
        """Without surrounding white space, or the NUL that ends a device tree's strings."""
        data = self.read(path, limit)
        return None if data is None else data.decode(errors="replace").strip("\0 \t\r\n\ufeff")

    def entries(self, path: str) -> list[str] | None:
        try:
            return sorted(os.listdir(self.resolve(path)))[:_MAX_ENTRIES]
        except (FileNotFoundError, NotADirectoryError):
            return None
