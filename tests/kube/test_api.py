"""The client against a local server, for what the real one cannot be made to do.

CI runs these on 3.13 too.
"""

import asyncio
import base64
import contextlib
import gc
import gzip
import json
import socket
import ssl
import sys
import time
from datetime import timedelta

import psutil
import pytest
from aiohttp import web

from agent.core.results.reasons import Code
from agent.kube import api as api_module
from agent.kube import errors, informer
from agent.kube.api import MERGE_PATCH, Api
from agent.kube.errors import ApiError
from agent.kube.kubeconfig import Source
from tests.lab import pki

AUTHORITY = pki.Authority()


@pytest.fixture
async def connect(tmp_path):
    """Serves the handler over TLS, and returns a client of it."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(
            handler, *, issuer=AUTHORITY, host="127.0.0.1", patient=False, cluster=None, **validity
        ):
            (tmp_path / "server.pem").write_bytes(b"".join(issuer.issue("api", hosts=[host], **validity)))
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(tmp_path / "server.pem")
            server = web.Server(handler, handler_cancellation=True)
            listener = await asyncio.get_running_loop().create_server(server, "127.0.0.1", 0, ssl=tls)
            stack.callback(listener.close)
            entry = {
                "server": f"https://127.0.0.1:{listener.sockets[0].getsockname()[1]}",
                "certificate-authority-data": base64.b64encode(AUTHORITY.pem).decode(),
            }
            config = {
                "current-context": "lab",
                "contexts": [{"name": "lab", "context": {"cluster": "lab"}}],
                "clusters": [{"name": "lab", "cluster": entry | (cluster or {})}],
            }
            (tmp_path / "config").write_text(json.dumps(config))
            return await stack.enter_async_context(Api(Source((str(tmp_path / "config"),)), patient=patient))

        yield start


async def echo(request):
    return web.json_response({"type": request.content_type, "body": await request.text()})


async def never(request):
    await asyncio.Event().wait()


async def failure_of(api):
    with pytest.raises(ApiError) as caught:
        await api.request("ask", "GET", "/")
    return caught.value.reason


async def test_authority_without_key_identifiers_is_accepted(connect):
    assert await (await connect(echo)).request("ask", "GET", "/")


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"issuer": pki.Authority("other")}, Code.TLS_FAILED, "is not trusted"),
        ({"issuer": pki.Authority()}, Code.TLS_FAILED, "is not trusted"),
        ({"host": "other.example"}, Code.TLS_FAILED, "mismatch"),
        ({"ends": timedelta(minutes=-1)}, Code.TLS_FAILED, "expired"),
        ({"starts": timedelta(days=1)}, Code.CLOCK_NOT_SET, "clock not set"),
    ],
)
async def test_wrong_authority_name_or_time_still_fails(connect, options, code, words):
    reason = await failure_of(await connect(echo, **options))
    assert reason.code is code and words in reason.message


async def test_tls_server_name_is_the_name_that_is_checked(connect):
    api = await connect(echo, host="other.example", cluster={"tls-server-name": "other.example"})
    assert await api.request("ask", "GET", "/")


async def test_proxy_is_asked_for_a_tunnel_and_its_refusal_is_named(connect):
    asked = []

    async def refuse(reader, writer):
        asked.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as proxy:
        api = await connect(
            echo, cluster={"proxy-url": f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"}
        )
        assert "the proxy answered 407" in (await failure_of(api)).message
    assert asked[0].startswith(b"CONNECT 127.0.0.1:")


async def test_patch_goes_out_with_the_content_type_that_was_asked_for(connect):
    answer = await (await connect(echo)).request("patch", "PATCH", "/", None, {"a": None}, MERGE_PATCH)
    assert json.loads(answer) == {"type": MERGE_PATCH, "body": '{"a": null}'}


async def test_request_without_an_answer_has_a_deadline(connect, monkeypatch):
    monkeypatch.setattr(api_module, "READ_SECONDS", 0.05)
    reason = await failure_of(await connect(never))
    assert reason.code is Code.API_UNREACHABLE and "no answer in time" in reason.message


async def test_watch_that_is_never_accepted_does_not_wait_for_its_whole_time(connect, monkeypatch):
    monkeypatch.setattr(api_module, "WATCH_ANSWER_SECONDS", 0.05)
    api = await connect(never)
    with pytest.raises(ApiError, match="no answer in time"):
        await asyncio.wait_for(api.stream("watch", "/", {}, 1000).__aenter__(), 60)


async def test_watch_has_a_keepalive_that_fails_within_two_minutes(connect):
    async def watch(request):
        await web.StreamResponse(headers={"Content-Type": "application/json"}).prepare(request)
        peers.append(request.transport.get_extra_info("peername"))
        await never(request)

    peers = []
    async with (await connect(watch)).stream("watch", "/", {}, 60):
        descriptor = next(each.fd for each in psutil.Process().net_connections() if each.laddr == peers[0])
        with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as client:
            options = socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT
            idle, interval, probes = (client.getsockopt(socket.IPPROTO_TCP, each) for each in options)
            assert client.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    # The status turns stale once the reconnect has failed too.
    assert idle + interval * probes + 2 * informer.RECONNECT_SECONDS[0] + api_module.CONNECT_SECONDS < 120


def test_silent_watch_is_given_up_within_ten_minutes():
    assert max(informer.WATCH_SECONDS) + informer.WATCH_GRACE < 600


async def test_client_keeps_no_answer(connect):
    body = await (await connect(echo)).request("ask", "GET", "/")
    gc.collect()
    alone = bytes(bytearray(body))
    assert sys.getrefcount(body) == sys.getrefcount(alone)


async def test_command_waits_out_a_429(connect):
    times = []

    async def busy_once(request):
        times.append(time.monotonic())
        return (
            web.Response(status=429, headers={"Retry-After": "1"}) if len(times) == 1 else await echo(request)
        )

    assert await (await connect(busy_once, patient=True)).request("ask", "GET", "/")
    assert times[1] - times[0] >= 1


async def test_compressed_answer_counts_at_its_real_size(connect, monkeypatch):
    async def bomb(request):
        return web.Response(body=gzip.compress(bytes(2**21)), headers={"Content-Encoding": "gzip"})

    monkeypatch.setattr(api_module, "MAX_BODY_BYTES", 2**20)
    assert "larger than the limit of 1 MiB" in (await failure_of(await connect(bomb))).message


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("7", 7),
        ("86400", 300),
        ("9" * 400, 300),
        ("-1", 0),
        ("soon", 0),
        ("²", 0),
        ("Thu, 01 Jan 1970 00:00:00 GMT", 0),
        ("Thu, 01 Jan 9999 00:00:00 GMT", 300),
    ],
)
def test_retry_after_is_bounded(header, seconds):
    assert errors.from_response("ask", 429, b"", header).retry_after == seconds


def test_servers_words_stay_one_short_line_of_text():
    message = str(errors.from_response("ask", 502, b"\x1b[2Jfirst\nsecond" + b"x" * 10_000))
    assert message.isprintable() and "first second" in message and len(message) < 700


async def test_an_error_in_a_watchs_consumer_is_not_taken_for_a_cut_connection(connect):
    api = await connect(echo)
    with pytest.raises(ValueError, match="the consumer's own"):
        async with api.stream("watch", "/", {}, 60):
            raise ValueError("the consumer's own")
