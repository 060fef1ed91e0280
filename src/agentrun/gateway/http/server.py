"""Accepts HTTP connections and reads requests. A bad client can break only its own connection."""

import socket
import ssl
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

import h11

from agentrun._base.text import MIB
from agentrun.network.compression import CodingError, decoder
from agentrun.network.http import FRAMING, Connection, Headers, Refusal, accept, end_to_end
from agentrun.network.sockets import serve_clients


async def listen(
    listener: socket.socket,
    handler: Callable[[Connection], Awaitable[None]],
    *,
    most: int,
    tls: ssl.SSLContext | None = None,
) -> None:
    """Serve at most `most` HTTP clients at once until cancelled. Further ones are closed."""

    async def serve(sock: socket.socket) -> None:
        client = await accept(sock, tls)
        try:
            with suppress(h11.RemoteProtocolError):
                await handler(client)
                client.writer.close()
                await client.writer.wait_closed()
        finally:
            if sock.fileno() >= 0:
                client.abort()

    await serve_clients(listener, serve, most=most)


def header_map(message: h11.Request | h11.Response) -> dict[str, str]:
    """The end-to-end headers, with names in lower case."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in end_to_end(message, FRAMING):
        name, value = raw_name.decode().lower(), raw_value.decode("latin-1")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def header_list(headers: Mapping[str, str]) -> Headers:
    return [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]


async def read_body(
    client: Connection,
    head: h11.Request,
    limit: int,
    reserve: Callable[[int], None] = lambda size: None,
) -> bytes:
    """Read and decompress a request body. `limit` applies before and after decompression.

    `reserve` is called with the size of each piece, and may raise `Refusal`.
    """
    cause = f"the request is over the limit of {limit / MIB:g} MiB"
    too_large = Refusal(413, f"{cause}; send fewer or smaller files")
    headers = dict(head.headers)
    if int(headers.get(b"content-length", 0)) > limit:
        raise too_large
    if client.state.they_are_waiting_for_100_continue:
        await client.send(h11.InformationalResponse(status_code=100, headers=[]))
    body, received = bytearray(), 0
    try:
        decode = decoder(headers.get(b"content-encoding", b"").decode("latin-1"))
        async for chunk in client.body():
            if (received := received + len(chunk)) > limit:
                raise too_large
            for piece in decode(chunk):
                body += piece
                if len(body) > limit:
                    raise too_large
                reserve(len(piece))
    except CodingError as error:
        raise Refusal(415, f"{error}; send the request uncompressed") from None
    return bytes(body)


def response_head(status: int, headers: Mapping[str, str]) -> h11.Response:
    return h11.Response(status_code=status, headers=header_list(headers))
