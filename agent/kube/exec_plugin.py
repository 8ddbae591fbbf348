"""Runs a kubeconfig's credential plug-in. The library's own runner has no deadline and cannot end one."""

import asyncio
import base64
import contextlib
import os
import signal
import sys
import time
from datetime import datetime

import msgspec

from agent.core.errors import printable
from agent.core.model.objects import Json
from agent.core.results.reasons import Code
from agent.kube.errors import ApiError

PLUGIN_SECONDS = 30.0
_LOGIN_SECONDS = 300.0
# For the last output of a plug-in that has exited, while a helper of its own keeps the pipes open.
_LINGER_SECONDS = 1.0
MAX_OUTPUT_BYTES = 2**20


class _Variable(msgspec.Struct):
    name: str
    value: str


class _Plugin(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    provide_cluster_info: bool = False
    interactive_mode: str = "IfAvailable"
    install_hint: str = ""


class _Credential(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _Output(msgspec.Struct):
    status: _Credential


async def run_plugin(config: Json, cluster: Json, *, may_prompt: bool) -> tuple[Json, float | None]:
    """The fields of a kubeconfig user, and for how many seconds they hold."""
    plugin = msgspec.convert(config, _Plugin)
    interactive = may_prompt and plugin.interactive_mode != "Never" and sys.stdin.isatty()
    spec = {"interactive": interactive} | ({"cluster": cluster} if plugin.provide_cluster_info else {})
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    environ = {
        **os.environ,
        **{each.name: each.value for each in plugin.env or ()},
        "KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode(),
    }
    output = await _run(plugin, environ, interactive)
    try:
        credential = msgspec.json.decode(output, type=_Output).status
    except (msgspec.DecodeError, UnicodeError):
        raise _failure(plugin, "printed no ExecCredential") from None
    if not credential.token and not (credential.client_certificate_data and credential.client_key_data):
        raise _failure(plugin, "printed neither a token nor a certificate with its key")
    user = {
        "token": credential.token,
        "client-certificate-data": base64.b64encode(credential.client_certificate_data.encode()).decode(),
        "client-key-data": base64.b64encode(credential.client_key_data.encode()).decode(),
    }
    expires = credential.expiration_timestamp
    lifetime = expires.timestamp() - time.time() if expires else None
    return {key: value for key, value in user.items() if value}, lifetime


class _Capture(asyncio.SubprocessProtocol):
    """asyncio's own Process waits for the pipes, which a plug-in's helper can hold open for ever."""

    def __init__(self) -> None:
        self.output = {1: bytearray(), 2: bytearray()}
        self.is_too_long = False
        self.exited, self.finished = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if len(self.output[fd]) + len(data) > MAX_OUTPUT_BYTES:
            self.is_too_long = True
            self.finished.set()
        else:
            self.output[fd] += data

    def process_exited(self) -> None:
        self.exited.set()
        asyncio.get_running_loop().call_later(_LINGER_SECONDS, self.finished.set)

    def connection_lost(self, exc: Exception | None) -> None:
        self.finished.set()


async def _run(plugin: _Plugin, environ: dict[str, str], interactive: bool) -> bytes:
    try:
        process, capture = await asyncio.get_running_loop().subprocess_exec(
            _Capture,
            plugin.command,
            *plugin.args or (),
            env=environ,
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stderr=None if interactive else asyncio.subprocess.PIPE,
            # Its own process group, so that its children end with it. A prompt needs the terminal's.
            start_new_session=not interactive,
        )
    except OSError as error:
        raise _failure(plugin, f"cannot be run: {error.strerror}. {plugin.install_hint}".strip()) from None
    seconds = _LOGIN_SECONDS if interactive else PLUGIN_SECONDS
    try:
        await asyncio.wait_for(capture.finished.wait(), seconds)
    except TimeoutError:
        raise _failure(plugin, f"gave no answer in {seconds:g} s") from None
    finally:
        if process.get_returncode() is None:
            with contextlib.suppress(ProcessLookupError, TimeoutError):
                (os.kill if interactive else os.killpg)(process.get_pid(), signal.SIGKILL)
                await asyncio.wait_for(capture.exited.wait(), seconds)
        process.close()
    if capture.is_too_long:
        raise _failure(plugin, f"printed more than the limit of {MAX_OUTPUT_BYTES // 2**20} MiB")
    if status := process.get_returncode():
        complaint = capture.output[2].decode(errors="replace").strip()[-300:]
        raise _failure(plugin, f"exited with {status}: {complaint}")
    return bytes(capture.output[1])


def _failure(plugin: _Plugin, what: str) -> ApiError:
    return ApiError(
        Code.CREDENTIALS_UNAVAILABLE, printable(f"the credential plug-in {plugin.command} {what}")
    )
