"""The sandbox's proxy: HTTP, CONNECT and SOCKS5 on one port, and forwarded host ports.

This module talks to the client, and `Egress` checks every target. A bad client can break only its
own connection. A `Proxy` runs on one event loop.
"""

import asyncio
import resource
import socket
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial

import h11

from agentrun.network import socks
from agentrun.network.client.dial import Resolver, resolve
from agentrun.network.client.outbound import Outbound, describe
from agentrun.network.hosts import canonical, split_authority
from agentrun.network.http import MAX_HEAD_BYTES, Connection, Refusal, accept
from agentrun.network.proxy import plain_http
from agentrun.network.proxy.egress import ConnectionDenied, Egress, Emit
from agentrun.network.proxy.exchange import next_request
from agentrun.network.proxy.intercept import Interceptor
from agentrun.network.proxy.refusals import answering_errors
from agentrun.network.proxy.tunnel import Tunnels
from agentrun.network.rules import NetworkPolicy
from agentrun.network.secrets import Interception
from agentrun.network.sockets import Handler, ready, receive, send, serve_clients
from agentrun.network.socks import SocksReply

_MAX_REFUSING = 16  # this many connections over the limit get an error; the rest are just closed
_REFUSAL_WAIT_S = 1.0


def _default_connection_limit() -> int:
    """An agent's connections must leave descriptors for the rest of the run."""
    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return 512 if descriptors == resource.RLIM_INFINITY else min(512, descriptors // 4)


@dataclass(frozen=True)
class ProxyLimits:
    connections: int = field(default_factory=_default_connection_limit)
    handshake_s: float = 30.0
    #: How long a connection may be silent once one side has closed.
    half_closed_s: float = 120.0


class Proxy:
    def __init__(
        self,
        policy: NetworkPolicy,
        environ: Mapping[str, str],
        emit: Emit,
        interception: Interception | None = None,
        *,
        limits: ProxyLimits | None = None,
        resolver: Resolver = resolve,
    ) -> None:
        self._egress = Egress(policy, Outbound(environ, resolver=resolver), emit)
        self._limits = limits or ProxyLimits()
        self._tunnels = Tunnels(self._limits.half_closed_s)
        self._interception = interception or Interception()
        self._interceptor = Interceptor(
            self._interception, self._egress, self._limits.handshake_s, self._limits.half_closed_s
        )
        self._serving: set[socket.socket] = set()
        self._refusing: set[socket.socket] = set()
        self._too_many = f"{self._limits.connections} connections are open, which is the limit"

    async def serve(self, listener: socket.socket) -> None:
        """Serve proxy clients until cancelled, then close the listener and every connection."""
        await self._listen(listener, self._serve_client, partial(self._serve_client, busy=True))

    async def forward(self, listener: socket.socket, port: int) -> None:
        """Like `serve`, but connect each client to that port of the host's loopback."""
        await self._listen(listener, partial(self._forward_client, port), None)

    async def _listen(self, listener: socket.socket, serve: Handler, busy: Handler | None) -> None:
        async def admit(client: socket.socket) -> None:
            handler, group = serve, self._serving
            if len(group) >= self._limits.connections:
                self._egress.warn(f"the proxy refused a connection: {self._too_many}")
                if not busy or len(self._refusing) >= _MAX_REFUSING:
                    return
                handler, group = busy, self._refusing
            group.add(client)
            try:
                await handler(client)
            finally:
                group.remove(client)

        def warn(error: OSError) -> None:
            self._egress.warn(f"the proxy cannot accept connections for now: {describe(error)}")

        with closing(self._tunnels):
            await serve_clients(listener, admit, warn=warn)

    async def _forward_client(self, port: int, client: socket.socket) -> None:
        with suppress(ConnectionDenied), (await self._egress.open("localhost", port)).sock as sock:
            await self._join(client, sock, "localhost", port)

    async def _join(
        self, client: socket.socket, server: socket.socket, host: str, port: int, early: bytes = b""
    ) -> None:
        """Serve an open tunnel. `early` has been read from the client already."""
        if not self._interception.at(host, port):
            await send(server, early)
            await self._tunnels.join(client, server)
        elif not early:
            await self._interceptor.serve(client, server, host, port)
        else:  # TLS reads from a socket, so these bytes go into a new one
            near, far = socket.socketpair()
            near.setblocking(False)
            with near:
                async with asyncio.TaskGroup() as group:
                    group.create_task(self._feed(client, near, early))
                    with far, suppress(OSError):
                        await self._interceptor.serve(far, server, host, port)

    async def _feed(self, client: socket.socket, sink: socket.socket, early: bytes) -> None:
        with suppress(OSError):
            await send(sink, early)
            await self._tunnels.join(client, sink)

    async def _serve_client(self, client: socket.socket, busy: bool = False) -> None:
        """Serve a client in the protocol that it speaks. If `busy`, refuse it in that protocol."""
        async with asyncio.timeout(_REFUSAL_WAIT_S if busy else self._limits.handshake_s):
            await ready(client)
        if client.recv(1, socket.MSG_PEEK) == bytes([socks.VERSION]):
            await (_refuse_socks if busy else self._serve_socks)(client)
            return
        connection = await accept(client)
        async with answering_errors(connection):
            if busy:
                raise Refusal(503, self._too_many)
            if not (request := await next_request(connection, self._limits.handshake_s)):
                return
            if request.method == b"CONNECT":
                await self._serve_connect(connection, request)
            else:
                await plain_http.relay(
                    connection, request, self._egress, self._tunnels, self._interception
                )

    async def _serve_connect(self, connection: Connection, request: h11.Request) -> None:
        host, port = split_authority(request.target.decode())
        if port is None:
            raise ValueError("CONNECT takes HOST:PORT")
        with (await self._egress.open(host, port)).sock as target:
            await connection.send(h11.Response(status_code=200, reason="Connected", headers=[]))
            client, early = await connection.detach()
            with client:
                await self._join(client, target, host, port, early)

    async def _serve_socks(self, client: socket.socket) -> None:
        read = partial(receive, client)
        deadline = asyncio.get_running_loop().time() + self._limits.handshake_s
        async with asyncio.timeout_at(deadline):
            _, count = await read(2)
            method = socks.NO_AUTH if socks.NO_AUTH in await read(count) else socks.NO_METHOD
        await send(client, bytes([socks.VERSION, method]))
        if method == socks.NO_METHOD:
            return
        try:
            async with asyncio.timeout_at(deadline):
                command, host, port = await socks.read_message(read)
            if command != socks.CONNECT:
                await send(client, socks.message(SocksReply.COMMAND_NOT_SUPPORTED))
                return
            if port == 0:
                raise ValueError("a port is 1 to 65535")
            route = await self._egress.open(host := canonical(host), port)
        except (ConnectionDenied, OSError, ValueError) as error:
            await send(client, socks.message(_socks_reply(error)))
            return
        with route.sock as target:
            await send(client, socks.message(SocksReply.SUCCEEDED))
            await self._join(client, target, host, port)


async def _refuse_socks(client: socket.socket) -> None:
    client.recv(MAX_HEAD_BYTES)
    await send(client, bytes([socks.VERSION, socks.NO_METHOD]))


def _socks_reply(error: Exception) -> SocksReply:
    if isinstance(error, ConnectionDenied):
        return SocksReply.NOT_ALLOWED
    if isinstance(error, ConnectionRefusedError):
        return SocksReply.CONNECTION_REFUSED
    return SocksReply.HOST_UNREACHABLE if isinstance(error, OSError) else SocksReply.FAILURE
