"""Work that a quota, an outage or a limit cuts short: `--handoff` and `--wait-for-quota`."""

import json
import signal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.delegation.attempt.earlier_work import earlier_work
from agentrun.delegation.fallback import MAX_WAITS, conclude, next_step
from agentrun.delegation.receipt import Attempt
from agentrun.delegation.task import Task
from agentrun.options.values import Options
from agentrun.testing.model_server import ModelServer
from delegation.harness import CALL_MODEL, events_of, receipt_of, regular, verdicts
from support.harness import KEY, wait_for

START = 1_800_000_000  # 2027-01-15 08:00:00 UTC
SPENT = {"fail": 429, "code": "insufficient_quota"}


def task_of(*agents, **options):
    options = Options({"agents": agents, "repo": "/", **options})
    return Task(id="1", prompt="Go.", options=options, author_name="", author_email="")


def ended(profile, at_s, reset_s=None, **fields):
    """An attempt that ends at that time, on a quota if a reset is given."""
    usual = {"verdict": "failed", "failure": "check"}
    if reset_s is not None:
        usual = {"verdict": "unavailable", "failure": "quota", "retry_after_s": reset_s}
    times = {"started": "2027-01-15T08:00:00.000Z", "duration_ms": round(at_s * 1000)}
    return Attempt(profile=profile, reason="", **times, **usual | fields)


def test_the_earliest_reset_is_waited_for_while_the_waits_add_up_to_the_limit():
    agents, attempts = ["a", "b", "c"], [ended("a", 10, 100), ended("b", 20, 50)]
    assert next_step(attempts, agents, 1000) == ("c", None, None)
    attempts.append(ended("c", 30))
    assert next_step(attempts, agents).status == next_step(attempts, agents, 39).status == "failed"
    assert next_step(attempts, agents, 40) == ("b", None, START + 70)
    attempts.append(ended("b", 80))
    assert next_step(attempts, agents, 69).status == "failed"
    assert next_step(attempts, agents, 70) == ("a", None, START + 110)
    assert next_step([*attempts[:3], ended("b", 80, stops_chain=True)], agents, 70).status


@given(st.lists(st.none() | st.integers(0, 50), min_size=1, max_size=6), st.integers(0, 200))
def test_waiting_ends_within_its_limit_whatever_resets_are_named(resets, limit):
    agents, attempts, now, waited = ["a", "b"], [], 0, 0
    while (step := next_step(attempts, agents, limit)).candidate:
        wait = max(0, (step.not_before or 0) - START - now)
        now, waited = now + wait + 1, waited + wait
        attempts.append(ended(step.candidate, now, resets[len(attempts) % len(resets)]))
    assert waited <= limit and len(attempts) <= len(agents) + MAX_WAITS


def test_a_receipt_says_why_a_quota_was_not_waited_for():
    attempts = [ended("a", 1, 500), ended("b", 2, 0, retry_after_s=None)]
    assert conclude(task_of("a", "b", wait_for_quota=60), attempts).warnings == (
        "a was not waited for: its reset is beyond what --wait-for-quota allows",
        "b was not waited for: its model service named no reset",
    )


def test_an_agent_continues_its_own_work_after_a_wait_and_with_handoff_the_latest():
    attempts = [ended(name, 1, 5, unfinished=name != "c") for name in "abc"]
    for handoff, numbers in ((False, [1, 2, None]), (True, [2, 2, 2])):
        task = task_of(*"abc", handoff=handoff)
        assert [earlier_work(task, name, attempts, None).number for name in "abc"] == numbers
    assert earlier_work(task_of("a", "a"), "a", attempts[:1], None).number is None


@pytest.mark.cli("claude", "codex")
def test_codex_finishes_what_claude_code_began_and_repeats_no_model_call(cli, delegation):
    (cli.bin / "claude").unlink()
    first_half = [
        {"run": "echo one >> src/log; echo the answer is $((6 * 7))"},
        {"write": "src/half.py", "content": "HALF = 1\n"},
        SPENT | {"retry_after": 3600},
    ]
    second_half = [{"run": "test -e src/half.py && echo two >> src/log"}, {"say": "Finished."}]
    with ModelServer(first_half, key=KEY) as first, ModelServer(second_half, key=KEY) as second:
        config = f'[profiles.claude]\nbase_url = "{first.url}"\nmodel = "claude-sonnet-4-5"\n'
        config += f'[profiles.codex]\nbase_url = "{second.url}/v1"\nmodel = "gpt-5.1-codex"\n'
        cli.write(cli.home / ".config/agentrun/config.toml", config)
        args = ("--agent", "claude", "--agent", "codex", "--handoff", "--check", "grep two src/log")
        keys = {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY}
        done = cli.run("delegate", *args, "--prompt", "Write both halves", env=keys).expect(0)
    receipt = receipt_of(done)
    assert verdicts(receipt) == [("unavailable", "quota"), ("pass", None)]
    assert [(a["unfinished"], a["started_from"]) for a in receipt["attempts"]] == [
        (True, None),
        (False, 1),
    ]
    working = [
        [r for r in each.requests if r.body and r.body.get("tools")] for each in (first, second)
    ]
    assert list(map(len, working)) == [3, 2]
    told = json.dumps(working[1][0].body)
    assert all(text in told for text in ("Write both halves", "the answer is 42", "HALF = 1"))
    tree = delegation.apply(receipt)
    assert (tree["src/log"], tree["src/half.py"]) == (
        regular(b"one\ntwo\n"),
        regular(b"HALF = 1\n"),
    )
    credits = [(each["profile"], each["model"]) for each in receipt["credits"]]
    assert credits == [("claude", "claude-sonnet-4-5"), ("codex", "gpt-5.1-codex")]
    assert cli.git("log", "-1", "--format=%B", f"agentrun/{receipt['id']}").split("\n") == [
        *("Write both halves", ""),
        *("Agentrun-Agent: claude", "Agentrun-Model: claude-sonnet-4-5"),
        *("Agentrun-Agent: codex", "Agentrun-Model: gpt-5.1-codex"),
        *(f"Agentrun-Receipt: {receipt['id']}", "", ""),
    ]
    assert receipt["model_receipt_status"] == "verified"
    assert "continuing attempt 1" in cli.run("show", receipt["id"]).stdout


