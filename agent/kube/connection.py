"""One set of credentials, loaded and ready, which knows when it is out of date."""

import asyncio
import base64
import contextlib
import ctypes
import os
import time
from collections.abc import Iterator

from agent.core.errors import InputError
from agent.core.model.objects import Json
from agent.core.results.reasons import Code
from agent.inputs.text import read_text
from agent.kube import library
from agent.kube.errors import ApiError
from agent.kube.exec_plugin import run_plugin
from agent.kube.kubeconfig import Source, load_profile, proxy_for

_INLINE_FIELDS = ("certificate-authority", "client-certificate", "client-key")
_MFD_CLOEXEC = 1
_MIN_LIFETIME = 1.0
_MAX_TOKEN_BYTES = 2**20


class Connection:
    def __init__(
        self,
        client: "library.ApiClient",
        headers: dict[str, str],
        stamps: dict[str, object],
        lifetime: float | None,
    ) -> None:
        self.client = client
        self.server = str(client.configuration.host).rstrip("/")
        self.headers = headers
        self.in_use = 0
        self._stamps = stamps
        # Renewed a little early, and by a clock that cannot jump.
        self._expires = None if lifetime is None else time.monotonic() + max(lifetime * 0.9, _MIN_LIFETIME)

    def is_current(self) -> bool:
        if self._expires is not None and time.monotonic() >= self._expires:
            return False
        return all(_stamp(path) == stamp for path, stamp in self._stamps.items())

    def expire(self) -> None:
        self._expires = 0


def _stamp(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


async def open_connection(source: Source, *, may_prompt: bool) -> Connection:
    try:
        stamps = {path: _stamp(path) for path in source.files}
        profile = await asyncio.to_thread(load_profile, source, os.environ)
        stamps = {path: _stamp(path) for path in profile.files} | stamps
        user, lifetime = dict(profile.user), None
        if "exec" in user:
            from_plugin, lifetime = await run_plugin(user.pop("exec"), profile.cluster, may_prompt=may_prompt)
            user |= from_plugin
        if "tokenFile" in user:
            user["token"] = await asyncio.to_thread(_read_token, user.pop("tokenFile"))
        with _as_files(profile.cluster) as cluster, _as_files(user) as user:
            client, authorization = await library.connect(cluster, user, proxy_for(cluster, os.environ))
    except ApiError:
        raise
    except InputError as error:
        raise ApiError(Code.CREDENTIALS_UNAVAILABLE, str(error)) from None
    except Exception as error:
        # The library, ssl and base64 raise all manner of things for a bad kubeconfig.
        where = ", ".join(source.files) or "the pod's service account"
        raise ApiError(
            Code.CREDENTIALS_UNAVAILABLE, f"{where}: cannot load the credentials: {error}"
        ) from None
    headers = {"Authorization": authorization.strip()} if authorization else {}
    headers |= {"Impersonate-User": str(user["as"])} if "as" in user else {}
    return Connection(client, headers, stamps, lifetime)


def _read_token(path: str) -> str:
    """The library would send the final newline, and take a file in mid-rotation for no credentials."""
    token = read_text(path, _MAX_TOKEN_BYTES).strip()
    if not token:
        raise InputError(f"{path}: the token file is empty")
    return token


def _file_in_memory() -> int:
    # Not os.memfd_create, which conda's and other portable builds of Python lack.
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"credential", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


@contextlib.contextmanager
def _as_files(entry: Json) -> Iterator[Json]:
    """The ssl module loads keys only from files. These live in memory, so no key touches a disk."""
    entry = dict(entry)
    with contextlib.ExitStack() as descriptors:
        for field in _INLINE_FIELDS:
            if f"{field}-data" in entry:
                descriptor = _file_in_memory()
                descriptors.callback(os.close, descriptor)
                os.write(descriptor, base64.b64decode(entry.pop(f"{field}-data")))
                entry[field] = f"/proc/self/fd/{descriptor}"
        yield entry
