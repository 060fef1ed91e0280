"""Opens outgoing connections with the user's proxy and CA settings.

Nothing here decides whether a target is allowed. Every failure is an `OSError`.
"""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property

from agentrun.network.certificates import tls_context
from agentrun.network.client.dial import Resolver, dial, resolve
from agentrun.network.client.parent_proxy import ParentProxy, ParentProxyError, parent_proxy_for
from agentrun.network.hosts import authority, canonical
from agentrun.network.sockets import on_error

CONNECT_TIMEOUT_S = 30.0

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass
class Outbound:
    environ: Mapping[str, str] = field(repr=False)
    resolver: Resolver = resolve
    timeout: float = CONNECT_TIMEOUT_S

    async def connect(self, host: str, port: int, *, tls: bool) -> Streams:
        """Open streams to the target, through the parent proxy if one applies."""
        try:
            host = canonical(host)
        except ValueError as error:
            raise OSError(f"cannot connect to {host!r}: {error}") from None
        async with self.deadline(host, port):
            if proxy := parent_proxy_for(self.environ, host, port, tls=tls):
                sock = await self.tunnel(proxy, host, port)
            else:
                sock = await dial(await self.resolver(host), port)
            return await self.streams(sock, host, tls=tls)

    async def streams(self, sock: socket.socket, host: str, *, tls: bool) -> Streams:
        """Wrap `sock` in streams that own it. With `tls`, verify that the peer is `host`."""
        with on_error(sock.close):
            context = self._tls if tls else None
        name = host if tls else None
        return await asyncio.open_connection(sock=sock, ssl=context, server_hostname=name)

    async def dial_proxy(self, proxy: ParentProxy) -> socket.socket:
        try:
            return await dial(await self.resolver(proxy.host), proxy.port)
        except OSError as error:
            cause = describe(error)
            raise ParentProxyError(f"cannot reach the proxy in {proxy.variable}: {cause}") from None

    async def tunnel(self, proxy: ParentProxy, host: str, port: int) -> socket.socket:
        """Open a tunnel to the target through the parent proxy, which resolves the name."""
        sock = await self.dial_proxy(proxy)
        with on_error(sock.close):
            await proxy.open_tunnel(sock, host, port)
        return sock

    @asynccontextmanager
    async def deadline(self, host: str, port: int) -> AsyncIterator[None]:
        """Limit the time to connect, from the DNS look-up to the last handshake."""
        try:
            async with asyncio.timeout(self.timeout):
                yield
        except TimeoutError:
            target = authority(host, port)
            raise TimeoutError(f"no answer from {target} in {self.timeout:g} s") from None

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return tls_context(self.environ)


def describe(error: OSError) -> str:
    """The cause in a few words. asyncio gives none if the peer leaves during a TLS handshake."""
    return error.strerror or str(error) or "the connection was closed"
