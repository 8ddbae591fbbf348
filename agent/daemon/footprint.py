"""Process-wide savings, for an agent that shares a small board with its pods."""

import asyncio.sslproto
import contextlib
import ctypes
import gc
import importlib
import os

from agent.kube.library import variable_set

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_libc = ctypes.CDLL(None)


def shrink() -> None:
    """Call it before aiohttp is imported."""
    # On import, aiohttp loads every public CA, for 2 MiB. The cluster's client has a context of its own.
    with variable_set("SSL_CERT_FILE", os.devnull):
        importlib.import_module("aiohttp")
    # Each TLS connection has a buffer of this size, by default 256 KiB. One TLS record holds no more.
    asyncio.sslproto.SSLProtocol.max_size = 16 * 2**10
    if hasattr(_libc, "mallopt"):
        # glibc would keep a heap for each probing thread.
        _libc.mallopt(_M_ARENA_MAX, 1)
        # A page of DaemonSets is above these, so its memory goes back. asyncio's 256 KiB for each read is
        # below them, or every request would cost system calls.
        _libc.mallopt(_M_MMAP_THRESHOLD, 2**19)
        _libc.mallopt(_M_TRIM_THRESHOLD, 2**20)


def keep_what_is_loaded() -> None:
    """Modules stay for good. Without this, each full collection walks them all, for 30 ms."""
    gc.collect()
    gc.freeze()


def release_free_memory() -> None:
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)


def resident_bytes() -> int:
    """Zero where /proc is another PID namespace's."""
    with contextlib.suppress(OSError), open("/proc/self/statm", "rb") as sizes:
        return int(sizes.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return 0
