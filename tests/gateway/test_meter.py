"""Reading usage from answers: each model service's format, and malformed input."""

import gzip
import json
import zlib
from itertools import pairwise

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from agentrun._base.sanitize import one_line
from agentrun._base.usage import Counts
from agentrun.gateway import faults
from agentrun.gateway.http.scrub import Scrubber
from agentrun.gateway.metering.meter import Meter
from agentrun.gateway.protocols import DIALECTS
from agentrun.gateway.protocols.base import Reading, Reply
from agentrun.network.compression import CodingError, decoder
from gateway.harness import CLOSING, KEY, OPENING, sse


def read(protocol, *chunks, **options):
    meter = Meter(DIALECTS[protocol], Reading(), **options)
    for chunk in chunks:
        meter.feed(chunk)
    meter.close()
    return meter.reading


def split(data, cuts):
    places = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    return [data[start:end] for start, end in pairwise(places)]


def counts(fresh, output, cache_read=None, cache_write=None):
    return Counts(
        input_tokens=fresh,
        output_tokens=output,
        cache_read_tokens=cache_read,
        cache_write_tokens=cache_write,
    )


# Usage is built with each service's own SDK types, so a field that they rename fails here.


def test_messages_count_the_cache_apart_and_a_delta_is_a_running_total():
    from anthropic.types import MessageDeltaUsage, Usage

    first = Usage(
        input_tokens=10,
        output_tokens=1,
        cache_read_input_tokens=200,
        cache_creation_input_tokens=30,
        cache_creation={"ephemeral_1h_input_tokens": 20, "ephemeral_5m_input_tokens": 10},
    )
    deltas = [
        MessageDeltaUsage(output_tokens=5),
        MessageDeltaUsage(output_tokens=8, input_tokens=12),
    ]
    assert not first.model_extra
    reading = read(
        "messages",
        sse({"type": "message_start", "message": {"usage": first.model_dump()}}),
        sse(*({"type": "message_delta", "usage": delta.model_dump()} for delta in deltas)),
    )
    assert (reading.counts, reading.long_cache_tokens) == (counts(12, 8, 200, 30), 20)


def test_a_compaction_is_counted_beside_the_answer():
    steps = [{"type": "compaction", "input_tokens": 900}, {"type": "message", "input_tokens": 70}]
    delta = {"type": "message_delta", "usage": {"output_tokens": 9, "iterations": steps}}
    reading = read("messages", sse(OPENING, delta, delta))
    assert (reading.counts, reading.extra) == (counts(70, 9), [(None, counts(900, None))])


def test_the_model_that_takes_over_midway_is_the_one_that_answered():
    block = {"type": "fallback", "from": {"model": "m"}, "to": {"model": "other"}}
    handover = {"type": "content_block_start", "content_block": block}
    assert read("messages", sse(OPENING, handover, *CLOSING)).model == "other"


def test_responses_count_the_cache_inside_input_and_reasoning_inside_output():
    from openai.types.responses import ResponseUsage

    usage = ResponseUsage(
        input_tokens=240,
        input_tokens_details={"cached_tokens": 200, "cache_write_tokens": 30},
        output_tokens=8,
        output_tokens_details={"reasoning_tokens": 5},
        total_tokens=248,
    )
    answer = json.dumps({"output": [], "usage": usage.model_dump()}).encode()
    assert read("responses", answer).counts == counts(10, 8, 200, 30)


def test_chat_counts_the_cache_inside_the_prompt_and_reasoning_inside_the_completion():
    from openai.types import CompletionUsage

    usage = CompletionUsage(
        prompt_tokens=210,
        prompt_tokens_details={"cached_tokens": 200},
        completion_tokens=8,
        completion_tokens_details={"reasoning_tokens": 5},
        total_tokens=218,
    )
    assert not usage.prompt_tokens_details.model_extra
    assert read("chat", sse({"usage": usage.model_dump()})).counts == counts(10, 8, 200)