@pytest.mark.tool("curl")
def test_every_kind_of_file_is_handed_on_past_an_agent_that_cannot_start(cli, delegation):
    work = (
        "rm README; mkdir README; echo in > README/file; rm -r src; ln -s README src; "
        "printf 'a\\r\\n\\0' > 'odd \"name'; echo : > tool; chmod +x tool; mkdir build; : > build/x"
    )
    agents = [
        *delegation.agent(f"{work}; {CALL_MODEL}"),
        *("--agent", "cursor"),
        *delegation.agent("test ! -e build; test -x tool"),
    ]
    with ModelServer([SPENT]) as server:
        args = delegation.args(*agents, "--handoff", "--base-url", server.url)
        receipt = receipt_of(cli.run(*args, env={"ANTHROPIC_API_KEY": KEY}).expect(0))
    assert [attempt["started_from"] for attempt in receipt["attempts"]] == [None, None, 1]
    assert delegation.apply(receipt) == {
        ".gitignore": regular(b"build/\n.env\n"),
        "README/file": regular(b"in\n"),
        "src": ("120000", b"README"),
        'odd "name': regular(b"a\r\n\0"),
        "tool": ("100755", b":\n"),
    }


@pytest.mark.tool("curl")
@pytest.mark.parametrize(
    ("work", "steps", "flags", "failure"),
    [
        ("", [SPENT], ["--no-handoff"], "quota"),
        ("touch stray", [SPENT], ["--handoff", "--scope", "src/"], "scope"),
        ("exit 1", [], ["--handoff"], "agent"),
        (
            CALL_MODEL,
            [{"say": "Hi.", "model": "claude-haiku-4-5"}],
            ["--handoff", "--max-turns", "1"],
            "limit",
        ),
    ],
    ids=["not asked for", "out of scope", "its own failure", "another model"],
)
def test_other_work_is_not_handed_on(cli, delegation, work, steps, flags, failure):
    script = f"touch src/half\n{work}\n{CALL_MODEL}".replace("wanted-1", "claude-opus-4-5")
    agents = [*delegation.agent(script, "claude-opus-4-5"), *delegation.agent("test ! -e src/half")]
    with ModelServer(steps) as server:
        args = delegation.args(*agents, *flags, "--base-url", server.url)
        receipt = receipt_of(cli.run(*args, env={"ANTHROPIC_API_KEY": KEY}))
    assert [kind for _, kind in verdicts(receipt)] == [failure, "no_change"]


@pytest.mark.cli("pi")
def test_after_the_reset_the_session_is_resumed_within_what_is_left_of_the_limits(cli, delegation):
    steps = [
        {"run": "echo one >> src/log"},
        SPENT | {"retry_after": 1, "times": 1},
        *({"run": f"echo {word} >> src/log"} for word in ("two", "three", "four")),
    ]
    with ModelServer(steps, key=KEY) as server:
        args = ("--agent", "pi:anthropic/claude-sonnet-4-5", "--base-url", server.url)
        args += ("--wait-for-quota", "60", "--max-turns", "3", "--prompt", "Count.")
        done = cli.run("delegate", *args, env={"ANTHROPIC_API_KEY": KEY}).expect(1)
    receipt = receipt_of(done)
    assert verdicts(receipt) == [("unavailable", "quota"), ("failed", "limit")]
    assert len({end["session_id"] for end in events_of(done, "end")}) == 1
    assert sum(attempt["turns"] for attempt in receipt["attempts"]) == 3
    patch = cli.run("show", receipt["id"], "--diff", "--attempt", "2").stdout
    assert "@@\n+one\n+two\n" in patch and "four" not in patch
    assert delegation.folders() == []


@pytest.mark.tool("curl")
def test_a_wait_is_announced_and_a_signal_ends_it(cli, delegation):
    with ModelServer([SPENT | {"retry_after": 3000}]) as server:
        agent = delegation.agent(f"touch half; {CALL_MODEL}", "one")
        args = delegation.args(*agent, "--wait-for-quota", "3600", "--base-url", server.url)
        with open(output := cli.root / "stdout", "wb") as stdout:
            process = cli.start(*args, env={"ANTHROPIC_API_KEY": KEY}, stdout=stdout)
        wait_for(lambda: "waiting for the quota of claude:one until" in output.read_text(), "it")
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 128 + signal.SIGTERM
    receipt = json.loads(output.read_text().splitlines()[-1])
    assert receipt["status"] == "interrupted" and "stopped while waiting" in receipt["reason"]
    assert f"--continue {receipt['id']}" in cli.run("show", receipt["id"]).stdout
