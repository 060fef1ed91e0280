"""Limits on turns, tokens and cost."""

import subprocess
import sys
import threading

import pytest

from agentrun._base.usage import Counts
from agentrun.errors import Rejected
from agentrun.gateway.metering.prices import Charge, PriceList, check_priced
from agentrun.gateway.spec import Limits
from agentrun_services import ANTHROPIC, OPENAI, OPENROUTER
from gateway.harness import (
    AWAIT_HANG_UP,
    CLOSING,
    MESSAGE,
    OPENING,
    STREAM,
    chunk,
    read_answer,
    reply,
    sse,
    wait_until,
)

SONNET = "claude-sonnet-4-5"  # $3 in and $15 out for a million tokens
MARKED = {"subagent_headers": ("x-sub",)}
SIDE, SUBAGENT = {"tools": False}, {"headers": {"x-sub": "1"}}


@pytest.mark.parametrize(
    ("limits", "named"),
    [
        (Limits(max_turns=2), "--max-turns 2"),
        (Limits(max_tokens=1100), "--max-tokens 1100"),
        (Limits(max_cost=0.0015), "--max-cost 0.0015"),
    ],
)
def test_no_call_is_sent_once_a_limit_is_reached(start, model, protocol, limits, named):
    provider = model()
    gateway = start(provider, protocol, limits=limits)

    assert [gateway.ask(model=SONNET).status for _ in range(2)] == [200, 200]
    assert (gateway.gateway.report().limit, gateway.stops) == (None, [])
    assert [gateway.ask(model=SONNET).status for _ in range(2)] == [400, 400]

    report = gateway.close()
    assert named in report.limit
    assert (len(provider.requests), len(gateway.stops), report.failure) == (2, 1, None)


def test_subagents_and_side_calls_are_no_turns_where_they_can_be_told_apart(start):
    gateway = start([], limits=Limits(max_turns=2), **MARKED)
    gateway.ask(**SIDE)
    calls = ({}, SUBAGENT, SIDE, SUBAGENT, {}, SUBAGENT)
    assert [gateway.ask(**call).status for call in calls] == [200] * 5 + [400]


def test_any_answered_call_is_a_turn_where_they_cannot(start):
    gateway = start([], limits=Limits(max_turns=2))
    assert [gateway.ask(**call).status for call in (SIDE, {}, {})] == [200, 200, 400]


def test_an_agent_without_tools_has_turns_too(start):
    gateway = start([], limits=Limits(max_turns=1), **MARKED)
    assert [gateway.ask(**SIDE).status for _ in range(2)] == [200, 400]


def test_failed_and_broken_calls_are_no_turns(start):
    steps = [{"fail": 400, "times": 1}, {"fail": 500, "times": 2}, {"cut": True, "times": 1}]
    gateway = start(steps, limits=Limits(max_turns=1))
    answers = [gateway.ask() for _ in range(4)]
    assert [each.status == 200 and each.whole for each in answers] == [False, False, True, False]


def test_parallel_calls_do_not_pass_the_turn_limit(start, model):
    provider = model({"wait": 0.1})
    gateway = start(provider, limits=Limits(max_turns=3))
    clients = [gateway.begin() for _ in range(10)]
    statuses = sorted(read_answer(client.getresponse()).status for client in clients)
    assert (statuses, len(provider.requests)) == ([200] * 3 + [400] * 7, 3)


def test_a_call_that_waited_takes_the_turn_of_one_that_failed(start, canned):
    fail = threading.Event()
    provider = canned([fail, reply(400)], reply(200, MESSAGE))
    gateway = start(provider, limits=Limits(max_turns=1))
    gateway.begin()
    wait_until(lambda: provider.requests)
    second = gateway.begin()
    wait_until(lambda: gateway.gateway.in_flight == 2)

    assert len(provider.requests) == 1
    fail.set()
    assert (second.getresponse().status, gateway.close().limit) == (200, None)


@pytest.mark.parametrize(
    ("limits", "shown"),
    [(Limits(max_tokens=70), [OPENING]), (Limits(max_turns=1), [OPENING, *CLOSING])],
)
def test_what_an_open_stream_has_shown_counts(start, canned, limits, shown):
    provider = canned([STREAM, chunk(sse(*shown)), AWAIT_HANG_UP])
    gateway = start(provider, limits=limits)
    gateway.begin().getresponse().read1()
    assert (gateway.ask().status, len(provider.requests)) == (400, 1)


def test_the_tokens_of_all_calls_count(start):
    gateway = start([], limits=Limits(max_tokens=1200), **MARKED)
    assert [gateway.ask(**call).status for call in (SIDE, SUBAGENT, {})] == [200, 200, 400]


@pytest.mark.parametrize("limits", [Limits(max_tokens=10**6), Limits(max_cost=9)])
def test_a_service_without_usage_cannot_be_held_to_a_limit(start, canned, limits):
    gateway = start(canned(reply(200, {"type": "message"})), limits=limits)
    assert [gateway.ask(model=SONNET).status for _ in range(2)] == [200, 400]
    report = gateway.close()
    assert report.fatal and "reports no usage" in report.failure.detail


def said(**usage):
    choice = {"message": {"content": "Hi."}, "finish_reason": "stop"}
    return "chat", reply(200, {"choices": [choice], "usage": usage})


