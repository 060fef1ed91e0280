"""How answers come back: at once, without the key, and counted however they end."""

import gzip
import json
import threading
import tracemalloc
from urllib.parse import quote

import pytest

from agentrun.gateway.spec import Credential
from gateway.harness import (
    AWAIT_HANG_UP,
    CLOSING,
    DEADLINE_S,
    HANG_UP,
    KEY,
    MESSAGE,
    OPENING,
    STREAM,
    chunk,
    head,
    reply,
    sse,
    wait_until,
)

START, FINISH, END = chunk(sse(OPENING)), chunk(sse(*CLOSING)), chunk(b"")


def test_each_piece_is_passed_on_before_the_next_is_made(start, canned):
    go_on = threading.Event()
    gateway = start(canned([STREAM, START, go_on, FINISH, END]))

    answer = gateway.begin().getresponse()

    assert answer.read1() == sse(OPENING)
    assert gateway.gateway.in_flight == 1
    go_on.set()
    assert answer.read() == sse(*CLOSING)
    wait_until(lambda: gateway.gateway.in_flight == 0)
    assert [(call.input_tokens, call.output_tokens) for call in gateway.calls] == [(70, 9)]


def test_a_long_stream_takes_no_more_memory_than_a_short_one(start, canned):
    piece = chunk(sse({"type": "content_block_delta", "delta": {"text": "x" * 50_000}}))
    gateway = start(canned([STREAM, START, *[piece] * 800, FINISH, END]))
    tracemalloc.start()
    try:
        answer, size = gateway.begin().getresponse(), 0
        while data := answer.read(1 << 16):
            size += len(data)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert size > 40_000_000 and peak < 4_000_000
    assert gateway.close().usage.output_tokens == 9


def test_calls_share_one_connection_to_the_service(start, model):
    service = model({"fail": 503, "times": 1}, tls=True)
    gateway = start(service)
    assert [gateway.ask().status for _ in range(5)] == [200] * 5
    assert (len(service.requests), service.connections) == (6, 1)


@pytest.mark.parametrize(
    "answers",
    [([reply(200, MESSAGE), HANG_UP],), (reply(200, MESSAGE), [HANG_UP], reply(200, MESSAGE))],
    ids=["while idle", "as the call is sent"],
)
def test_a_kept_connection_that_the_service_closes_is_replaced_unseen(start, canned, answers):
    gateway = start(canned(*answers))
    assert [gateway.ask().status for _ in range(3)] == [200] * 3
    assert [call.status for call in gateway.calls] == [200] * 3


def test_an_answer_that_ends_with_its_connection_is_whole(start, canned):
    gateway = start(canned([head(103, {}), head(200, {}), sse(OPENING, *CLOSING), HANG_UP]))
    assert gateway.ask()[2:] == (sse(OPENING, *CLOSING), True)
    assert gateway.close().failure is None


@pytest.mark.parametrize("ending", [[HANG_UP], [END]], ids=["connection", "message"])
def test_a_stream_cut_midway_is_a_network_failure(start, canned, ending):
    service = canned([STREAM, START, *ending])
    gateway = start(service)

    answer = gateway.ask()

    assert (answer.body, answer.whole, len(service.requests)) == (sse(OPENING), False, 1)
    report = gateway.close()
    assert (report.failure.kind, report.fatal, report.usage.input_tokens) == ("network", False, 70)
    assert gateway.warnings == ["the model's answer broke off midway; try again"]


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    ("ending", "kind"), [("cut", "network"), ("error", "network"), ("length", "model")]
)
def test_a_bad_ending_is_a_failure_in_every_protocol(start, model, protocol, stream, ending, kind):
    gateway = start(model({"say": "Hello.", ending: True}, compress=True), protocol, retry_for_s=0)
    assert gateway.ask(stream=stream).whole == (ending != "cut")
    assert gateway.close().failure.kind == kind


def test_a_connection_lost_after_the_last_event_is_no_failure(start, canned):
    gateway = start(canned([STREAM, START, FINISH, HANG_UP]))
    assert gateway.ask().whole
    assert gateway.close().failure is None