def test_gemini_counts_the_cache_inside_the_prompt_and_thoughts_apart():
    from google.genai.types import GenerateContentResponseUsageMetadata

    usage = GenerateContentResponseUsageMetadata(
        prompt_token_count=206,
        cached_content_token_count=200,
        tool_use_prompt_token_count=4,
        candidates_token_count=3,
        thoughts_token_count=5,
    )
    event = {"usageMetadata": usage.model_dump(by_alias=True)}
    assert read("gemini", sse(event)).counts == counts(10, 8, 200)
    assert read("gemini", json.dumps([{}, event]).encode()).counts == counts(10, 8, 200)


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ({"usage": {"prompt_tokens": 9, "prompt_cache_hit_tokens": 7}}, counts(2, None, 7)),
        ({"choices": [{"usage": {"prompt_tokens": 9, "cached_tokens": 7}}]}, counts(2, None, 7)),
        ({"usage": {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 15}}, counts(9, 6)),
        ({"usage": {"prompt_tokens": 9, "num_cached_tokens": 7}}, counts(2, None, 7)),
        ({"x_groq": {"usage": {"prompt_tokens": 9, "completion_tokens": 1}}}, counts(9, 1)),
        ({"usage": {"prompt_tokens": "9", "completion_tokens": -1}}, Counts()),
    ],
)
def test_other_servers_forms_of_chat_usage(event, expected):
    assert read("chat", sse(event)).counts == expected


def test_a_cache_that_is_written_and_read_in_one_call_counts_once():
    usage = {
        "prompt_tokens": 9,
        "prompt_tokens_details": {"cached_tokens": 7, "cache_write_tokens": 7},
    }
    assert read("chat", sse({"usage": usage})).counts == counts(2, None, 0, 7)


def test_an_event_over_the_limit_is_skipped():
    large = sse({"type": "error", "padding": "x" * 500})
    reading = read("messages", sse(OPENING), large, sse(*CLOSING), limit=200)
    assert (reading.counts, reading.complete, reading.error) == (counts(70, 9), True, None)


PROTOCOLS = st.sampled_from(list(DIALECTS))
CUTS = st.lists(st.integers(0, 5000), max_size=20)
TOKENS = st.integers(0, 10**9)
WORDS = st.sampled_from(
    """type message message_start message_delta message_stop usage iterations compaction model
    input_tokens output_tokens error code status details response response.completed output
    response.failed choices finish_reason prompt_tokens completion_tokens total_tokens candidates
    usageMetadata promptTokenCount finishReason delta stop_reason tools messages input contents
    content parts role user assistant name function custom namespace functionDeclarations
    tool_addition tool definition content_block content_block_start resets_at""".split()  # noqa: SIM905
)
VALUES = st.recursive(
    WORDS | st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=5),
    max_leaves=12,
)


