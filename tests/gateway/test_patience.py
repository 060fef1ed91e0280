"""Waiting out an outage, the deadline on silence, and stopping a CLI that repeats itself."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.gateway.faults import Fault, of_status
from agentrun.gateway.metering.refusals import MAX_REFUSED_MAIN_CALLS, MAX_REFUSED_OTHER_CALLS
from agentrun.gateway.retries import RetryPolicy, Tries
from agentrun.gateway.spec import Limits
from agentrun.runner.outcome import decide_outcome
from gateway.harness import (
    AWAIT_HANG_UP,
    CLOSING,
    DEADLINE_S,
    HANG_UP,
    MESSAGE,
    OPENING,
    STREAM,
    chunk,
    reply,
    sse,
    wait_until,
)

OVERLOADED = of_status(529, {}, b'{"error": {"message": "Overloaded"}}')
CONTENT = {"type": "content_block_start", "content_block": {"type": "text"}}
ERROR_EVENT = {"type": "error", "error": {"type": "overloaded_error"}}
GOOD, TOO_LONG = reply(200, MESSAGE), reply(400, {"error": {"message": "prompt is too long"}})
SIDE = {"tools": False}


def fail_from(policy, now, until=float("inf")):
    """Fail one call on a made-up clock. Returns the time, its tries and the last decision."""
    tries = Tries()
    while not isinstance(decision := policy.after(OVERLOADED, tries, now, now), Fault):
        assert tries.failed < 100
        if (now := now + decision) >= until:
            break
    return now, tries.failed, decision


def test_an_outage_is_waited_out_for_the_whole_time_with_few_tries_and_warnings():
    warnings = []
    now, tries, fault = fail_from(RetryPolicy(240, 0.5, warnings.append, reached=True), 0)
    assert now == pytest.approx(240) and 15 <= tries <= 24
    assert fault.fatal_for == "tools" and "gave up after 240 s" in fault.failure.detail
    assert "(Overloaded); waiting and retrying for up to 240 s" in warnings[0]
    assert 3 <= len(warnings) <= 4


@given(st.floats(0, 1e7), st.floats(0.1, 600))
def test_the_wait_ends_at_its_deadline_whatever_the_clock_reads(start, seconds):
    now, _, _ = fail_from(RetryPolicy(seconds, 0.5, lambda _: None, reached=True), start)
    assert now - start == pytest.approx(seconds)


def test_a_call_that_the_cli_repeats_does_not_start_the_wait_again():
    policy = RetryPolicy(240, 0.5, print, reached=True)
    now, _, _ = fail_from(policy, 0, until=60)  # the CLI's own timeout
    now, _, _ = fail_from(policy, now + 5)
    assert now == pytest.approx(240)
    assert fail_from(policy, now + 5)[1] == 1


@pytest.mark.parametrize("ended_by", ["an answer", "time"])
def test_a_later_outage_gets_the_whole_time(ended_by):
    policy = RetryPolicy(240, 0.5, print, reached=True)
    now, _, _ = fail_from(policy, 0, until=200)
    if ended_by == "time":
        now += 600
    else:
        policy.end_outage()
    assert fail_from(policy, now)[0] == pytest.approx(now + 240)


def test_a_call_gives_up_even_if_other_calls_succeed():
    policy, tries = RetryPolicy(240, 0.5, print, reached=True), Tries()
    policy.after(OVERLOADED, tries, 0, 0)
    policy.end_outage()
    assert isinstance(policy.after(OVERLOADED, tries, 240, 240), Fault)


def test_a_long_reset_is_waited_for_only_if_it_fits():
    limited = of_status(429, {"retry-after": "100"}, b"")
    assert RetryPolicy(240, 0.5, print, reached=True).after(limited, Tries(), 0, 0) == 100
    fault = RetryPolicy(90, 0.5, print, reached=True).after(limited, Tries(), 0, 0)
    assert (fault.kind, fault.retry_after_s, fault.fatal_for) == ("quota", 100, "tools")


def test_a_server_that_has_answered_before_is_waited_for_when_it_goes_away(start, canned):
    gateway = start(canned(reply(503), *[[HANG_UP]] * 7, GOOD))
    assert gateway.ask().status == 200
    assert (len(gateway.warnings), gateway.close().failure) == (1, None)


def test_the_run_ends_when_the_gateway_gives_up_so_the_cli_cannot_retry(start, canned):
    service = canned(reply(529))
    gateway = start(service, retry_for_s=0)
    assert [gateway.ask().status for _ in range(3)] == [529, 400, 400]
    assert (len(service.requests), gateway.stops) == (1, [True])


def test_an_overload_before_any_content_is_retried_unseen_and_is_no_turn(start, canned):
    whole = sse(OPENING, CONTENT, *CLOSING)
    service = canned(reply(200, sse(OPENING, ERROR_EVENT)), reply(200, whole))
    gateway = start(service, hold_s=DEADLINE_S, limits=Limits(max_turns=1))
    assert gateway.ask().body == whole
    report = gateway.close()
    assert (report.failure, report.turns, report.usage.input_tokens) == (None, 1, 140)


def test_content_is_not_held_back_and_ends_the_retries(start, canned):
    begun = [STREAM, chunk(sse(OPENING, CONTENT)), AWAIT_HANG_UP]
    service = canned(begun, reply(200, sse(OPENING, CONTENT, ERROR_EVENT)))
    gateway = start(service, hold_s=DEADLINE_S * 2)
    assert gateway.begin().getresponse().read1() == sse(OPENING, CONTENT)
    assert gateway.ask().body.endswith(sse(ERROR_EVENT)) and len(service.requests) == 2


@pytest.mark.parametrize(
    ("begun", "status"), [([], 504), ([STREAM, chunk(sse(OPENING))], 200)], ids=["head", "content"]
)
def test_a_call_that_is_silent_before_its_content_is_sent_again(start, canned, begun, status):
    service = canned([*begun, AWAIT_HANG_UP], GOOD)
    gateway = start(service, stall_s=0.5, hold_s=DEADLINE_S)
    assert gateway.ask().status == 200 and service.hung_up.wait(DEADLINE_S)
    assert gateway.calls[0].status == status and "sent nothing for 0.5 s" in gateway.warnings[0]
    assert gateway.close().failure is None


def test_a_stream_that_goes_silent_midway_is_cut_so_that_the_cli_asks_again(start, canned):
    gateway = start(canned([STREAM, chunk(sse(OPENING, CONTENT)), AWAIT_HANG_UP]), stall_s=0.5)
    assert not gateway.ask().whole
    report = gateway.close()
    assert not report.fatal and "--stall-timeout" in report.failure.detail


def test_silence_after_the_last_event_is_no_failure(start, canned):
    gateway = start(canned([STREAM, chunk(sse(OPENING, *CLOSING)), AWAIT_HANG_UP]), stall_s=0.5)
    assert gateway.ask().whole and gateway.close().failure is None


def test_a_timeout_during_an_outage_names_the_outage(start, canned):
    gateway = start(canned(reply(529, b"", {"retry-after": 30})))
    gateway.begin()
    wait_until(lambda: gateway.calls)
    outcome = decide_outcome(
        interrupted=None, timed_out="stopped", report=gateway.close(), own_fault=None, verdict=None
    )
    assert (outcome.status, outcome.failure.kind) == ("timeout", "network")
    assert "answered 529" in outcome.detail


def test_a_cli_that_repeats_a_refused_call_is_stopped_although_its_summaries_work(start, canned):
    service = canned(*[TOO_LONG, GOOD] * 20)
    gateway = start(service)
    for _ in range(20):
        gateway.ask()
        gateway.ask(**SIDE)
    report = gateway.close()
    assert len(service.requests) == 2 * MAX_REFUSED_MAIN_CALLS - 1
    assert (report.fatal, report.failure.kind) == (True, "model")
    assert "prompt is too long" in report.failure.detail


def test_a_cli_that_repeats_a_refused_side_call_is_stopped(start, canned):
    service = canned(GOOD, TOO_LONG)
    gateway = start(service)
    for call in [{}, *[SIDE] * 40]:
        gateway.ask(**call)
    assert (len(service.requests), gateway.close().fatal) == (1 + MAX_REFUSED_OTHER_CALLS, True)


def test_refusals_between_answers_do_not_add_up(start, canned):
    gateway = start(canned(*[TOO_LONG, TOO_LONG, GOOD] * 30))
    for call in [{}, SIDE, {}] * 30:
        gateway.ask(**call)
    assert gateway.close().failure is None
