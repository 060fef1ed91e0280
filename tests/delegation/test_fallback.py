"""Which candidate is tried next, what counts as unavailable, and how a delegation ends."""

import json
import signal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.delegation.fallback import conclude, next_step
from agentrun.delegation.receipt import Attempt
from agentrun.delegation.task import Task
from agentrun.options.values import Options
from agentrun.testing.model_server import ModelServer
from delegation.harness import (
    CALL_MODEL,
    CANONICAL,
    FLAGS,
    events_of,
    receipt_of,
    text_of,
    verdicts,
)
from support.harness import KEY, wait_for
from support.terminal import Terminal

OUTCOMES = st.tuples(
    st.sampled_from(["pass", "unchanged", "failed", "unavailable", "interrupted"]), st.booleans()
)


@given(st.lists(OUTCOMES, min_size=1, max_size=5))
def test_the_policy_tries_in_order_and_authorizes_the_host_only_if_none_could_work(outcomes):
    agents = tuple(f"agent{number}" for number in range(len(outcomes)))
    options = Options({"agents": agents, "repo": "/"})
    task = Task(id="1", prompt="Go.", options=options, author_name="", author_email="")
    attempts = []
    while name := next_step(attempts, agents).candidate:
        verdict, stops = outcomes[agents.index(name)]
        stops = stops and verdict == "failed"
        assert all(a.verdict in ("failed", "unavailable") and not a.stops_chain for a in attempts)
        attempts.append(Attempt(profile=name, verdict=verdict, reason="", stops_chain=stops))
    receipt, seen = conclude(task, attempts), [attempt.verdict for attempt in attempts]
    assert tuple(attempt.profile for attempt in attempts) == agents[: len(attempts)]
    assert (receipt.exit_code == 5) == (seen == ["unavailable"] * len(agents))
    assert (receipt.exit_code == 0) == (seen[-1] in ("pass", "unchanged"))
    assert receipt.transport_created == (seen[-1] == "pass")
    if receipt.status == "failed":
        assert "failed" in seen and (len(seen) == len(agents) or attempts[-1].stops_chain)


def test_each_way_of_being_unavailable_authorizes_the_host_and_nothing_else_does(cli, delegation):
    config = '[profiles.off]\nruntime = "claude"\nenabled = false\n'
    cli.write(cli.home / ".config/agentrun/config.toml", config)
    cli.program("cursor-agent", "exit 9")
    cli.program("codex", "echo '--json --model-name'")
    agents = [word for name in ("pi", "off", "cursor", "codex") for word in ("--agent", name)]
    agents += delegation.agent("touch README; mkdir build; touch build/x")
    done = cli.run(*delegation.args(*agents)).expect(5)
    receipt = receipt_of(done)
    assert verdicts(receipt) == [("unavailable", "incompatible")] * 4 + [
        ("unavailable", "no_change")
    ]
    causes = [
        "not on PATH",
        "disabled",
        "does not support --script",
        " --model,",
        "changed nothing",
    ]
    for attempt, cause in zip(receipt["attempts"], causes, strict=True):
        assert cause in attempt["reason"]
    assert receipt["status"] == "host-fallback-authorized" and receipt["exact_restore"]
    assert len(events_of(done, "start")) == 1 and delegation.folders() == []

    keyless = cli.run("delegate", *delegation.agent("touch a"), "--prompt", "Go.").expect(5)
    assert verdicts(receipt_of(keyless)) == [("unavailable", "auth")]


def test_the_work_of_an_agent_that_then_fails_is_saved_and_the_next_starts_afresh(cli, delegation):
    agents = [
        *delegation.agent("echo work > src/new; exit 1"),
        *delegation.agent("test ! -e src/new"),
    ]
    receipt = receipt_of(cli.run(*delegation.args(*agents)).expect(1))
    assert verdicts(receipt) == [("failed", "agent"), ("unavailable", "no_change")]
    assert receipt["exact_restore"] and receipt["workspace"] is None and delegation.folders() == []
    assert "has no result" in cli.run("apply", receipt["id"]).expect(2).stderr
    cli.git("apply", cli.write("saved", cli.run("show", receipt["id"], "--diff").stdout))
    assert text_of(delegation.repo / "src/new") == "work\n"