def places(value):
    """Every container and key in a JSON value."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


@given(
    PROTOCOLS,
    st.builds(counts, TOKENS, TOKENS, TOKENS, TOKENS),
    st.text(),
    st.sampled_from([b"\n", b"\r\n", b"\r", None]),
    st.sampled_from([b"", b"\xef\xbb\xbf", b": keep-alive\n\n"]),
    CUTS,
)
def test_the_reading_does_not_depend_on_framing(protocol, usage, words, newline, lead, cuts):
    dialect = DIALECTS[protocol]
    if not dialect.reports_cache_writes:
        usage = counts(usage.input_tokens, usage.output_tokens, usage.cache_read_tokens)
    reply = Reply(id="1", model="m", usage=usage, text=words)
    data = json.dumps(dialect.response(reply), ensure_ascii=False, indent=1).encode()
    if newline:
        stream = lead + b"".join(map(dialect.frame, dialect.events(reply))) + dialect.trailer
        data = stream.replace(b'{"', b'{\ndata:"', 1).replace(b"\n", newline)
    assert read(protocol, *split(data, cuts)) == Reading("m", usage, complete=True)


@given(PROTOCOLS, st.integers(0, 10**6))
def test_a_stream_without_its_end_marker_is_a_fault(protocol, place):
    dialect = DIALECTS[protocol]
    events = list(dialect.events(Reply(id="1", model="m", usage=counts(1, 2, 3, 4), text="Hello")))
    needed = events[:-1] if protocol == "chat" else events  # its usage follows the end
    data = b"".join(map(dialect.frame, needed)).rstrip()
    assert faults.of_reading(read(protocol, data)) is None
    assert faults.of_reading(read(protocol, data[: place % len(data)])) is not None


@given(PROTOCOLS, st.lists(st.tuples(st.integers(0, 999), VALUES), min_size=1, max_size=4))
def test_fields_of_any_type_give_counts_or_unknown(protocol, changes):
    dialect = DIALECTS[protocol]
    reply = Reply(id="1", model="m", usage=counts(1, 2, 3, 4))
    events = [*dialect.events(reply), dialect.response(reply), dialect.error_event("No.")]
    for place, value in changes:
        everywhere = list(places(events))
        holder, key = everywhere[place % len(everywhere)]
        holder[key] = value
    reading = read(protocol, sse(*events))
    assert all(n is None or (type(n) is int and n >= 0) for n in vars(reading.counts).values())
    assert reading.model is None or isinstance(reading.model, str)
    fault = faults.of_reading(reading)
    assert fault is None or one_line(fault.failure.detail) == fault.failure.detail


@given(PROTOCOLS, st.lists(st.binary() | st.sampled_from([b"data:", b"\n", b"\r", b"[" * 9999])))
def test_any_bytes_give_the_same_reading_whole_or_in_pieces(protocol, chunks):
    assert read(protocol, *chunks) == read(protocol, b"".join(chunks))


@given(st.integers(300, 599), st.dictionaries(WORDS, VALUES), st.text())
def test_any_error_has_a_kind_and_one_line(status, error, reset):
    body = json.dumps({"error": error}).encode()
    failure = faults.of_status(status, {"retry-after": reset}, body).failure
    assert failure.kind in ("auth", "quota", "model", "network") and "\n" not in failure.detail
    assert failure.retry_after_s is None or 0 <= failure.retry_after_s < float("inf")


@given(PROTOCOLS, st.dictionaries(WORDS, VALUES))
def test_no_request_keeps_a_web_tool_after_one_removal(protocol, body):
    dialect = DIALECTS[protocol]
    offered = dialect.tools(body)
    list(dialect.history(body))
    dialect.remove_web_tools(body)
    assert dialect.remove_web_tools(body) == []
    assert len(dialect.tools(body)) <= len(offered)


ENCODERS = [
    ("gzip", gzip.compress),
    ("gzip", lambda data: gzip.compress(data[:3]) + gzip.compress(data[3:])),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("zstd", zstandard.compress),
]


@given(st.sampled_from(ENCODERS), st.binary(), st.sampled_from([1, 9000]), CUTS)
def test_a_coding_is_undone_however_it_is_split(encoder, data, times, cuts):
    decode, encoded = decoder(encoder[0]), encoder[1](data * times)
    assert b"".join(out for piece in split(encoded, cuts) for out in decode(piece)) == data * times


@pytest.mark.parametrize("coding", ["gzip", "deflate", "zstd", "br", "gzip, br"])
def test_data_outside_its_coding_is_an_error(coding):
    with pytest.raises(CodingError):
        list(decoder(coding)(b"\xff" * 20))


@given(st.lists(st.sampled_from([KEY, KEY[:9], KEY[9:], "s", "\n"])), CUTS)
def test_the_key_is_taken_out_however_it_is_split(parts, cuts):
    data, scrubber = "".join(parts).encode(), Scrubber(KEY)
    passed = b"".join(map(scrubber.chunk, split(data, cuts))) + scrubber.held
    assert passed == data.replace(KEY.encode(), b"[redacted]")
