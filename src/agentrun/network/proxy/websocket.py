"""Relays a WebSocket (RFC 6455) to a secret's host, and masks each message from the server."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import h11

from agentrun._base.text import MIB
from agentrun.network.http import MAX_HEAD_BYTES, Connection, Headers, tokens

MAX_MESSAGE_BYTES = 16 * MIB
UPGRADE = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
_FINAL, _EXTENSION_BITS, _CONTROL = 0x80, 0x70, 0x08
_MASKED, _LENGTH = 0x80, 0x7F
#: After these two lengths, this many bytes give the real one.
_LONG_LENGTHS = {126: 2, 127: 8}


def with_upgrade(request: h11.Request, headers: Headers) -> Headers:
    """Pass on a request for a WebSocket, without extensions: they compress the messages."""
    if b"websocket" not in tokens(request, b"upgrade"):
        return headers
    return [*(pair for pair in headers if pair[0].lower() != b"sec-websocket-extensions"), *UPGRADE]


async def relay(client: Connection, origin: Connection, mask: Callable[[bytes], bytes]) -> None:
    """Relay until either side closes."""
    flows = [
        asyncio.create_task(_upload(client, origin)),
        asyncio.create_task(_download(origin, client, mask)),
    ]
    try:
        await asyncio.wait(flows, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for flow in flows:
            flow.cancel()
        await asyncio.wait(flows)


async def _upload(client: Connection, origin: Connection) -> None:
    with suppress(OSError):
        origin.writer.write(client.state.trailing_data[0])
        while data := await client.reader.read(MAX_HEAD_BYTES):
            origin.writer.write(data)
            await origin.writer.drain()


async def _download(origin: Connection, client: Connection, mask: Callable[[bytes], bytes]) -> None:
    """A secret may span the fragments of a message, so they are sent on as one frame."""
    early = origin.state.trailing_data[0]

    async def read(count: int) -> bytes:
        nonlocal early
        data, early = early[:count], early[count:]
        return data + await origin.reader.readexactly(count - len(data))

    opcode, message = 0, bytearray()
    with suppress(OSError, EOFError):
        while True:
            first, second = await read(2)
            if (size := second & _LENGTH) in _LONG_LENGTHS:
                size = int.from_bytes(await read(_LONG_LENGTHS[size]))
            if first & _EXTENSION_BITS or second & _MASKED:
                return  # the content is encoded, so a secret would pass unseen
            if len(message) + size > MAX_MESSAGE_BYTES:
                return
            if first & _CONTROL:
                client.writer.write(_frame(first, mask(await read(size))))
            else:
                opcode = opcode or first
                message += await read(size)
                if first & _FINAL:
                    client.writer.write(_frame(opcode | _FINAL, mask(bytes(message))))
                    opcode, message = 0, bytearray()
            await client.writer.drain()


def _frame(first: int, payload: bytes) -> bytes:
    size = len(payload)
    if size < 126:
        return bytes([first, size]) + payload
    code = 126 if size < 1 << 16 else 127
    return bytes([first, code]) + size.to_bytes(_LONG_LENGTHS[code]) + payload
