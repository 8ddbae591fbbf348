"""Watches that are cut, go silent, or lose their place."""

import pytest

from tests.lab.fault_proxy import answer, cut_short, endless, error_event, no_answer, portal, silent_stream
from tests.lab.waiting import wait_for

SHORT_WATCHES = {"kube.informer.WATCH_SECONDS": (1, 1), "kube.informer.WATCH_GRACE": 1}
BROKEN_WATCHES = {
    "cut in an event": (cut_short, "ApiUnreachable", "the connection was cut"),
    "closed at once": (answer(200, b""), "ApiUnreachable", "closed early"),
    "410 every time": (error_event(410), "ApiError", "HTTP 410"),
    "500 as an event": (error_event(500), "ApiError", "HTTP 500"),
    "503 with a body": (answer(503), "ApiError", "HTTP 503"),
    "a line that is no event": (answer(200, b'{"message": "hello"}\n'), "ApiError", "cannot be read"),
    "an HTML page": (portal(200), "ApiError", "an HTML page"),
    "an event without an end": (endless(b"{"), "ApiError", "larger than the limit of 8 MiB"),
}


def went_stale(agent):
    return any(event["stale"] for event in agent.events("state"))


@pytest.mark.parametrize("name", BROKEN_WATCHES)
def test_watch_that_keeps_breaking_is_named(veteran, name):
    fault, code, words = BROKEN_WATCHES[name]
    with veteran.unharmed():
        veteran.proxy.inject(fault, "watch")
        veteran.proxy.cut()
        veteran.wait_for_cause(code, words)


def test_one_cut_resumes_where_it_was_and_misses_nothing(ordeal):
    agent = ordeal.join(timers={"kube.informer.RECONNECT_SECONDS": (0.3, 0.6)})
    mark = len(ordeal.proxy.calls)
    with ordeal.unharmed():
        ordeal.proxy.cut()
        ordeal.wait_for_label(ordeal.add_pool_label())
        ordeal.proxy.wait_for_calls(1, "watch", "nodes", since=mark)
    assert not ordeal.proxy.seen("list", "pools", mark) and not ordeal.proxy.seen("list", "nodes", mark)
    assert not went_stale(agent)


def test_compacted_history_is_listed_again_without_going_stale(ordeal):
    proxy = ordeal.proxy
    proxy.inject(error_event(410), "watch", "pools", where=lambda _: not proxy.seen("watch", "pools"))
    agent = ordeal.join()
    proxy.wait_for_calls(2, "watch", "pools")
    assert [call.verb for call in proxy.seen(resource="pools")] == ["list", "watch", "list", "watch"]
    ordeal.prove_recovery()
    assert not went_stale(agent)


def test_watch_that_runs_its_time_is_renewed_without_a_list(ordeal):
    agent = ordeal.join(timers={"kube.informer.WATCH_SECONDS": (1, 1)})
    ordeal.proxy.wait_for_calls(3, "watch", "nodes")
    assert len(ordeal.proxy.seen("list", "nodes")) == 1
    assert not went_stale(agent)


def test_server_that_goes_silent_in_a_watch_is_given_up_on(ordeal):
    ordeal.join(timers=SHORT_WATCHES)
    with ordeal.unharmed():
        ordeal.proxy.inject(no_answer, "watch")
        ordeal.proxy.wait_for_calls(1, "watch", "nodes", since=len(ordeal.proxy.calls))
        ordeal.wait_for_cause("ApiUnreachable", "no answer in time")
        ordeal.proxy.inject(silent_stream, "watch")
        ordeal.wait_for_cause("ApiUnreachable", "went silent")


def test_change_that_a_silent_watch_swallowed_is_found(ordeal):
    ordeal.join(timers=SHORT_WATCHES)
    with ordeal.unharmed():
        ordeal.proxy.inject(silent_stream, "watch")
        ordeal.proxy.silence_watches()
        ordeal.wait_for_label(ordeal.add_pool_label())


def test_pass_that_waits_on_the_api_server_is_not_stuck(ordeal):
    short = {"daemon.loop.TICK_SECONDS": 0.05, "daemon.loop.PASS_SECONDS": 0.01}
    agent = ordeal.join(timers=short)
    mark = len(ordeal.proxy.calls)
    with ordeal.unharmed():
        ordeal.proxy.inject(no_answer, "list", "daemonsets")
        ordeal.add_pool_label()
        ordeal.proxy.wait_for_calls(1, "list", "daemonsets", since=mark)
        # Each turn of the loop takes the CPU time anew.
        turns = set()
        wait_for(lambda: turns.add(agent.get("/metrics").text) or len(turns) > 5, "the loop to turn")
        ordeal.proxy.heal()
        ordeal.proxy.cut()
