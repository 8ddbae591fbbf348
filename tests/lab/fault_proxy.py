"""Stands between an agent and the real API server, and breaks what a test tells it to."""

import asyncio
import contextlib
import json
import re
import ssl
import threading
import time
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from tests.lab.processes import reserve_port
from tests.lab.waiting import DEADLINE_SECONDS, wait_for

PORTAL_PAGE = b"<!DOCTYPE html><html><body>Sign in to use this network</body></html>"


@dataclass
class Call:
    """One request. `verb` is list, probe, watch, get, patch or post. `resource` is like nodes/status."""

    verb: str
    resource: str
    query: dict
    headers: dict
    body: object
    time: float = field(default_factory=time.monotonic)
    status: int = 0
    # What went back, before any compression.
    size: int = 0
    was_broken: bool = False

    @property
    def is_write(self):
        return self.verb in ("patch", "post")


def _call_from(request, body):
    parts = request.path.strip("/").split("/")[2 if request.path.startswith("/api/") else 3 :]
    plural, *rest = (parts[2:] if parts[:1] == ["namespaces"] and parts[2:] else parts) or [request.path]
    reading = "watch" if request.query.get("watch") else "get" if rest else "list"
    # Such a list asks only for the cluster's revision, and is always empty.
    if reading == "list" and re.search(
        "no-such-label|metadata.name=-(,|$)", ",".join(request.query.values())
    ):
        reading = "probe"
    verb = reading if request.method == "GET" else request.method.lower()
    resource = "/".join((plural, *rest[1:]))
    return Call(verb, resource, dict(request.query), dict(request.headers), json.loads(body or "null"))


def status_body(code, message="injected"):
    return {"kind": "Status", "apiVersion": "v1", "metadata": {}, "code": code, "message": message}


def answer(code, body=None, content_type="application/json", headers=None):
    """A fault: this answer, by default a Status as the API server gives."""
    body = status_body(code) if body is None else body
    data = body if isinstance(body, bytes) else json.dumps(body).encode()

    async def fault(request, forward):
        return web.Response(status=code, body=data, content_type=content_type, headers=headers)

    return fault


def error_event(code):
    """A fault: a watch that is accepted, and then fails."""
    return answer(200, json.dumps({"type": "ERROR", "object": status_body(code)}).encode() + b"\n")


def portal(code):
    return answer(code, PORTAL_PAGE, "text/html")


def endless(start):
    """A fault: an answer that begins so, and has neither a newline nor an end."""

    async def fault(request, forward):
        response = await _begin(request)
        await response.write(start)
        while True:
            await response.write(b"x" * 2**20)
            # A write to a connection that is gone does not always yield.
            await asyncio.sleep(0)

    return fault


async def cut_short(request, forward):
    """A fault: the connection breaks in the middle of the answer."""
    response = await _begin(request)
    await response.write(b'{"type": "MODIFIED", "object": {"metad')
    request.transport.close()
    return response


async def no_answer(request, forward):
    await asyncio.Event().wait()


async def silent_stream(request, forward):
    await _begin(request)
    await asyncio.Event().wait()


async def lost_answer(request, forward):
    """A fault: the API server does what was asked, but the client never learns of it."""
    async with forward() as upstream:
        await upstream.read()
    request.transport.abort()
    return web.Response()


def abort(transport):
    # On Python 3.11.2, which Debian 12 ships, a TLS transport that was closed twice cannot be aborted.
    with contextlib.suppress(AttributeError):
        transport.abort()


async def _begin(request):
    response = web.StreamResponse(headers={"Content-Type": "application/json"})
    await response.prepare(request)
    return response


