"""Opens outgoing connections with the user's proxy and CA settings.

Nothing here decides whether a target is allowed. Every failure is an `OSError`.
"""

import asyncio
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from agentrun.network.client.dial import Resolver, dial, resolve
from agentrun.network.client.parent_proxy import ParentProxy, ParentProxyError, parent_proxy_for
from agentrun.network.hosts import authority, canonical

if TYPE_CHECKING:
    import ssl

CONNECT_TIMEOUT_S = 30.0

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Outbound:
    def __init__(
        self,
        environ: Mapping[str, str],
        *,
        resolver: Resolver = resolve,
        timeout: float = CONNECT_TIMEOUT_S,
    ) -> None:
        self._environ = environ
        self.resolve = resolver
        self._timeout = timeout

    async def connect(self, host: str, port: int, *, tls: bool) -> Streams:
        """Open streams to the target, through the parent proxy if one applies."""
        try:
            host = canonical(host)
        except ValueError as error:
            raise OSError(f"cannot connect to {host!r}: {error}") from None
        async with self.deadline(host, port):
            if proxy := self.proxy_for(host, port, tls=tls):
                sock = await self.tunnel(proxy, host, port)
            else:
                sock = await dial(await self.resolve(host), port)
            return await self.streams(sock, host, tls=tls)

    async def streams(self, sock: socket.socket, host: str, *, tls: bool) -> Streams:
        """Wrap `sock` in streams that own it. With `tls`, verify that the peer is `host`."""
        try:
            context = self._tls if tls else None
        except OSError:
            sock.close()
            raise
        name = host if tls else None
        return await asyncio.open_connection(sock=sock, ssl=context, server_hostname=name)

    def proxy_for(self, host: str, port: int, *, tls: bool) -> ParentProxy | None:
        """The parent proxy for a canonical host, or None if it is dialled directly."""
        return parent_proxy_for(self._environ, host, port, tls=tls)

    async def dial_proxy(self, proxy: ParentProxy) -> socket.socket:
        try:
            return await dial(await self.resolve(proxy.host), proxy.port)
        except OSError as error:
            cause = describe(error)
            raise ParentProxyError(f"cannot reach the proxy in {proxy.variable}: {cause}") from None

    async def tunnel(self, proxy: ParentProxy, host: str, port: int) -> socket.socket:
        """Open a tunnel to the target through the parent proxy, which resolves the name."""
        sock = await self.dial_proxy(proxy)
        try:
            await proxy.open_tunnel(sock, host, port)
        except BaseException:
            sock.close()
            raise
        return sock

    @asynccontextmanager
    async def deadline(self, host: str, port: int) -> AsyncIterator[None]:
        """Limit the time to connect, from the DNS look-up to the last handshake."""
        try:
            async with asyncio.timeout(self._timeout):
                yield
        except TimeoutError:
            target = authority(host, port)
            raise TimeoutError(f"no answer from {target} in {self._timeout:g} s") from None

    @cached_property
    def _tls(self) -> "ssl.SSLContext":
        from agentrun.network.certificates import tls_context

        return tls_context(self._environ)


def describe(error: OSError) -> str:
    """The cause in a few words. asyncio gives none if the peer leaves during a TLS handshake."""
    return error.strerror or str(error) or "the connection was closed"
