"""The listener's limits, and clients that are slow, idle or too many."""

import asyncio
import contextlib
import ssl
from urllib.parse import urlsplit

import pytest

from agent.core.errors import InputError
from agent.web import server
from agent.web import tls as secure
from tests.lab import pki
from tests.lab.waiting import DEADLINE_SECONDS

LIMIT = 8
LIVEZ = b"GET /livez HTTP/1.1\r\nHost: localhost\r\n\r\n"
AUTHORITY = pki.Authority()


def handle(request):
    return server.respond(200, bytes(2**23) if request.path == "/large" else b"ok\n")


class Clients:
    def __init__(self, url, stack):
        self._url, self._stack = urlsplit(url), stack

    async def open(self, sending=b"", *, plain=False):
        tls = None
        if self._url.scheme == "https" and not plain:
            tls = ssl.create_default_context(cadata=AUTHORITY.pem.decode())
            tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        reader, writer = await asyncio.open_connection(self._url.hostname, self._url.port, ssl=tls)
        self._stack.callback(writer.transport.abort)
        writer.write(sending)
        return reader, writer

    async def status_of(self, request):
        reader, _ = await self.open(request)
        return int((await soon(reader.readline())).split()[1])


def soon(work):
    return asyncio.wait_for(work, DEADLINE_SECONDS)


async def until_dropped(reader):
    with contextlib.suppress(OSError):
        await soon(reader.read())


async def is_served(reader, writer):
    writer.write(LIVEZ)
    return (await soon(reader.readuntil(b"\r\n\r\nok\n"))).startswith(b"HTTP/1.1 200")


@pytest.fixture
async def listen(monkeypatch, tmp_path):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", LIMIT)
    monkeypatch.setattr(secure, "MAX_HANDSHAKES", LIMIT)
    # So that only the limit under test can end a connection.
    monkeypatch.setattr(server, "IDLE_SECONDS", 1000)
    monkeypatch.setattr(secure, "HANDSHAKE_SECONDS", 1000)
    async with contextlib.AsyncExitStack() as stack:

        async def start(with_tls=False):
            tls = None
            if with_tls:
                (tmp_path / "server.pem").write_bytes(b"".join(AUTHORITY.issue("agent", hosts=["127.0.0.1"])))
                tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                tls.load_cert_chain(tmp_path / "server.pem")
            return Clients(await stack.enter_async_context(secure.serve("127.0.0.1:0", handle, tls)), stack)

        yield start


SLOW_CLIENTS = {
    "silent": b"",
    "half a request": b"GET /livez HTTP/1.1\r\nHost: loc",
    "a body that never comes": b"GET /livez HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n",
    "never reads": b"GET /large HTTP/1.1\r\nHost: localhost\r\n\r\n",
}


@pytest.mark.parametrize("with_tls", [False, True])
@pytest.mark.parametrize("kind", SLOW_CLIENTS)
async def test_slow_clients_make_way_for_a_health_check(listen, kind, with_tls):
    clients = await listen(with_tls)
    slow = [await clients.open(SLOW_CLIENTS[kind]) for _ in range(LIMIT + 2)]
    assert await clients.status_of(LIVEZ) == 200
    await until_dropped(slow[0][0])


async def test_connection_in_use_outlives_idle_ones(listen):
    clients = await listen()
    scraper = await clients.open()
    for _ in range(LIMIT * 3):
        await clients.open()
        assert await is_served(*scraper)


async def test_handshakes_that_never_finish_are_limited_too(listen):
    clients = await listen(with_tls=True)
    scraper = await clients.open()
    slow = [await clients.open(b"\x16", plain=True) for _ in range(LIMIT * 3)]
    assert await clients.status_of(LIVEZ) == 200 and await is_served(*scraper)
    for reader, _ in slow[: LIMIT * 2]:
        await until_dropped(reader)


@pytest.mark.parametrize(("with_tls", "timer"), [(False, "IDLE_SECONDS"), (True, "HANDSHAKE_SECONDS")])
async def test_silent_connection_is_dropped_in_the_end(listen, monkeypatch, with_tls, timer):
    monkeypatch.setattr(secure if with_tls else server, timer, 0.05)
    reader, _ = await (await listen(with_tls)).open(plain=True)
    assert await soon(reader.read()) == b""


async def test_request_past_the_limit_is_refused_before_its_end(listen):
    clients = await listen()
    headers = b"".join(b"X-%d: %s\r\n" % (number, b"x" * 4000) for number in range(9))
    reader, _ = await clients.open(b"GET /livez HTTP/1.1\r\n" + headers)
    answer = await soon(reader.read())
    assert answer.startswith(b"HTTP/1.1 431") and answer.endswith(b"larger than the limit of 32 KiB\n")


async def test_limit_is_for_one_request_and_not_for_the_connection(listen):
    connection = await (await listen()).open()
    for _ in range(server.MAX_REQUEST_BYTES // len(LIVEZ) + 2):
        assert await is_served(*connection)


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        (b"GET / HTTP/1.1\r\nHost: [::1]:10295\r\n\r\n", 200),
        (b"GET / HTTP/1.0\r\n\r\n", 200),
        (b"GET / HTTP/1.1\r\nHost: rebound.example:10295\r\n\r\n", 403),
        (b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999999\r\n\r\n", 405),
        (b"\x16\x03\x01 not HTTP\r\n\r\n", 400),
    ],
)
async def test_odd_request_gets_its_answer_and_no_line_in_the_log(listen, caplog, request_, status):
    assert await (await listen()).status_of(request_) == status
    assert not caplog.records


async def test_port_in_use_is_a_clear_error():
    async with secure.serve("127.0.0.1:0", handle) as url:
        with pytest.raises(InputError, match="Address already in use"):
            async with secure.serve(urlsplit(url).netloc, handle):
                pass
