"""cursor through a fake CLI that plays constructed fixtures. The real one has never been run."""

import json
import re
from dataclasses import replace

import pytest

from agentrun.testing import Fixture, fake_cli, replay
from agentrun.testing.playback import without_times
from support.harness import KEY
from support.programs import ROOT

ENV = {"CURSOR_API_KEY": KEY}


def fixture(scenario):
    return Fixture.load(ROOT / "fixtures/cursor", scenario)


def fake(cli, scenario, *commands):
    """It writes down what it was given, then plays the fixture."""
    lines = [line.replace("/project", str(cli.cwd)) for line in fixture(scenario).lines]
    play = fake_cli(cli.bin / "play", replace(fixture(scenario), lines=lines))
    notes = ["cat > stdin.txt", 'printf "%s\\n" "$@" > argv.txt', "env > env.txt"]
    cli.program("cursor-agent", "\n".join([*notes, *commands, f"exec {play}"]))


def noted(cli, name):
    return (cli.cwd / f"{name}.txt").read_text()


@pytest.mark.sandbox
def test_a_task_runs_with_its_key_inside_and_says_so(cli):
    fake(cli, "task", 'echo "key: $CURSOR_API_KEY" >&2', "cp ~/.cursor/mcp.json mcp.txt")
    servers = {"mcpServers": {"far": {"url": "https://example.com", "headers": {"A": "b"}}}}
    flags = ["--model", "composer-2.5", "--mcp-config", cli.write("mcp.json", json.dumps(servers))]
    env = ENV | {"OPENAI_API_KEY": "another-agent-s", "CURSOR_AGENT": "1"}
    done = cli.run("cursor", *flags, "--inherit-env", "--", "--mode", "plan", input="/x", env=env)
    assert without_times(done.expect(0).events[2:-1]) == fixture("task").events[:-1]
    assert done.events[0]["auth"].items() >= {"source": "key", "shielded": False}.items()
    assert (done.end["result"], done.end["usage_source"]) == (done.of("text")[1]["text"], "runtime")
    assert done.stderr == "key: [redacted]\n"
    assert noted(cli, "argv").split() == [
        *("--print", "--output-format", "stream-json", "--force", "--trust", "--sandbox"),
        *("disabled", "--workspace", str(cli.cwd), "--model", "composer-2.5", "--approve-mcps"),
        *("--mode", "plan"),
    ]
    assert noted(cli, "stdin") == "\N{WORD JOINER}/x"
    assert json.loads(re.sub(r"agentrun_\w+", "b", noted(cli, "mcp"))) == servers
    assert "another-agent-s" not in noted(cli, "env") and "CURSOR_AGENT=" not in noted(cli, "env")


def test_resumes_with_its_chats_back_in_place(cli):
    saving = ["--session-dir", cli.root / "sessions", "--prompt", "Go."]
    fake(cli, "task", "mkdir -p ~/.cursor/chats/a; echo history > ~/.cursor/chats/a/store.db")
    session = cli.run("cursor", *saving, env=ENV).expect(0).end["session_id"]
    fake(cli, "resume", "cp ~/.cursor/chats/a/store.db chat.txt")
    cli.run("cursor", *saving, "--resume", session, env=ENV).expect(0)
    assert noted(cli, "chat") == "history\n" and f"--resume\n{session}\n" in noted(cli, "argv")


def test_a_refused_key_is_an_auth_failure(cli):
    fake(cli, "bad-key")
    assert cli.run("cursor", "--prompt", "Go.", env=ENV).expect(1).end["failure"] == "auth"


@pytest.mark.parametrize(
    ("flags", "env", "cause"),
    [
        ([], {}, "set CURSOR_API_KEY"),
        (["--script", "demo"], ENV, "does not support --script"),
        (["--max-tokens", "9"], ENV, "does not support --max-tokens"),
        (["--effort", "low"], ENV, "does not support --effort"),
    ],
)
def test_what_it_cannot_do_is_rejected(cli, flags, env, cause):
    fake(cli, "task")
    assert cause in cli.run("cursor", "--prompt", "Go.", *flags, env=env).rejection()


def test_words_on_stderr_give_no_kind_once_the_agent_has_acted():
    died = replace(fixture("interrupted"), exit_code=1, stderr="Authentication required")
    assert replay("cursor", died).events[-1]["failure"] == "agent"


def test_a_session_that_silently_began_again_is_no_success():
    end = replay("cursor", replace(fixture("resume"), resume="another")).events[-1]
    assert end["status"] == "failed" and "in place of another" in end["detail"]


def test_a_result_that_is_an_error_is_no_success():
    lines = [line.replace('"is_error":false', '"is_error":true') for line in fixture("task").lines]
    assert not replay("cursor", replace(fixture("task"), lines=lines)).finished
