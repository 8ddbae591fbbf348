"""The aggregator's listener, which can speak TLS. An agent never loads this."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

from agent.web.server import Handler, ProtocolFactory, listening

HANDSHAKE_SECONDS = 10.0
# A TLS connection holds a buffer of 256 KiB from its first byte.
MAX_HANDSHAKES = 128


class _Handshakes:
    """asyncio's own TLS listener hides a connection until its handshake is done, so it cannot limit them."""

    def __init__(self, tls: ssl.SSLContext) -> None:
        self._tls = tls
        self._pending: dict[socket.socket, asyncio.Task[None]] = {}

    def in_front_of(self, plain: ProtocolFactory) -> ProtocolFactory:
        return lambda: _Accepted(partial(self._start, plain))

    def end_all(self) -> None:
        for client in list(self._pending):
            self._end(client)

    def _start(self, plain: ProtocolFactory, client: socket.socket) -> None:
        self._pending[client] = asyncio.create_task(self._shake_hands(plain, client))
        if len(self._pending) > MAX_HANDSHAKES:
            self._end(next(iter(self._pending)))

    async def _shake_hands(self, plain: ProtocolFactory, client: socket.socket) -> None:
        with contextlib.suppress(OSError):
            await asyncio.get_running_loop().connect_accepted_socket(
                plain, client, ssl=self._tls, ssl_handshake_timeout=HANDSHAKE_SECONDS
            )
        self._pending.pop(client, None)

    def _end(self, client: socket.socket) -> None:
        del self._pending[client]
        # The handshake then fails, and asyncio closes the socket.
        with contextlib.suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)


class _Accepted(asyncio.Protocol):
    """Hands a new connection's socket on, before anything is read from it."""

    def __init__(self, take: Callable[[socket.socket], None]) -> None:
        self._take = take

    def connection_made(self, transport: Any) -> None:
        with contextlib.suppress(OSError):
            self._take(transport.get_extra_info("socket").dup())
        transport.abort()


@contextlib.asynccontextmanager
async def serve(listen: str, handler: Handler, tls: ssl.SSLContext | None = None) -> AsyncIterator[str]:
    """Like `listening`, with TLS if there is a context."""
    if tls is None:
        async with listening(listen, handler) as url:
            yield url
        return
    handshakes = _Handshakes(tls)
    try:
        async with listening(listen, handler, handshakes.in_front_of) as url:
            yield url.replace("http", "https", 1)
    finally:
        handshakes.end_all()
