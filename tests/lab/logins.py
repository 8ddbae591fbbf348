"""What stands between a client and a cluster, on loopback: a server that echoes headers, and proxies."""

import base64
import contextlib
import http.client
import http.server
import json
import select
import socket
import socketserver
import ssl
import threading

_LOGIN_HEADERS = ("authorization", "impersonate-")


@contextlib.contextmanager
def _serving(handler, tls=None):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads, server.asked = True, []
        server.address = f"127.0.0.1:{server.server_address[1]}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.headers)
        headers = [[name.lower(), value] for name, value in self.headers.items()]
        seen = {
            "path": self.path,
            "headers": sorted(each for each in headers if each[0].startswith(_LOGIN_HEADERS)),
            "compression": "gzip" in self.headers.get("Accept-Encoding", ""),
        }
        body = json.dumps(seen).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def echo_server(pem_file=None):
    """It answers each GET with what bears on the login. With a certificate and its key, over TLS."""
    tls = None
    if pem_file:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(pem_file)
    return _serving(_Echo, tls)


class _Tunnel(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        is_socks = self.connection.recv(1, socket.MSG_PEEK) == b"\5"
        host, port, login, agreed = self._socks() if is_socks else self._connect()
        self.server.asked.append(("socks" if is_socks else "http", host, login))
        with socket.create_connection(("127.0.0.1", port)) as far, contextlib.suppress(OSError):
            self.wfile.write(agreed)
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(other, [], [])[0][0]).recv(2**16):
                other[ready].sendall(data)

    def _counted(self):
        return self.rfile.read(self.rfile.read(1)[0])

    def _socks(self):
        self.rfile.read(1)
        has_login, login = 2 in self._counted(), None
        self.wfile.write(b"\5\2" if has_login else b"\5\0")
        if has_login:
            self.rfile.read(1)
            login = b":".join((self._counted(), self._counted())).decode()
            self.wfile.write(b"\1\0")
        is_name = self.rfile.read(4)[3] == 3
        host = self._counted().decode() if is_name else socket.inet_ntoa(self.rfile.read(4))
        return host, int.from_bytes(self.rfile.read(2)), login, b"\5\0\0\1" + bytes(6)

    def _connect(self):
        host, _, port = self.rfile.readline().split()[1].decode().rpartition(":")
        login = http.client.parse_headers(self.rfile).get("Proxy-Authorization")
        login = login and base64.b64decode(login.split()[1]).decode()
        return host, int(port), login, b"HTTP/1.1 200 OK\r\n\r\n"


def proxy_server():
    """It speaks SOCKS5 and CONNECT. Whatever host is asked for, it dials that port on loopback."""
    return _serving(_Tunnel)
