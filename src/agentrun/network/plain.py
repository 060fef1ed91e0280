"""Relays one request that names its target by a full URL, as clients send plain HTTP to a proxy.

Each request is judged by itself and gets a connection of its own, and its Host header is written
from the target that was judged. So a kept-alive client connection carries no permission over.
"""

import asyncio
import re
from contextlib import suppress

import h11

from agentrun.network.egress import Egress
from agentrun.network.hosts import authority, split_authority
from agentrun.network.http import MAX_HEAD_BYTES, Connection, end_to_end

_URL = re.compile(r"(https?)://(?:[^/?#]*@)?([^/?#]*)([^#]*)(?:#.*)?", re.IGNORECASE)


async def relay(client: Connection, request: h11.Request, egress: Egress) -> None:
    """`ValueError` for a target that is no URL; otherwise raises as `Egress.open` does."""
    if not (url := _URL.fullmatch(request.target.decode())):
        raise ValueError("this is a proxy; send CONNECT, or a request with a full http:// URL")
    tls = url[1].lower() == "https"
    host, given_port = split_authority(url[2])
    port = given_port or (443 if tls else 80)
    name = authority(host, given_port)
    path = url[3] if url[3].startswith("/") else f"/{url[3]}"
    route = await egress.open(host, port, plain_http=not tls)
    async with egress.outbound.deadline(host, port):
        origin = Connection(h11.CLIENT, *await egress.outbound.streams(route.sock, host, tls=tls))
    try:
        headers = [
            (b"Host", name.encode()),
            *end_to_end(request, drop=[b"host"]),
            (b"Connection", b"close"),
        ]
        target = f"http://{name}{path}" if route.proxied else path
        await origin.send(h11.Request(method=request.method, target=target, headers=headers))
        await _exchange(client, origin)
    finally:
        origin.abort()


async def _exchange(client: Connection, origin: Connection) -> None:
    """Both bodies at once: a server may answer early, or first ask the client to continue."""
    upload = asyncio.create_task(_upload(client, origin))
    try:
        await _download(origin, client)
    except h11.RemoteProtocolError:
        if upload.done():
            upload.result()  # the client's fault, if it came first
        raise OSError("no valid HTTP answer") from None
    finally:
        upload.cancel()
        await asyncio.gather(upload, return_exceptions=True)


async def _upload(client: Connection, origin: Connection) -> None:
    try:
        async for piece in client.body():
            with suppress(OSError):  # the server stopped listening, and its answer may say why
                await origin.send(h11.Data(data=piece))
        with suppress(OSError, h11.LocalProtocolError):
            await origin.send(h11.EndOfMessage())
        # Watch for the client's leaving, so that a silent server does not hold its place for ever.
        more = await client.reader.read(MAX_HEAD_BYTES)
    except (h11.RemoteProtocolError, OSError):
        origin.abort()
        raise
    client.state.receive_data(more)
    if not more and origin.writer.can_write_eof():
        origin.writer.write_eof()


async def _download(origin: Connection, client: Connection) -> None:
    while isinstance(head := await origin.next_event(), h11.InformationalResponse):
        if client.state.their_http_version == b"1.1":
            interim = h11.InformationalResponse(
                status_code=head.status_code, reason=head.reason, headers=end_to_end(head)
            )
            await client.send(interim)
    if not isinstance(head, h11.Response):
        raise OSError("no answer")
    await client.send(
        h11.Response(status_code=head.status_code, reason=head.reason, headers=end_to_end(head))
    )
    async for piece in origin.body():
        await client.send(h11.Data(data=piece))
    await client.send(h11.EndOfMessage())
