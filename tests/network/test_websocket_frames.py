"""The messages of a WebSocket are masked whole, however the server cuts them."""

import asyncio
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from agentrun.network.proxy import websocket
from support.strategies import in_pieces

SECRET, MASK = b"made-up-4f9Xq27LmZ", b"placeholder"
TEXT, FINAL, PING = 0x01, 0x80, 0x89


def frame(first, payload):
    if (size := len(payload)) < 126:
        return bytes([first, size]) + payload
    length = b"\x7e" + size.to_bytes(2) if size < 1 << 16 else b"\x7f" + size.to_bytes(8)
    return bytes([first]) + length + payload


def relayed(early, *chunks):
    """What the client gets. `early` came together with the handshake."""
    written = []

    async def relay():
        reader, state = asyncio.StreamReader(), SimpleNamespace(trailing_data=(early, False))
        writer = SimpleNamespace(write=written.append, drain=lambda: asyncio.sleep(0))
        origin, client = SimpleNamespace(reader=reader, state=state), SimpleNamespace(writer=writer)
        task = asyncio.create_task(
            websocket._download(origin, client, lambda data: data.replace(SECRET, MASK))
        )
        for chunk in chunks:
            reader.feed_data(chunk)
            await asyncio.sleep(0)
        reader.feed_eof()
        await task

    asyncio.run(relay())
    return b"".join(written)


@given(st.sampled_from([0, 107, 108, 114, 115, 65_517, 65_518, 65_524, 65_525]), st.data())
def test_fragments_become_one_masked_frame(padding, data):
    fragments = data.draw(in_pieces(SECRET))
    fragments[0] = b"x" * padding + fragments[0]
    frames = [
        frame(TEXT * (number == 0) | FINAL * (number == len(fragments) - 1), each)
        for number, each in enumerate(fragments)
    ]
    frames.insert(data.draw(st.integers(0, len(frames) - 1)), frame(PING, SECRET))
    expected = frame(PING, MASK) + frame(FINAL | TEXT, b"x" * padding + MASK)
    assert relayed(*data.draw(in_pieces(b"".join(frames)))) == expected


@given(st.lists(st.binary(max_size=3) | st.just(frame(FINAL | TEXT, SECRET)), min_size=1))
def test_any_bytes_give_the_same_whole_or_in_pieces(chunks):
    assert relayed(*chunks) == relayed(b"".join(chunks))
