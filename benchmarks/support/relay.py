"""A TCP relay that counts what passes. It does not open TLS, so handshakes and records count in full."""

import contextlib
import select
import socket
import struct
import threading
from urllib.parse import urlsplit

_SEGMENT_BYTES = 1460
# IPv4 and TCP with timestamps.
_HEADER_BYTES = 52
# Where Linux's `struct tcp_info` has tcpi_segs_out and tcpi_segs_in.
_SEGMENT_COUNTS = struct.Struct("136x2I")


class Relay:
    def __init__(self, server):
        self._upstream = urlsplit(server).hostname, urlsplit(server).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, _SEGMENT_BYTES)
        self.server = f"https://127.0.0.1:{self._listener.getsockname()[1]}"
        self._lock, self._open = threading.Lock(), set()
        self._bytes = self._closed_segments = 0

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def counts(self):
        """Bytes so far in both directions: without, and with, the headers of every TCP segment."""
        with self._lock:
            segments = self._closed_segments + sum(map(_segments, self._open))
            return self._bytes, self._bytes + segments * _HEADER_BYTES

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=self._listener.accept()[:1], daemon=True).start()

    def _relay(self, client):
        with self._lock:
            self._open.add(client)
        with contextlib.suppress(OSError), socket.create_connection(self._upstream) as server:
            peers = {client: server, server: client}
            while data := (source := select.select(peers, [], [])[0][0]).recv(2**16):
                with self._lock:
                    self._bytes += len(data)
                peers[source].sendall(data)
        with self._lock, client:
            self._open.remove(client)
            self._closed_segments += _segments(client)


def _segments(connection):
    return sum(
        _SEGMENT_COUNTS.unpack(
            connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _SEGMENT_COUNTS.size)
        )
    )
