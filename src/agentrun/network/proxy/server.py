"""The sandbox's way out: HTTP, CONNECT and SOCKS5 on one port, and forwarded host ports.

This module accepts connections and speaks to the client; `Egress` judges every target. Whatever a
client does ends its own connection at most. A `Proxy` belongs to one event loop.
"""

import asyncio
import resource
import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import field
from functools import partial

import h11

from agentrun._base.valueclass import valueclass
from agentrun.network import socks
from agentrun.network.client.dial import Resolver, resolve
from agentrun.network.client.outbound import Outbound, describe
from agentrun.network.hosts import canonical, split_authority
from agentrun.network.http import MAX_HEAD_BYTES, Connection
from agentrun.network.proxy import plain_http
from agentrun.network.proxy.egress import ConnectionDenied, Egress, Emit
from agentrun.network.proxy.tunnel import Tunnels
from agentrun.network.rules import NetworkPolicy
from agentrun.network.sockets import ready, receive, send

_MAX_REFUSING = 16  # past the limit, this many are told why; the rest are only closed
_REFUSAL_WAIT_S = 1.0
_ACCEPT_PAUSE_S = 0.1

Handler = Callable[[socket.socket], Awaitable[None]]


def _affordable_connections() -> int:
    """An agent's connections must leave descriptors for the rest of the run."""
    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return 512 if descriptors == resource.RLIM_INFINITY else min(512, descriptors // 4)


@valueclass()
class ProxyLimits:
    connections: int = field(default_factory=_affordable_connections)
    handshake_s: float = 30.0
    #: How long a connection may be silent once one side has closed.
    half_closed_s: float = 120.0


class Proxy:
    def __init__(
        self,
        policy: NetworkPolicy,
        environ: Mapping[str, str],
        emit: Emit,
        *,
        limits: ProxyLimits | None = None,
        resolver: Resolver = resolve,
    ) -> None:
        self._egress = Egress(policy, Outbound(environ, resolver=resolver), emit)
        self._limits = limits or ProxyLimits()
        self._tunnels = Tunnels(self._limits.half_closed_s)
        self._serving: set[asyncio.Task[None]] = set()
        self._refusing: set[asyncio.Task[None]] = set()

    async def serve(self, listener: socket.socket) -> None:
        """Serves proxy clients until cancelled, then closes the listener and every connection."""
        await self._listen(listener, self._serve_client, self._refuse_client)

    async def forward(self, listener: socket.socket, port: int) -> None:
        """As `serve`, but joins each connection to that port of the host's loopback."""
        await self._listen(listener, partial(self._forward_client, port), None)

    async def _listen(self, listener: socket.socket, serve: Handler, busy: Handler | None) -> None:
        clients: dict[asyncio.Task[None], socket.socket] = {}

        def start(handler: Handler, client: socket.socket, among: set[asyncio.Task[None]]) -> None:
            task = asyncio.create_task(_attend(handler, client))
            clients[task] = client
            among.add(task)
            task.add_done_callback(among.discard)
            task.add_done_callback(lambda done: clients.pop(done).close())

        try:
            listener.setblocking(False)
            while True:
                client = await self._accept(listener)
                if len(self._serving) < self._limits.connections:
                    start(serve, client, self._serving)
                    continue
                self._egress.warn(f"the proxy refused a connection: {self._too_many}")
                if busy and len(self._refusing) < _MAX_REFUSING:
                    start(busy, client, self._refusing)
                else:
                    client.close()
        finally:
            listener.close()
            for task in clients:
                task.cancel()
            if clients:
                await asyncio.wait(clients)
            self._tunnels.release()

    async def _accept(self, listener: socket.socket) -> socket.socket:
        while True:
            await ready(listener)
            try:
                return listener.accept()[0]
            except (BlockingIOError, ConnectionError):
                continue
            except OSError as error:  # out of descriptors: the backlog holds the client meanwhile
                self._egress.warn(f"the proxy cannot accept connections for now: {describe(error)}")
                await asyncio.sleep(_ACCEPT_PAUSE_S)

    @property
    def _too_many(self) -> str:
        return f"{self._limits.connections} connections are open, which is the limit"

    async def _forward_client(self, port: int, client: socket.socket) -> None:
        with (await self._egress.open("localhost", port)).sock as target:
            await self._tunnels.join(client, target)

    async def _refuse_client(self, client: socket.socket) -> None:
        if await _speaks_socks(client, _REFUSAL_WAIT_S):
            client.recv(MAX_HEAD_BYTES)
            await send(client, bytes([socks.VERSION, socks.NO_METHOD]))
            return
        connection = await _http_over(client)
        try:
            await _answer(connection, 503, self._too_many)
        finally:
            connection.abort()

    async def _serve_client(self, client: socket.socket) -> None:
        if await _speaks_socks(client, self._limits.handshake_s):
            await self._serve_socks(client)
            return
        connection = await _http_over(client)
        try:
            await self._serve_http(connection)
        except ConnectionDenied as refusal:
            await _answer(connection, 403, str(refusal))
        except h11.RemoteProtocolError as error:
            status = error.error_status_hint
            too_large = f"the request's head is over {MAX_HEAD_BYTES // 1024} KiB"
            await _answer(connection, status, too_large if status == 431 else "not valid HTTP/1.1")
        except OSError as error:
            status = 504 if isinstance(error, TimeoutError) else 502
            await _answer(connection, status, f"cannot reach the server: {describe(error)}")
        except ValueError as error:
            await _answer(connection, 400, f"bad target: {error}")
        finally:
            connection.abort()

    async def _serve_http(self, connection: Connection) -> None:
        try:
            async with asyncio.timeout(self._limits.handshake_s):
                request = await connection.next_event()
        except TimeoutError:
            await _answer(connection, 408, f"no request in {self._limits.handshake_s:g} s")
            return
        if not isinstance(request, h11.Request):
            return
        if request.method == b"CONNECT":
            await self._serve_connect(connection, request)
        elif request.method == b"TRACE":  # the caller's proxy would echo its password
            await _answer(connection, 501, "TRACE is not relayed")
        else:
            await plain_http.relay(connection, request, self._egress, self._tunnels)

    async def _serve_connect(self, connection: Connection, request: h11.Request) -> None:
        host, port = split_authority(request.target.decode())
        if port is None:
            raise ValueError("CONNECT takes HOST:PORT")
        with (await self._egress.open(host, port)).sock as target:
            await connection.send(h11.Response(status_code=200, reason="Connected", headers=[]))
            client, early = await connection.detach()
            with client:
                await send(target, early)
                await self._tunnels.join(client, target)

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
                await send(client, socks.message(socks.SocksReply.COMMAND_NOT_SUPPORTED))
                return
            if port == 0:
                raise ValueError("a port is 1 to 65535")
            route = await self._egress.open(canonical(host), port)
        except (ConnectionDenied, OSError, ValueError) as error:
            await send(client, socks.message(_socks_reply(error)))
            return
        with route.sock as target:
            await send(client, socks.message(socks.SocksReply.SUCCEEDED))
            await self._tunnels.join(client, target)


async def _attend(handler: Handler, client: socket.socket) -> None:
    with suppress(
        OSError, EOFError, ConnectionDenied
    ):  # the client left, or there is no way to tell it
        client.setblocking(False)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await handler(client)


async def _speaks_socks(client: socket.socket, patience_s: float) -> bool:
    async with asyncio.timeout(patience_s):
        await ready(client)
    return client.recv(1, socket.MSG_PEEK) == bytes([socks.VERSION])


async def _http_over(client: socket.socket) -> Connection:
    reader, writer = await asyncio.open_connection(sock=client)
    writer.transport.set_write_buffer_limits(0)  # what was sent has left, so an abort loses nothing
    return Connection(h11.SERVER, reader, writer)


async def _answer(connection: Connection, status: int, cause: str) -> None:
    # After a CONNECT, the status line is all that most clients show.
    text = f"agentrun: {' '.join(cause.split())}".encode("ascii", "backslashreplace")
    await connection.refuse(status, text + b"\n", reason=text)


def _socks_reply(error: Exception) -> socks.SocksReply:
    if isinstance(error, ConnectionDenied):
        return socks.SocksReply.NOT_ALLOWED
    if isinstance(error, ConnectionRefusedError):
        return socks.SocksReply.CONNECTION_REFUSED
    return (
        socks.SocksReply.HOST_UNREACHABLE
        if isinstance(error, OSError)
        else socks.SocksReply.FAILURE
    )
