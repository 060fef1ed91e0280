"""Relays one request that names its target by a full URL, as clients send plain HTTP to a proxy.

A connection carries one request, so no permission is carried over to another, and the Host header
is written from the target that was checked. Nothing after the request is forwarded.
"""

import re
import socket

import h11

from agentrun.network.hosts import authority, split_authority
from agentrun.network.http import Connection
from agentrun.network.proxy.egress import Egress
from agentrun.network.proxy.exchange import CLOSE, Exchange
from agentrun.network.proxy.swap import Swap
from agentrun.network.proxy.tunnel import Tunnels
from agentrun.network.secrets import Interception
from agentrun.network.sockets import on_error

_URL = re.compile(r"(https?)://(?:[^/?#]*@)?([^/?#]*)([^#]*)(?:#.*)?", re.IGNORECASE)


async def relay(
    client: Connection,
    request: h11.Request,
    egress: Egress,
    tunnels: Tunnels,
    interception: Interception,
) -> None:
    """Relay the request. Raises `ValueError` for a bad URL, and what `Egress.open` raises."""
    # In two steps, so that the parser's buffers are freed during a long download.
    if source := await _begin(client, request, egress, tunnels.half_closed_s, interception):
        with source, (await client.detach())[0] as sink:
            await tunnels.join(sink, source, download_only=True)
    else:
        await client.linger()


async def _begin(
    client: Connection,
    request: h11.Request,
    egress: Egress,
    half_closed_s: float,
    interception: Interception,
) -> socket.socket | None:
    """Relay the exchange. Return the server's socket if the body can be copied unparsed."""
    if not (url := _URL.fullmatch(request.target.decode())):
        raise ValueError("this is a proxy; send CONNECT, or a request with a full http:// URL")
    tls = url[1].lower() == "https"
    host, given_port = split_authority(url[2])
    port = given_port or (443 if tls else 80)
    name = authority(host, given_port)
    target = url[3] if url[3].startswith("/") else f"/{url[3]}"
    swap = Swap(request, interception.at(host, port), host, tls=tls)
    headers = [(b"Host", name.encode()), *swap.headers, CLOSE]
    route = await egress.open(host, port, plain_http=not tls)
    if route.proxy:
        target = f"http://{name}{target}"
        headers += route.proxy.headers
    async with egress.outbound.deadline(host, port):
        origin = Connection(h11.CLIENT, *await egress.outbound.streams(route.sock, host, tls=tls))
    try:
        await origin.send(h11.Request(method=request.method, target=target, headers=headers))
        if await Exchange(client, origin, egress, swap, route.proxy).run(half_closed_s):
            return None
        source, first = await origin.detach()
        with on_error(source.close):
            client.writer.write(first)
            await client.writer.drain()
        return source
    finally:
        origin.abort()