@pytest.mark.parametrize(
    ("protocol", "answer"),
    [
        said(),
        said(prompt_tokens=0, completion_tokens=0, total_tokens=0),
        said(prompt_tokens=0, completion_tokens=5),
        said(prompt_tokens=9, completion_tokens=0),
        said(prompt_tokens=9),
        said(completion_tokens=5),
        said(total_tokens=14),
        said(prompt_tokens=-9, completion_tokens=5),
        said(prompt_tokens="9", completion_tokens=5),
        said(prompt_tokens=9, completion_tokens=10**30),
        ("messages", reply(200, sse(OPENING, {"type": "message_delta"}, CLOSING[1]))),
        (
            "messages",
            reply(200, MESSAGE | {"usage": MESSAGE["usage"] | {"cache_read_input_tokens": -1}}),
        ),
        ("responses", reply(200, {"output": [{}], "usage": {"input_tokens": 9}})),
        ("gemini", reply(200, {"candidates": [{"finishReason": "STOP"}], "usageMetadata": {}})),
    ],
)
def test_usage_that_cannot_be_true_fails_a_run_with_a_limit(start, canned, protocol, answer):
    service = canned(answer)
    limited, free = start(service, protocol, limits=Limits(max_tokens=99)), start(service, protocol)
    assert limited.ask().status == free.ask().status == 200
    assert "cannot be enforced" in limited.close().failure.detail  # even if no call follows
    assert free.close().failure is None


@pytest.mark.parametrize(("caller", "counted"), [("program", True), ("direct", False)])
@pytest.mark.parametrize("protocol", ["messages", "responses"])
def test_a_tool_call_by_a_hosted_program_may_use_no_tokens(
    start, canned, protocol, caller, counted
):
    calls, usage = [{"caller": {"type": caller}}], {"input_tokens": 0, "output_tokens": 0}
    answer = {"type": "message", "content": calls, "output": calls, "usage": usage}
    gateway = start(canned(reply(200, answer)), protocol, limits=Limits(max_tokens=99))
    gateway.ask()
    assert (gateway.close().failure is None) == counted


def test_zeros_at_the_end_of_a_stream_do_not_erase_its_usage(start, canned):
    zeros = {"type": "message_delta", "usage": {"input_tokens": 0, "output_tokens": 0}}
    gateway = start(canned(reply(200, sse(OPENING, CLOSING[0], zeros, CLOSING[1]))))
    gateway.ask()
    assert gateway.close().usage.tokens == 79


def test_each_kind_of_token_has_its_price(start):
    gateway = start([], limits=Limits(max_cost=1))
    gateway.ask(model=SONNET)
    dollars = (120 * 3 + 30 * 15 + 400 * 0.3 + 50 * 3.75) / 1e6
    assert gateway.calls[0].cost_usd == gateway.close().usage.cost_usd == pytest.approx(dollars)


def test_a_cache_that_is_kept_longer_costs_more():
    written = Counts(cache_write_tokens=1000)
    assert PriceList(ANTHROPIC).cost(
        Charge(SONNET, written, long_cache_tokens=1000)
    ) == pytest.approx(0.006)


def test_an_advisors_tokens_stand_under_its_own_model(start, canned):
    advice = {"type": "advisor_message", "model": "claude-opus-4-5", "output_tokens": 1000}
    usage = {
        "output_tokens": 100,
        "iterations": [{"type": "message", "output_tokens": 100}, advice],
    }
    provider = canned(reply(200, {"type": "message", "model": SONNET, "usage": usage}))
    gateway = start(provider, limits=Limits(max_cost=1))
    gateway.ask(model=SONNET)
    assert gateway.close().usage.by_model == {
        SONNET: Counts(output_tokens=100, cost_usd=0.0015),
        "claude-opus-4-5": Counts(output_tokens=1000, cost_usd=0.025),
    }
    assert gateway.calls[0].output_tokens == 1100


@pytest.mark.parametrize(("asked", "sent"), [("no-such-model", 0), (SONNET, 1)])
def test_a_model_without_a_price_is_an_error(start, model, asked, sent):
    provider = model({"say": "Hi.", "model": "no-such-model"})
    gateway = start(provider, limits=Limits(max_cost=9))
    gateway.ask(model=asked)
    gateway.ask(model=asked)
    report = gateway.close()
    assert (len(provider.requests), report.fatal, report.limit) == (sent, True, None)
    assert "no price is known for model 'no-such-model'" in report.failure.detail


def test_a_price_is_checked_before_the_run():
    for service, name in [
        (ANTHROPIC, "sonnet"),
        (ANTHROPIC, "opusplan"),
        (ANTHROPIC, f"{SONNET}[1m]"),
        (OPENAI, "gpt-5"),
        (OPENROUTER, "anthropic/claude-sonnet-4.5"),
    ]:
        check_priced(service, name)
    with pytest.raises(Rejected, match="no price is known for model 'nonesuch'"):
        check_priced(ANTHROPIC, "nonesuch")


def test_without_a_cost_limit_nothing_heavy_is_loaded():
    program = """
import sys
from agentrun.gateway.scripted.script import load_script
from gateway.harness import Running
gateway = Running(load_script("demo"))
gateway.ask(model="claude-sonnet-4-5")
print(gateway.close().usage.cost_usd, {"genai_prices", "pydantic", "zstandard"} & set(sys.modules))
"""
    tests = __file__.rpartition("/gateway/")[0]
    done = subprocess.run([sys.executable, "-c", program], cwd=tests, capture_output=True)
    assert done.stdout == b"None set()\n", done.stderr