def test_no_change_is_a_result_only_if_allowed_and_the_checks_pass(delegation):
    receipt = delegation.delegate(":", "--allow-no-change", "--check", "test -e README")
    assert (receipt["status"], receipt["transport_commit"]) == ("unchanged", None)
    assert receipt["exact_restore"] and receipt["attempts"][0]["checks"][0]["exit_code"] == 0
    assert delegation.fail(":", "--allow-no-change", "--check", "false")["failure"] == "check"


def test_a_cli_is_asked_for_its_help_once_until_it_changes(cli, delegation):
    asked = cli.root / "asked"
    delegation.install_claude(f"{FLAGS}'; echo >> {asked}; : '")
    args = delegation.args(*delegation.agent(":"), "--dry-run")
    assert [cli.run(*args).expect(0).stdout.count(": available") for _ in range(2)] == [1, 1]
    assert asked.read_text() == "\n"
    delegation.install_claude(FLAGS.replace("--verbose", "--verbose-x"))
    assert "unavailable: `claude --help` lacks --verbose;" in cli.run(*args).expect(0).stdout
    assert not (delegation.state / "delegations").exists()


@pytest.mark.tool("curl")
def test_a_quota_is_remembered_for_that_profile_and_key_until_it_resets(cli, delegation):
    with ModelServer([{"fail": 429, "retry_after": 3600}]) as server:
        args = delegation.args(
            *delegation.agent(f"touch half; {CALL_MODEL}"), "--base-url", server.url
        )

        def attempt(key):
            done = cli.run(*args, env={"ANTHROPIC_API_KEY": key}).expect(5)
            receipt = receipt_of(done)
            assert verdicts(receipt) == [("unavailable", "quota")]
            return receipt["attempts"][0], len(server.requests)

        assert "half" in text_of(attempt(KEY)[0]["patch"])
        skipped, calls = attempt(KEY)
        assert calls == 1 and 3000 < skipped["retry_after_s"] <= 3600
        (note,) = delegation.state.glob("quotas/*")
        assert attempt(f"{KEY}-other")[1] == 2
        note.write_text(json.dumps({"until": 1}))
        assert attempt(KEY)[1] == 3


def test_without_a_sandbox_a_changed_checkout_fails_and_stops_the_chain(cli, delegation):
    (delegation.repo / "README").write_text("Not yet committed.\n")
    changes = ["echo more >> README", "git add README", "git checkout -qb other", "git commit -qm."]
    for change in changes:
        agents = [
            *delegation.agent(f"touch a; cd {CANONICAL}; {change}"),
            *delegation.agent("touch b"),
        ]
        done = cli.run(*delegation.args(*agents)).expect(1)
        receipt = receipt_of(done)
        assert verdicts(receipt) == [("failed", "canonical")], change
        assert not receipt["canonical_unchanged"] and receipt["attempts"][0]["patch"]
        assert done.stderr == "agentrun: uncommitted changes are not included: README\n"


def test_a_changed_checkout_stops_the_chain_even_if_the_workspace_is_gone_too(cli, delegation):
    script = f'own=$PWD; cd {CANONICAL}; echo more >> README; rm -r "$own"'
    done = cli.run(*delegation.args(*delegation.agent(script), *delegation.agent("touch b")))
    assert verdicts(receipt_of(done)) == [("failed", "canonical")]
    done.expect(1)


def start_and_wait(delegation, *args):
    """A delegation whose agent has edited, and waits until its `go` file appears."""
    script = "echo work > src/new; until [ -e go ]; do sleep 0.05; done; rm go"
    process = delegation.cli.start(
        *delegation.args(*delegation.agent(script), *delegation.agent("touch b"), *args)
    )
    (edit,) = wait_for(lambda: list(delegation.state.glob("*/*/1/workspace/src/new")), "the edit")
    wait_for(edit.read_text, "its content")
    return process, edit.parents[1] / "go"


