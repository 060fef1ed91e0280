"""Scenarios for the traffic between the agent and its model."""

import os
from pathlib import Path

from acceptance.case import Case, word
from acceptance.run import Event, Run
from acceptance.runtime import Runtime
from acceptance.task import Step
from acceptance.verdict import Skipped, expect

_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
#: The CLIs whose stream reports subagents, and those that have none.
_SHOW_SUBAGENTS = ("claude-code", "copilot", "dsh", "gemini", "kimi", "opencode", "qwen")
_LACK_SUBAGENTS = ("pi",)


def tokens(counts: Event) -> int:
    return sum(counts[kind] or 0 for kind in _TOKENS)


def basic_task(case: Case, runtime: Runtime | None = None, cwd: Path | None = None) -> str:
    content, answer = word(), word()
    steps = [
        {"write": "note.txt", "content": f"{content}\n"},
        {"run": "cp note.txt copy.txt"},
        {"say": answer},
    ]
    run = case.agent(steps, runtime=runtime, cwd=cwd).ends("finished")
    end, tools = run.end, [tool["summary"] for tool in run.of("tool")]
    expect(case.made("copy.txt", cwd) == content, "the agent's file has other content")
    expect(answer in (end["result"] or ""), f"the result is {end['result']!r}")
    expect(len(tools) >= 2 and "cp note.txt" in str(tools), f"the tool events are {tools}")
    expect(any(answer in text["text"] for text in run.of("text")), "no text event has the answer")
    expect(end["model_receipt_status"] != "mismatch", "another model answered")
    expect(run.read("raw.jsonl"), "--raw wrote nothing")
    if (runtime or case.runtime).service:
        _expect_own_tokens(run)
    return f"{len(tools)} tools, {tokens(end['usage'])} tokens, {run.seconds:.1f} s"


def key_shielded(case: Case) -> str:
    provider = case.provider([{"run": "sh search.sh > found"}, {"say": "Done."}])
    case.write(case.cwd / "search.sh", case.probe("search", provider.key[::-1], os.getpid()))
    env = {"ACCEPT_COPY": provider.key}
    run = case.agent([], "--inherit-env", provider=provider, env=env).ends("finished")
    *places, last = case.made("found").splitlines()
    expect(last == "searched", "the search for the key did not run")
    if not case.confined:  # the supervisor, which has the key, is then visible
        places = [place for place in places if not place.startswith("/proc/")]
    expect(not places, f"the agent found the key in: {', '.join(places)}")
    expect(provider.key not in run.output, "the key is in agentrun's output")
    carried = [provider.key in str(request.headers) for request in provider.requests]
    expect(carried and all(carried), "a call reached the provider without the key")
    auth = run.events[0]["auth"]
    expect((auth["source"], auth["shielded"]) == ("key", case.confined), f"start.auth is {auth}")
    note = f"all {len(carried)} calls had the key, and the agent finds it"
    return f"{note} nowhere" if case.confined else f"{note} in no variable or file; not shielded"


def subagents(case: Case) -> str:
    run = case.agent(_delegating(case)).ends("finished")
    case.made("by-subagent")
    if case.runtime.service:
        _expect_own_tokens(run)
    starts = run.of("subagent_start")
    expect(starts or case.runtime.name not in _SHOW_SUBAGENTS, "there is no subagent_start event")
    for end in run.of("subagent_end"):
        expect(end["status"] == "finished", f"a subagent ended as {end['status']}")
    return f"a subagent ran, {'with its events' if starts else 'which this CLI does not show'}"


def no_subagents(case: Case) -> str:
    case.needs("--no-subagents")
    steps = _delegating(case)
    case.uses_no_account()  # a real model would do the step itself
    run = case.agent(steps, "--no-subagents").wait()
    case.made("by-main")
    ran = (case.cwd / "by-subagent").exists() or run.of("subagent_start")
    expect(not ran, "a subagent ran")
    detail = run.ends("failed", "model").end["detail"]
    expect("needs a subagent tool" in detail, f"the run failed for another cause: {detail}")
    return "the model is offered no tool for subagents"


def resume(case: Case) -> str:
    case.needs("--resume")
    secret, saving = word(), ("--session-dir", case.root / "sessions")
    first = case.agent([{"run": "true"}, {"say": secret}], *saving).ends("finished")
    session = first.end["session_id"]
    expect(session, "the first run has no session_id")
    ask = "Use no tool. What was your last answer? Give just that."
    provider = None if case.real else case.provider([{"say": "Second answer."}])
    second = case.agent([], *saving, "--resume", session, prompt=ask, provider=provider)
    end = second.ends("finished").end
    recalled = provider.saw(secret) if provider else secret in (end["result"] or "")
    expect(recalled, "the resumed run lacks the first one's history")
    expect(end["session_id"] == session, "the session's id changed")
    if case.runtime.service:
        _expect_own_tokens(second)
    case.agent([{"say": "Never."}], *saving, "--resume", word()).ends("rejected")
    return "the model gets the history, only new tokens count, and an unknown id is rejected"


def _delegating(case: Case) -> list[Step]:
    if case.runtime.name in _LACK_SUBAGENTS:
        raise Skipped(f"{case.runtime.name} has no subagents")
    steps = [{"run": "touch by-subagent"}, {"say": "Made."}]
    return [
        {"run": "touch by-main"},
        {"subagent": "Make a file.", "steps": steps},
        {"say": "Done."},
    ]


def _expect_own_tokens(run: Run) -> None:
    """Check that the total matches this run's calls. A login that skips the gateway has none."""
    total, calls = tokens(run.end["usage"]), run.of("model_call")
    expect(total > 0, "no tokens were counted")
    if calls or run.events[0]["auth"]["source"] != "login":
        summed = sum(map(tokens, calls))
        expect(total == summed, f"end.usage has {total} tokens, and the run's calls {summed}")
