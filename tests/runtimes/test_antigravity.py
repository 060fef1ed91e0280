"""antigravity through a fake CLI that plays constructed fixtures. The real one was never run."""

import json
from dataclasses import replace

import pytest

from agentrun.testing import Fixture, fake_cli, replay
from agentrun.testing.model_server import ModelServer
from agentrun.testing.playback import without_times
from support.harness import KEY
from support.programs import ROOT

RUN = ("agy", "--script", "demo", "--prompt", "Go.")
CALL = """curl -sf -o answer.txt -H "x-goog-api-key: $GEMINI_API_KEY" -d '{"contents": []}' \\
    "$GOOGLE_GEMINI_BASE_URL/v1beta/models/gemini-3.8-flash:generateContent"
"""


def fixture(scenario):
    return Fixture.load(ROOT / "fixtures/antigravity", scenario)


def fake(cli, played, *commands):
    """It writes down what it was given, then plays the fixture."""
    lines = [line.replace("/project", str(cli.cwd)) for line in played.lines]
    play = fake_cli(cli.bin / "play", replace(played, lines=lines))
    notes = ["cat > stdin.txt", 'printf "%s\\n" "$@" > argv.txt', "env > env.txt", "cp -R ~ home"]
    cli.program("agy", "\n".join([*notes, *commands, f"exec {play}"]))


def noted(cli, name):
    return (cli.cwd / name).read_text()


def with_result(played, **fields):
    last = json.loads(played.lines[-1])
    last["result"] |= fields
    return replace(played, lines=[*played.lines[:-1], json.dumps(last)])


@pytest.mark.sandbox
@pytest.mark.tool("curl")
def test_a_task_runs_through_the_gateway(cli):
    fake(cli, fixture("task"), CALL)
    flags = ["--model", "gemini-3.8-flash", "--effort", "low", "--prompt=-p /x\ny"]
    with ModelServer([{"say": "Hello."}], key=KEY) as server:
        env = {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": server.url}
        done = cli.run("agy", *flags, env=env).expect(0)
    own = [event for event in done.events[2:-1] if event["type"] != "model_call"]
    assert without_times(own) == fixture("task").events[:-1]
    assert done.events[0]["runtime"] == "antigravity"
    assert done.events[0]["auth"].items() >= {"source": "key", "shielded": True}.items()
    assert "Hello." in noted(cli, "answer.txt") and KEY not in noted(cli, "env.txt")
    assert (done.end["usage_source"], done.end["model_receipt_status"]) == ("gateway", "verified")
    assert json.loads(noted(cli, "stdin.txt")) == {
        "event": "user",
        "message": {"content": "-p /x\ny"},
    }
    assert noted(cli, "argv.txt").split() == [
        *("--input-format=stream-json", "--output-format=stream-json"),
        *("--dangerously-skip-permissions", "--disable-slash-commands", "--print-timeout=8760h"),
        *(f"--add-dir={cli.cwd}", "--model=gemini-3.8-flash", "--effort=low"),
    ]
    settings = noted(cli, "home/.gemini/antigravity-cli/settings.json")
    assert json.loads(settings) == {"modelProvider": "gemini"}


def test_a_schema_and_mcp_servers_go_by_file(cli):
    fake(cli, with_result(fixture("task"), structured_output={"n": 7}))
    schema = {"type": "object", "required": ["n"]}
    servers = {"mcpServers": {"far": {"url": "https://example.com"}}}
    flags = ["--output-schema", cli.write("schema.json", json.dumps(schema))]
    flags += ["--mcp-config", cli.write("mcp.json", json.dumps(servers))]
    assert cli.run(*RUN, *flags).expect(0).end["output"] == {"n": 7}
    assert json.loads(noted(cli, "home/schema.json")) == schema
    assert noted(cli, "argv.txt").endswith("/schema.json\n")
    given = json.loads(noted(cli, "home/.gemini/config/mcp_config.json"))
    assert given["mcpServers"]["far"]["serverUrl"] == "https://example.com"


def test_resumes_and_counts_only_its_own_steps(cli):
    saving, folder = (
        ["--session-dir", cli.root / "sessions"],
        ".gemini/antigravity-cli/conversations",
    )
    fake(cli, fixture("task"), f"mkdir ~/{folder}; echo history > ~/{folder}/a.db; rm -r home")
    session = cli.run(*RUN, *saving).expect(0).end["session_id"]
    fake(cli, fixture("resume"))
    done = cli.run(*RUN, *saving, "--resume", session).expect(0)
    assert noted(cli, f"home/{folder}/a.db") == "history\n"
    assert f"--conversation={session}\n" in noted(cli, "argv.txt")
    assert done.end["usage"]["output_tokens"] == 30


def test_a_spent_quota_reports_when_it_resets(cli):
    fake(cli, fixture("quota"))
    end = cli.run(*RUN).expect(1).end
    assert (end["failure"], end["retry_after_s"]) == ("quota", 79 * 3600 + 5 * 60 + 3)


@pytest.mark.parametrize(
    ("stderr", "kind"),
    [
        ('AGY_ERROR: {"error_code": 401, "code_kind": "http"}', "auth"),
        ('AGY_ERROR: {"error_code": 503, "code_kind": "http"}\nBye.', "network"),
        ('AGY_ERROR: {"error_code": 429, "code_kind": "other"}', "agent"),
        ('AGY_ERROR: {"error_code": 401', "agent"),
        ("401 UNAUTHENTICATED", "agent"),
    ],
)
def test_a_failure_s_kind_comes_only_from_the_status_in_its_error_line(stderr, kind):
    assert replay("agy", replace(fixture("quota"), stderr=stderr)).events[-1]["failure"] == kind


@pytest.mark.parametrize("status", ["ERROR", "CANCELED", "INTERRUPTED", "WAITING", "RUNNING", None])
def test_no_other_status_is_success(status):
    assert not replay("agy", with_result(fixture("task"), status=status)).finished


def test_a_conversation_that_silently_began_again_is_no_success():
    end = replay("agy", replace(fixture("resume"), resume="another")).events[-1]
    assert end["status"] == "failed" and "in place of another" in end["detail"]


def test_a_step_that_is_reported_twice_counts_once():
    task = fixture("task")
    twice = [line for line in task.lines[:-1] for _ in range(1 + ('"DONE"' in line))]
    assert replay("agy", replace(task, lines=[*twice, task.lines[-1]])).events == task.events
