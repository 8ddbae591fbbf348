"""Connections through a SOCKS5 proxy. aiohttp-socks does the same, but drops `tls-server-name`."""

import asyncio
import socket
import ssl
from typing import Any
from urllib.parse import unquote, urlsplit

import aiohttp
import python_socks
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.client_proto import ResponseHandler
from python_socks.async_.asyncio import Proxy

from agent.kube.errors import ProxyError

_DEFAULT_PORT = 1080


def session_through(proxy: str, tls: ssl.SSLContext) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=_Connector(proxy, tls))


class _Unresolved(AbstractResolver):
    """The proxy looks the name up, since often only its network knows it."""

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_INET) -> list[ResolveResult]:
        return [ResolveResult(hostname=host, host=host, port=port, family=family, proto=0, flags=0)]

    async def close(self) -> None:
        pass


class _Connector(aiohttp.TCPConnector):
    def __init__(self, proxy: str, tls: ssl.SSLContext) -> None:
        super().__init__(ssl=tls, resolver=_Unresolved())
        self._proxy_url = urlsplit(proxy)

    async def _wrap_create_connection(
        self, *arguments: Any, req: aiohttp.ClientRequest, **options: Any
    ) -> tuple[asyncio.Transport, ResponseHandler]:
        tunnel = await self._tunnel(req.url.raw_host or "", req.url.port or 0)
        try:
            return await asyncio.get_running_loop().create_connection(
                *arguments, sock=tunnel, ssl=options["ssl"], server_hostname=options["server_hostname"]
            )
        except ssl.CertificateError as error:
            raise aiohttp.ClientConnectorCertificateError(req.connection_key, error) from None
        except ssl.SSLError as error:
            raise aiohttp.ClientConnectorSSLError(req.connection_key, error) from None

    async def _tunnel(self, host: str, port: int) -> socket.socket:
        url = self._proxy_url
        address = url.hostname or "", url.port or _DEFAULT_PORT
        login = unquote(url.username or ""), unquote(url.password or "")
        proxy = Proxy(python_socks.ProxyType.SOCKS5, *address, *login, rdns=True)
        name = f"{address[0]}:{address[1]}"
        try:
            return await proxy.connect(host, port)
        except python_socks.ProxyConnectionError:
            raise ProxyError(f"cannot reach the proxy {name}") from None
        except python_socks.ProxyError as error:
            raise ProxyError(f"the proxy {name} gave no connection: {error}") from None
