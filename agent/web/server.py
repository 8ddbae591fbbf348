"""An HTTP listener that slow or idle clients cannot fill up."""

import asyncio
import contextlib
import ipaddress
import logging
import os
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

# Not aiohttp.web, whose router and static files would cost 2 MiB.
from aiohttp.web_protocol import RequestHandler
from aiohttp.web_request import BaseRequest
from aiohttp.web_response import Response
from aiohttp.web_server import Server

from agent.core.errors import InputError
from agent.inputs.settings import split_listen

Handler = Callable[[BaseRequest], Response]
ProtocolFactory = Callable[[], asyncio.Protocol]

MAX_CONNECTIONS = 256
IDLE_SECONDS = 75.0
MAX_REQUEST_BYTES = 32 * 2**10
_BACKLOG = 128
JSON = "application/json"
TEXT = "text/plain; charset=utf-8"

# A client's malformed request is its own problem, and must not be a way to fill the log.
_quiet = logging.getLogger("nodemuster.http")
_quiet.addFilter(
    lambda record: not (record.exc_info and type(record.exc_info[1]).__module__.startswith("aiohttp"))
)


def respond(
    status: int, body: bytes, content_type: str = TEXT, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(
        status=status,
        body=body,
        headers={"Content-Type": content_type, "X-Content-Type-Options": "nosniff", **(headers or {})},
    )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".") == "localhost"


class _Connection(RequestHandler):  # type: ignore[type-arg,unused-ignore]
    """aiohttp limits each header, but would hold a megabyte of them for every connection."""

    unanswered_bytes = 0

    def data_received(self, data: bytes) -> None:
        self.unanswered_bytes += len(data)
        if self.unanswered_bytes <= MAX_REQUEST_BYTES:
            super().data_received(data)
        elif self.transport:
            body = f"the request is larger than the limit of {MAX_REQUEST_BYTES // 2**10} KiB\n"
            head = f"Content-Type: {TEXT}\r\nContent-Length: {len(body)}\r\nConnection: close"
            self.transport.write(f"HTTP/1.1 431 Request Too Large\r\n{head}\r\n\r\n{body}".encode())
            self.force_close()


def _abort(transport: asyncio.Transport) -> None:
    # On Python 3.11.2, which Debian 12 ships, a TLS transport that was closed twice cannot be aborted.
    with contextlib.suppress(AttributeError):
        transport.abort()


class _Server(Server):  # type: ignore[type-arg,unused-ignore]
    """At the limit, the connection that has gone longest without a request makes way for the new one."""

    def __init__(self, handler: Handler, *, loopback_only: bool) -> None:
        super().__init__(self._handle)
        self._handler, self._loopback_only = handler, loopback_only
        self._by_last_use: dict[object, asyncio.Transport] = {}
        self._good_host = ""

    def __call__(self) -> _Connection:
        return _Connection(
            self,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type,unused-ignore]
            logger=_quiet,
            keepalive_timeout=IDLE_SECONDS,
            lingering_time=0,
            auto_decompress=False,
        )

    def connection_made(self, handler: Any, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self._by_last_use[handler] = transport
        if len(self._by_last_use) > MAX_CONNECTIONS:
            _abort(self._by_last_use.pop(next(iter(self._by_last_use))))

    def connection_lost(self, handler: Any, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self._by_last_use.pop(handler, None)

    def drop_connections(self) -> None:
        for transport in list(self._by_last_use.values()):
            _abort(transport)

    async def _handle(self, request: BaseRequest) -> Response:
        connection: Any = request.protocol
        connection.unanswered_bytes = 0
        if transport := self._by_last_use.pop(connection, None):
            self._by_last_use[connection] = transport
        if self._loopback_only and not self._names_loopback(request.headers.get("Host", "localhost")):
            # A web page can point its own name at 127.0.0.1, but cannot forge this header.
            return respond(403, b"this listener answers only to localhost and loopback addresses\n")
        if request.method not in ("GET", "HEAD"):
            return respond(405, b"only GET and HEAD are served\n", headers={"Allow": "GET, HEAD"})
        return self._handler(request)

    def _names_loopback(self, header: str) -> bool:
        if header and header == self._good_host:
            return True
        host, colon, port = header.rpartition(":")
        good = is_loopback((host if colon and port.isdecimal() else header).strip("[]"))
        self._good_host = header if good else self._good_host
        return good


@contextlib.asynccontextmanager
async def listening(
    listen: str, handler: Handler, wrap: Callable[[ProtocolFactory], ProtocolFactory] = lambda plain: plain
) -> AsyncIterator[str]:
    """Yields the URL, with the real port where `listen` asked for port 0. `wrap` can put TLS in front."""
    host, port = split_listen(listen)
    server = _Server(handler, loopback_only=is_loopback(host))
    try:
        listener = await asyncio.get_running_loop().create_server(
            wrap(server), host or None, port, backlog=_BACKLOG
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise InputError(
            f"cannot listen on {listen}: {cause}. Is another agent running? --listen picks another address"
        ) from None
    bound_host, bound_port = listener.sockets[0].getsockname()[:2]
    shown = f"[{bound_host}]" if ":" in bound_host else bound_host
    try:
        yield f"http://{shown}:{bound_port}"
    finally:
        listener.close()
        server.drop_connections()
