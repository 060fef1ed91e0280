"""One HTTP/1.1 connection, as h11 events over asyncio streams.

The peer's mistakes raise `h11.RemoteProtocolError`, whose `error_status_hint` is the status to
answer with: 431 for a head over `MAX_HEAD_BYTES`. Nothing here has a deadline: callers set them.
"""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from http import HTTPStatus

import h11

from agentrun.network.sockets import on_error

MAX_HEAD_BYTES = 64 * 1024
_READ_BYTES = 256 * 1024
_LINGER_S = 1.0

Head = h11.Request | h11.Response | h11.InformationalResponse
Headers = list[tuple[bytes, bytes]]

_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection"
    b" te trailer upgrade".split()
)
FRAMING = frozenset((b"content-length", b"transfer-encoding"))


class Refusal(Exception):
    """A refused request. The message is for the client: the cause, then the fix."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Connection:
    """`role` is ours: `h11.SERVER` or `h11.CLIENT`. `state` is h11's own state machine."""

    def __init__(
        self,
        role: type[h11.CLIENT] | type[h11.SERVER],
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self.state = h11.Connection(role, max_incomplete_event_size=MAX_HEAD_BYTES)
        self.reader = reader
        self.writer = writer

    async def next_event(self) -> h11.Event:
        """The peer's next event. After `EndOfMessage`, call `next_cycle` first."""
        while (event := self.state.next_event()) is h11.NEED_DATA:
            self.state.receive_data(await self.reader.read(self._read_size()))
        if not isinstance(event, h11.Event):
            raise h11.LocalProtocolError("read past the end of a message")
        return event

    def _read_size(self) -> int:
        if self.state.their_state is h11.SEND_BODY:
            return _READ_BYTES
        # h11 applies its limit only to a head that is incomplete, so never read more at once.
        return max(1, MAX_HEAD_BYTES - len(self.state.trailing_data[0]))

    async def body(self) -> AsyncIterator[bytes]:
        """The pieces of the peer's body as they arrive, up to the end of its message."""
        while isinstance(event := await self.next_event(), h11.Data):
            yield bytes(event.data)

    async def send(self, *events: h11.Event) -> None:
        """Send the events in one write, and wait while the send buffer is full."""
        self.writer.write(b"".join([self.state.send(event) or b"" for event in events]))
        await self.writer.drain()

    def next_cycle(self) -> bool:
        """Prepare the connection for another request. Return whether it can be reused."""
        if self.state.our_state is not h11.DONE or self.state.their_state is not h11.DONE:
            return False
        self.state.start_next_cycle()
        return True

    async def refuse(
        self,
        status: int,
        body: bytes,
        content_type: str = "text/plain; charset=utf-8",
        *,
        reason: bytes = b"",
    ) -> None:
        """Send an error response, unless a response has begun. The caller must then close."""
        if self.state.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return
        headers = [
            ("Content-Type", content_type),
            ("Content-Length", str(len(body))),
            ("Connection", "close"),
        ]
        reason = reason or HTTPStatus(status).phrase.encode()
        head = h11.Response(status_code=status, reason=reason, headers=headers)
        # The body bypasses h11, which would refuse it after a HEAD; the close makes that safe.
        self.writer.write((self.state.send(head) or b"") + body)
        await self.linger()

    async def linger(self) -> None:
        """Half-close and briefly discard input. Closing with unread bytes loses our response."""
        with suppress(OSError):  # a disconnect or the timeout
            if not self.writer.can_write_eof():  # TLS has a closing handshake instead
                if not self.writer.is_closing():  # early Python 3.11 breaks on a second close
                    self.writer.close()
                await self.writer.wait_closed()
                return
            self.writer.write_eof()
            async with asyncio.timeout(_LINGER_S):
                while await self.reader.read(_READ_BYTES):
                    pass

    async def detach(self) -> tuple[socket.socket, bytes]:
        """Close the streams. Return their socket and the bytes read after the last head."""
        if self.writer.is_closing():
            raise ConnectionResetError
        sock: socket.socket = self.writer.get_extra_info("socket").dup()
        self.abort()
        with on_error(sock.close):
            return sock, self.state.trailing_data[0] + await self.reader.read()

    def abort(self) -> None:
        """Close at once, without sending buffered data."""
        self.writer.transport.abort()


async def accept(sock: socket.socket, tls: ssl.SSLContext | None = None) -> Connection:
    """Our side of a client's connection, after the TLS handshake if there is one."""
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(reader)
    transport, _ = await loop.connect_accepted_socket(lambda: protocol, sock, ssl=tls)
    if not tls:
        transport.set_write_buffer_limits(0)  # no buffering, so an abort loses nothing
    return Connection(h11.SERVER, reader, asyncio.StreamWriter(transport, protocol, reader, loop))


def end_to_end(message: Head, drop: Iterable[bytes] = ()) -> Headers:
    """The headers that a proxy forwards, except the lower-case names in `drop`.

    Only one framing header is kept, so that the next hop cannot disagree on where the body ends.
    """
    unwanted = {*_HOP_BY_HOP, *(tokens(message, b"connection") - FRAMING), *drop}
    if tokens(message, b"transfer-encoding"):
        unwanted.add(b"content-length")
    return [pair for pair in message.headers.raw_items() if pair[0].lower() not in unwanted]


def tokens(message: Head, header: bytes) -> set[bytes]:
    """The comma-separated values of a header, in lower case."""
    values = (value for name, value in message.headers if name == header)
    return {token.strip().lower() for value in values for token in value.split(b",")}
