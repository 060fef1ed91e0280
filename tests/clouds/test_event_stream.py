"""Bedrock's binary event stream becomes server-sent events. It takes `vendor` to load botocore."""

import json
import random

import pytest

from agentrun_bedrock.responses import EventStreamDecoder
from clouds import aws


def decode(*chunks):
    decoder = EventStreamDecoder()
    blocks = (b"".join(map(decoder.feed, chunks)) + decoder.close()).decode().split("\n\n")[:-1]
    lines = [block.split("\n") for block in blocks]
    return [(name[len("event: ") :], json.loads(data[len("data: ") :])) for name, data in lines]


@pytest.mark.slow
def test_a_stream_is_decoded_however_it_is_split_and_refused_if_damaged(vendor):
    events = [{"type": "ping"}, {"type": "content_block_delta", "text": "é\n\nevent: x"}]
    frames = [*map(aws.chunk, events), aws.frame(b"", {":event-type": "new"})]
    data = b"".join(frames) + aws.exception("throttlingException", "Slow down.")
    error = {"type": "rate_limit_error", "message": "throttlingException: Slow down."}
    expected = [(each["type"], each) for each in (*events, {"type": "error", "error": error})]
    chance = random.Random(1)
    for _ in range(200):
        cuts = sorted(chance.choices(range(len(data)), k=4))
        pieces = (data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))
        assert decode(*pieces) == expected

    damaged = [frames[0][:length] for length in range(1, len(frames[0]))]
    damaged += [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in range(len(data))]
    damaged += [aws.chunk(event) for event in ([], {}, {"type": "a\ndata: b"})]
    for stream in damaged:
        with pytest.raises(ValueError):
            decode(stream)