@pytest.mark.parametrize(
    "answer",
    [
        reply(200, b"<html>Sign in to the network</html>"),
        reply(200, {"hello": "world"}),
        reply(204),
        reply(200, b"\x1b\x03", {"content-encoding": "br"}),
        reply(200, gzip.compress(b"{}")[:10] + b"\xff" * 9, {"content-encoding": "gzip"}),
    ],
    ids=["page", "other JSON", "nothing", "unknown coding", "broken coding"],
)
def test_an_answer_outside_the_protocol_is_a_protocol_failure(start, canned, answer):
    gateway = start(canned(answer))
    gateway.ask()
    report = gateway.close()
    assert (report.failure.kind, report.fatal) == ("protocol", False)


@pytest.mark.parametrize("begun", [[], [STREAM, START]], ids=["waiting", "streaming"])
@pytest.mark.parametrize("by", ["agent", "supervisor"])
def test_a_call_that_is_given_up_stops_and_is_counted(start, canned, begun, by):
    service = canned([*begun, AWAIT_HANG_UP])
    gateway = start(service)
    client = gateway.begin()
    wait_until(lambda: service.requests)
    if begun:
        client.getresponse().read1()

    (client if by == "agent" else gateway).close()

    assert service.hung_up.wait(DEADLINE_S)
    report = gateway.close()
    expected = (200, 70) if begun else (499, None)
    assert [(call.status, call.input_tokens) for call in gateway.calls] == [expected]
    assert (report.usage.input_tokens, report.failure) == (expected[1], None)
    assert gateway.gateway.in_flight == 0


def test_usage_that_comes_after_the_agent_has_left_is_counted(start, canned):
    left = threading.Event()
    last = chunk(sse({"choices": [{"finish_reason": "stop"}]}))
    usage = chunk(sse({"usage": {"prompt_tokens": 5, "completion_tokens": 2}}))
    gateway = start(canned([STREAM, last, left, usage, END]), "chat")
    client = gateway.begin()
    client.getresponse().read1()

    client.close()
    gateway.ask("/v1/other")  # by its answer, the gateway has seen the first client go
    left.set()

    wait_until(lambda: gateway.calls)
    assert gateway.close().usage.tokens == 7


def test_a_reader_that_stalls_does_not_hold_up_the_end(start, canned):
    gateway = start(canned([STREAM, START, *[chunk(b":" * 100_000 + b"\n")] * 400]))
    gateway.begin().getresponse()
    wait_until(lambda: gateway.gateway.report().usage.input_tokens)
    assert gateway.close().usage.input_tokens == 70


@pytest.mark.parametrize("shown", [KEY, KEY.replace("/", "\\/"), quote(KEY, safe="")])
@pytest.mark.parametrize("status", [200, 400, 401, 500])
def test_the_real_key_never_comes_back(start, canned, status, shown):
    body = b'{"error": {"message": "the key %b is wrong"}}' % shown.encode()
    headers = {"x-echo": f"Bearer {shown}", "set-cookie": "a=b", "transfer-encoding": "chunked"}
    pieces = [chunk(body[index : index + 7]) for index in range(0, len(body), 7)]
    gateway = start(canned([head(status, headers), *pieces, END]), retry_for_s=0)

    answer = gateway.ask()

    assert json.loads(answer.body) == {"error": {"message": "the key [redacted] is wrong"}}
    assert answer.headers["x-echo"] == "Bearer [redacted]" and "set-cookie" not in answer.headers
    assert "the key [redacted] is wrong" in gateway.close().failure.detail


def test_the_real_key_does_not_hide_in_a_compressed_error(start, canned):
    body = gzip.compress(f"no such key: {KEY}".encode())
    answer = start(canned(reply(400, body, {"content-encoding": "gzip"}))).ask()
    assert answer.body == b"no such key: [redacted]"


def test_a_word_that_serves_as_a_key_is_left_in_answers_and_taken_from_errors(start, canned):
    async def credential():
        return Credential("x-api-key", "", "lm-studio")

    said = {**MESSAGE, "content": "Start lm-studio."}
    gateway = start(canned(reply(200, said), reply(400, b"lm-studio?")), credential=credential)
    assert json.loads(gateway.ask().body) == said
    assert gateway.ask().body == b"[redacted]?"


def test_a_redirect_is_not_followed_or_passed_on(start, canned):
    elsewhere = canned(reply(200, MESSAGE))
    gateway = start(canned(reply(307, b"", {"location": f"{elsewhere.url}/v1/messages"})))
    answer = gateway.ask()
    assert (answer.status, "location" in answer.headers, elsewhere.requests) == (502, False, [])
    assert "answered 307; check" in gateway.close().failure.detail