@pytest.mark.sandbox
def test_under_a_sandbox_the_user_may_work_on_meanwhile(cli, delegation):
    process, go = start_and_wait(delegation)
    cli.git("commit", "--allow-empty", "-m", "Mine")
    assert "still running" in cli.run("show", go.parts[-4]).expect(2).stderr
    assert cli.run("gc", "--all", "--older-than", "0").expect(0).stdout == ""
    go.touch()
    receipt = receipt_of(cli.finish(process).expect(0))
    assert not receipt["canonical_unchanged"] and "meanwhile" in receipt["warnings"][0]
    assert receipt["base"] == cli.git("rev-parse", "HEAD~").strip()


def test_a_signal_saves_the_work_and_tries_no_other_candidate(cli, delegation):
    process, _ = start_and_wait(delegation)
    process.send_signal(signal.SIGTERM)
    receipt = receipt_of(cli.finish(process).expect(143))
    assert (receipt["status"], verdicts(receipt)) == ("interrupted", [("interrupted", None)])
    assert "+work" in text_of(receipt["attempts"][0]["patch"]) and delegation.folders() == []
    cli.expect_nothing_left()


def test_a_reader_that_goes_away_ends_it_with_the_work_saved(cli, delegation):
    process, _ = start_and_wait(delegation)
    process.stdout.close()
    assert process.wait(60) == 141
    (receipt,) = json.loads(cli.run("show", "--json").stdout)
    assert verdicts(receipt) == [("interrupted", None)] and receipt["attempts"][0]["patch"]


def test_ctrl_c_in_a_check_is_no_verdict_on_the_work(cli, delegation):
    args = delegation.args(*delegation.agent("touch a"), "--check", "touch started; sleep 999")
    with Terminal(cli, *args) as terminal:
        terminal.wait_for("[check] touch started")
        wait_for(lambda: list(delegation.state.glob("*/*/1/checkout/started")), "the check")
        terminal.type("\x03")
        assert terminal.finish() == 130
        assert any(row.startswith("interrupted  ") for row in terminal.rows)
    cli.expect_nothing_left()


def test_a_terminal_shows_each_attempt_then_the_diffstat_the_checks_and_the_command(
    cli, delegation
):
    agents = delegation.agent("touch \"$(printf 'x\\033[2Jy')\"", "strays")
    agents += delegation.agent(
        "echo 2 >> src/app.py; until [ -e go ]; do sleep 0.05; done; rm go", "good"
    )
    args = delegation.args(*agents, "--scope", "src/", "--check", "test -e src/app.py")
    with Terminal(cli, *args, columns=120) as terminal:
        terminal.wait_for("[attempt] failed claude:strays", "[attempt] claude:good", "╭")
        wait_for(lambda: list(delegation.state.glob("*/*/2/events.jsonl")), "the second attempt")
        next(delegation.state.glob("*/*/2/workspace")).joinpath("go").touch()
        assert terminal.finish() == 0
        rows = terminal.rows
    (id,) = (path.name for path in delegation.state.glob("delegations/*"))
    summary = rows[rows.index(f"pass  {id}  Do the task.") + 2 :]
    assert [row.partition("  (")[0] for row in summary] == [
        "",
        "1. claude:strays  failed       out of scope: x\\x1b[2Jy",
        "2. claude:good    pass         1 path changed, and 1 check passed",
        "",
        " src/app.py | 1 +",
        " 1 file changed, 1 insertion(+)",
        "",
        " ok      test -e src/app.py",
        "",
        "proof: unproven: the checks pass with or without the new code",
        "",
        f"The work of attempt 1: agentrun show {id} --diff --attempt 1",
        f"Read it: agentrun show {id} --diff",
        f"Apply it: agentrun apply {id}",
    ]
    assert b"\x1b[2J" not in terminal.written and "╭" not in "".join(rows)