class FaultProxy:
    """It ends TLS with a certificate from the cluster's CA, so clients must use a token."""

    def __init__(self, plane, folder, *, address="127.0.0.1"):
        self._plane, self._folder, self._address = plane, folder, address
        self.port = reserve_port()
        self.server = f"https://{address}:{self.port}"
        self.kubeconfig = self.kubeconfig_for({"token": plane.tokens["admin"]})
        self.calls = []
        self._rules = []
        self._awaited = 0, threading.Event()
        self._transports, self._watches, self._silenced = set(), set(), set()
        self._loop = asyncio.new_event_loop()
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.present(*plane.authority.issue("proxy", hosts=[address]))

    def __enter__(self):
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, *_):
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def kubeconfig_for(self, user, **cluster):
        return self._plane.kubeconfig_for(f"proxied-{self.port}", user, **{"server": self.server} | cluster)

    def present(self, certificate, key):
        (self._folder / "proxy.pem").write_bytes(certificate + key)
        self._tls.load_cert_chain(self._folder / "proxy.pem")

    def inject(self, fault, verb=None, resource=None, *, where=lambda call: True):
        """For matching requests from now on. Open watches go on until `cut`."""

        def applies(call):
            return verb in (None, call.verb) and resource in (None, call.resource) and where(call)

        self._rules = [(applies, fault), *self._rules]

    def heal(self):
        self._rules = []

    def cut(self):
        """Resets every open connection."""
        self._run(self._cut())

    def silence_watches(self):
        """The open ones stay connected, and never get another byte."""
        self._silenced |= set(self._watches)

    def seen(self, verb=None, resource=None, since=0):
        return [c for c in self.calls[since:] if verb in (None, c.verb) and resource in (None, c.resource)]

    def writes(self, since=0):
        """Apart from the NodeReport's, which follow in their own time."""
        return [call for call in self.calls[since:] if call.is_write and call.resource != "nodereports"]

    def wait_for_calls(self, count, verb=None, resource=None, since=0):
        return wait_for(
            lambda: calls if len(calls := self.seen(verb, resource, since)) >= count else None,
            f"{count} requests to {verb or 'use'} {resource or 'anything'}",
        )

    def signal_after(self, count):
        """An event that is set as the last of this many further requests arrives."""
        self._awaited = len(self.calls) + count, threading.Event()
        return self._awaited[1]

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(DEADLINE_SECONDS)

    async def _start(self):
        trust = ssl.create_default_context(cafile=self._plane.ca_file)
        trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trust, limit=0), timeout=aiohttp.ClientTimeout()
        )
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        self._listener = await self._loop.create_server(server, self._address, self.port, ssl=self._tls)

    async def _cut(self):
        while self._transports:
            abort(self._transports.pop())

    async def _stop(self):
        self._listener.close()
        await self._cut()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._session.close()

    async def _handle(self, request):
        transport = request.transport
        self._transports.add(transport)

        def forward():
            names = ("Authorization", "Content-Type", "Accept", "User-Agent")
            headers = {name: request.headers[name] for name in names if name in request.headers}
            url = self._plane.server + request.raw_path
            return self._session.request(request.method, url, headers=headers, data=body or None)

        try:
            body = await request.read()
            call = _call_from(request, body)
            fault = next((fault for applies, fault in self._rules if applies(call)), None)
            call.was_broken = fault is not None
            self.calls.append(call)
            if len(self.calls) >= self._awaited[0]:
                self._awaited[1].set()
            return await (fault(request, forward) if fault else self._relay(request, forward, call))
        except (aiohttp.ClientError, OSError):
            abort(transport)
            return web.Response()

    async def _relay(self, request, forward, call):
        if call.verb == "watch":
            self._watches.add(id(call))
        try:
            async with forward() as upstream:
                call.status = upstream.status
                kept = ("Content-Type", "Retry-After")
                headers = {name: upstream.headers[name] for name in kept if name in upstream.headers}
                response = web.StreamResponse(status=upstream.status, headers=headers)
                await response.prepare(request)
                async for chunk in upstream.content.iter_any():
                    if id(call) not in self._silenced:
                        call.size += len(chunk)
                        await response.write(chunk)
            if id(call) in self._silenced:
                await asyncio.Event().wait()
            return response
        finally:
            self._watches.discard(id(call))
