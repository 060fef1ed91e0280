"""The side of a model server that faces its clients: connections in, whole requests out.

Whatever a client does ends its own connection at most.
"""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import h11

from agentrun._base.text import MIB
from agentrun.gateway.http.compression import CodingError, decoder
from agentrun.network.http import Connection, Headers, end_to_end
from agentrun.network.sockets import ready

if TYPE_CHECKING:
    import ssl

_FRAMING = (b"content-length", b"transfer-encoding")
_ACCEPT_PAUSE_S = 0.1


class Refusal(Exception):
    """A request that goes no further. The message is for the client: the cause, then the fix."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


async def listen(
    listener: socket.socket,
    attend: Callable[[Connection], Awaitable[None]],
    *,
    most: int,
    tls: "ssl.SSLContext | None" = None,
) -> None:
    """Attends to each client until cancelled, then closes the listener and every connection.

    A client that would be one more than `most` is closed without a word.
    """
    clients: dict[asyncio.Task[None], socket.socket] = {}
    try:
        listener.setblocking(False)
        while True:
            await ready(listener)
            try:
                sock = listener.accept()[0]
            except (BlockingIOError, ConnectionError):
                continue
            except OSError:  # out of descriptors: the backlog holds the client meanwhile
                await asyncio.sleep(_ACCEPT_PAUSE_S)
                continue
            if len(clients) >= most:
                sock.close()
                continue
            task = asyncio.create_task(_connected(sock, attend, tls))
            clients[task] = sock
            task.add_done_callback(lambda done: clients.pop(done).close())
    finally:
        listener.close()
        for task in clients:
            task.cancel()
        if clients:
            await asyncio.wait(clients)


async def _connected(
    sock: socket.socket,
    attend: Callable[[Connection], Awaitable[None]],
    tls: "ssl.SSLContext | None",
) -> None:
    loop = asyncio.get_running_loop()
    with suppress(OSError, h11.RemoteProtocolError):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        reader = asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(reader)
        transport, _ = await loop.connect_accepted_socket(lambda: protocol, sock, ssl=tls)
        client = Connection(
            h11.SERVER, reader, asyncio.StreamWriter(transport, protocol, reader, loop)
        )
        try:
            await attend(client)
            client.close()
            await client.writer.wait_closed()
        finally:
            if sock.fileno() >= 0:
                client.abort()


def header_map(message: h11.Request | h11.Response) -> dict[str, str]:
    """The headers that outlive this hop, by their names in lower case."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in end_to_end(message, _FRAMING):
        name, value = raw_name.decode().lower(), raw_value.decode("latin-1")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def header_list(headers: Mapping[str, str]) -> Headers:
    return [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]


async def read_body(
    client: Connection,
    head: h11.Request,
    limit: int,
    hold: Callable[[int], None] = lambda size: None,
) -> bytes:
    """The request's body, decoded. `limit` holds before and after the decoding.

    `hold` is told the size of each piece that is kept, and may refuse it.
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
                hold(len(piece))
    except CodingError as error:
        raise Refusal(415, f"{error}; send the request uncompressed") from None
    return bytes(body)


def response_head(status: int, headers: Mapping[str, str]) -> h11.Response:
    return h11.Response(status_code=status, headers=header_list(headers))
