"""Serves a tunnel to a secret's host: it ends the client's TLS, and relays each request.

As in a plain tunnel, one client has one connection to the server, and both close together. The
server's certificate is verified before it is sent anything.
"""

import asyncio
import socket
import ssl
from contextlib import suppress
from dataclasses import dataclass

import h11

from agentrun.network.client.outbound import describe
from agentrun.network.hosts import authority, split_authority
from agentrun.network.http import MAX_HEAD_BYTES, Connection, Refusal, accept
from agentrun.network.proxy import websocket
from agentrun.network.proxy.egress import Egress
from agentrun.network.proxy.exchange import Exchange, next_request
from agentrun.network.proxy.refusals import answering_errors
from agentrun.network.proxy.swap import Swap
from agentrun.network.rules import is_localhost
from agentrun.network.secrets import Interception
from agentrun.network.sockets import ready

_TLS_HANDSHAKE = b"\x16"


@dataclass(frozen=True)
class Interceptor:
    interception: Interception
    egress: Egress
    handshake_s: float
    half_closed_s: float

    async def serve(self, sock: socket.socket, server: socket.socket, host: str, port: int) -> None:
        """`server` is connected to the host and port. The caller closes both sockets."""
        async with asyncio.timeout(self.handshake_s):
            await ready(sock)
            tls = sock.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE
            client = await self._accept(sock, authority(host, port), tls)
        async with answering_errors(client):
            if request := await next_request(client, self.handshake_s):
                host = _local_site(request) if is_localhost(host) else host
                origin = await self._connect(server, host, port, tls)
                try:
                    await self._relay(client, origin, request, host, port, tls)
                finally:
                    origin.abort()
            await client.linger()

    async def _accept(self, sock: socket.socket, target: str, tls: bool) -> Connection:
        identity = self.interception.identity
        if tls and not identity:
            self.egress.warn(f"a program used TLS to {target}, whose MCP server's URL is http://")
            raise ConnectionResetError
        try:
            return await accept(_take(sock), identity.context if tls and identity else None)
        except ssl.SSLError as error:
            self.egress.warn(
                f"a program's TLS to {target} failed ({error.reason}); agentrun answers for a "
                "secret's host, so the program must trust the certificates in $SSL_CERT_FILE"
            )
            raise

    async def _connect(self, server: socket.socket, host: str, port: int, tls: bool) -> Connection:
        outbound = self.egress.outbound
        try:
            async with outbound.deadline(host, port):
                return Connection(h11.CLIENT, *await outbound.streams(_take(server), host, tls=tls))
        except OSError as error:  # the client would have shown this itself, and now sees only a 502
            cause = describe(error)
            if isinstance(error, ssl.SSLCertVerificationError):
                cause = f"{error.verify_message}; name its authority's file in SSL_CERT_FILE"
            self.egress.warn(message := f"no TLS connection to {authority(host, port)}: {cause}")
            raise Refusal(502, message) from None

    async def _relay(
        self,
        client: Connection,
        origin: Connection,
        first: h11.Request,
        host: str,
        port: int,
        tls: bool,
    ) -> None:
        secrets = self.interception.at(host, port)
        # One server may host many sites, so the client must not choose another by name.
        name = authority(host, None if port == (443 if tls else 80) else port)
        request: h11.Request | None = first
        while request:
            if request.method == b"CONNECT" or not request.target.startswith((b"/", b"*")):
                raise Refusal(400, f"a request to {name} takes a path, not a URL or a host")
            swap = Swap(request, secrets, host, tls=tls)
            headers = [(b"Host", name.encode()), *websocket.with_upgrade(request, swap.headers)]
            await origin.send(
                h11.Request(method=request.method, target=request.target, headers=headers)
            )
            await Exchange(client, origin, self.egress, swap, reusable=True).run(self.half_closed_s)
            if client.state.our_state is h11.SWITCHED_PROTOCOL:
                await websocket.relay(client, origin, swap.mask)
            if not (client.next_cycle() and origin.next_cycle() and await _resumes(client, origin)):
                return
            request = await next_request(client, self.handshake_s)


def _take(sock: socket.socket) -> socket.socket:
    """Move a socket's descriptor to a new object, which a transport may close when it likes."""
    return socket.socket(fileno=sock.detach())


def _local_site(request: h11.Request) -> str:
    """The name that the client used for this machine. A forwarded port does not show it."""
    with suppress(ValueError):
        host, _ = split_authority(dict(request.headers).get(b"host", b"localhost").decode())
        if is_localhost(host):
            return host
    raise Refusal(421, "this port has a secret, so the Host header must name localhost")


async def _resumes(client: Connection, origin: Connection) -> bool:
    """Wait for the client's next request. False if either side closes first."""
    if client.state.trailing_data[0]:
        return True
    reads = [asyncio.create_task(each.reader.read(MAX_HEAD_BYTES)) for each in (client, origin)]
    try:
        await asyncio.wait(reads, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for read in reads:
            read.cancel()
        data, _ = await asyncio.gather(*reads, return_exceptions=True)
    if not (reads[1].cancelled() and isinstance(data, bytes) and data):
        return False
    client.state.receive_data(data)
    return True
