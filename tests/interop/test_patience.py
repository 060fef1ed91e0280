"""Each real CLI behind a model service that is down, silent or refuses."""

from contextlib import closing

import pytest

from agentrun.gateway.metering.refusals import MAX_REFUSED_MAIN_CALLS, MAX_REFUSED_OTHER_CALLS
from agentrun.gateway.protocols import DIALECTS
from agentrun.gateway.protocols.base import Reply
from agentrun.gateway.scripted.steps import USAGE
from gateway.harness import AWAIT_HANG_UP, STREAM, Canned, chunk, reply
from support.clis import RUNTIMES, ask, each_cli, provider_args

TOO_LONG = "prompt is too long: 250000 tokens > 200000 maximum"


def run_against(cli, runtime, answers, *flags):
    with closing(Canned(*answers)) as server:
        return cli.run(*provider_args(runtime, server), *flags, input="Go."), server


def dialect_of(runtime):
    return DIALECTS[runtime.services[0].protocol]


def frames(runtime):
    dialect = dialect_of(runtime)
    events = dialect.events(Reply(id="1", model="claude-sonnet-4-6", usage=USAGE, text="Back."))
    return [*map(dialect.frame, events), dialect.trailer]


@each_cli()
def test_a_long_overload_is_waited_out(cli, runtime):
    # Longer than the shortest time that a CLI waits for a response to start, which is 60 s.
    steps = [{"fail": 529, "retry_after": 24, "times": 3}, {"say": "Back."}]
    done, _ = ask(cli, runtime.name, steps)
    assert done.expect(0).end["result"] == "Back."
    assert any("waiting and retrying" in each["message"] for each in done.of("warning"))
    assert [call["status"] for call in done.of("model_call")].count(529) == 3
    assert done.end["duration_ms"] > 60_000


@pytest.mark.cli("codex")
def test_a_local_model_that_is_loading_is_waited_for(cli):
    loading = reply(503, {"error": {"message": "Loading model", "type": "unavailable_error"}})
    runtime = RUNTIMES["codex"]
    ready = reply(200, b"".join(frames(runtime)), {"content-type": "text/event-stream"})
    done, _ = run_against(cli, runtime, [*[loading] * 6, ready])
    assert done.expect(0).end["result"] == "Back."
    assert any("(Loading model); waiting" in each["message"] for each in done.of("warning"))


@each_cli()
def test_the_cli_adds_no_tries_when_the_gateway_gives_up(cli, runtime):
    done, server = ask(cli, runtime.name, [{"run": "true"}, {"fail": 529}], "--retry-for", "2")
    assert done.expect(1).end["failure"] == "network" and "gave up" in done.end["detail"]
    assert len(server.requests) <= 8


@each_cli()
def test_a_context_that_is_always_too_long_ends_the_run_soon(cli, runtime):
    error = dialect_of(runtime).error(400, TOO_LONG)
    done, server = run_against(cli, runtime, [reply(400, error)], "--max-turns", "3")
    assert done.expect(1).end["failure"] == "model" and TOO_LONG in done.end["detail"]
    assert len(server.requests) < MAX_REFUSED_MAIN_CALLS + MAX_REFUSED_OTHER_CALLS


@each_cli()
def test_a_stream_that_goes_silent_ends_the_run_or_is_repeated(cli, runtime):
    whole = frames(runtime)
    silent = [STREAM, chunk(b"".join(whole[: max(1, len(whole) // 3)])), AWAIT_HANG_UP]
    done, _ = run_against(cli, runtime, [silent], "--stall-timeout", "1", "--retry-for", "1")
    assert done.expect(1).end["failure"] == "network"
    assert any("sent nothing for 1 s" in each["message"] for each in done.of("warning"))


@each_cli()
def test_a_refusal_is_a_failure_of_the_model(cli, runtime):
    body = b"".join(frames(runtime))
    for normal, refusal in [
        (b'"end_turn"', b'"refusal"'),
        (b'"finish_reason": "stop"', b'"finish_reason": "content_filter"'),
        (b'"STOP"', b'"SAFETY"'),
        (b'"incomplete_details": null', b'"incomplete_details": {"reason": "content_filter"}'),
    ]:
        body = body.replace(normal, refusal)
    answer = reply(200, body, {"content-type": "text/event-stream"})
    done, _ = run_against(cli, runtime, [answer])
    assert done.expect(1).end["failure"] == "model" and "refused" in done.end["detail"]
