"""The scripted model drives each real CLI, in each form that its tools take."""

import json
import subprocess

import pytest

from support.programs import AGENTRUN, PATH

CLAUDE = pytest.param(["claude-code"], marks=pytest.mark.cli("claude"), id="claude")
CODEX = pytest.param(["codex"], marks=pytest.mark.cli("codex"), id="codex in code mode")
CODEX_PLAIN = pytest.param(
    ["codex", "--model", "gpt-5.5"], marks=pytest.mark.cli("codex"), id="codex with plain tools"
)
PI = pytest.param(["pi"], marks=pytest.mark.cli("pi"), id="pi")


@pytest.fixture
def project(tmp_path):
    for name in ("project", "home"):
        (tmp_path / name).mkdir()
    return tmp_path / "project"


def play(project, steps, *arguments):
    """The statuses of the run's model calls, and its `end` event."""
    script = project.with_name("script.json")
    script.write_text(json.dumps(steps))
    done = subprocess.run(
        [AGENTRUN, *arguments, "--script", script, "--prompt", "Go.", "--timeout", "200"],
        cwd=project,
        env={"PATH": PATH, "HOME": str(project.with_name("home"))},
        capture_output=True,
    )
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert events[-1]["status"] == "finished", (events[-1], done.stderr)
    return [event["status"] for event in events if event["type"] == "model_call"], events[-1]


@pytest.mark.parametrize("runtime", [CLAUDE, CODEX, CODEX_PLAIN, PI])
def test_each_step_is_done_once_despite_retries_and_a_resume(project, runtime):
    (project / "old").write_text("before\n")
    steps = [
        {"fail": 500, "times": 1},
        {"run": "echo 'one  $x' >> log"},
        {"write": "old", "content": "é\n\nafter\n"},
        {"say": "The first turn.", "cut": True, "times": 1},
        {"run": "echo two >> log"},
        {"say": "The second turn."},
    ]
    saved = [*runtime, "--session-dir", project.with_name("sessions")]

    statuses, end = play(project, steps, *saved)
    assert (statuses[:2], end["result"]) == ([500, 200], "The first turn.")
    assert (project / "old").read_text() == "é\n\nafter\n"

    statuses, end = play(project, steps, *saved, "--resume", end["session_id"])
    assert (statuses, end["result"]) == ([200, 200], "The second turn.")
    assert end["usage"]["output_tokens"] == 60
    assert (project / "log").read_text() == "one  $x\ntwo\n"


@pytest.mark.parametrize("runtime", [CLAUDE, CODEX, CODEX_PLAIN])
def test_a_subagent_is_awaited_and_its_tokens_are_counted(project, runtime):
    inner = [{"run": "echo sub >> log"}, {"say": "Found.", "model": "small"}]
    steps = [{"subagent": "Look.", "steps": inner}, {"run": "echo main >> log"}, {"say": "End."}]

    _, end = play(project, steps, *runtime)

    assert (project / "log").read_text() == "sub\nmain\n"
    assert (end["result"], end["model_receipt_status"]) == ("End.", "verified")
    assert end["usage"]["by_model"]["small"]["output_tokens"] == 30


@pytest.mark.cli("claude")
def test_a_cost_limit_works_with_claude_codes_default_model(project):
    _, end = play(project, [{"run": "true"}, {"say": "End."}], "claude-code", "--max-cost", "5")
    assert end["usage"]["cost_usd"] > 0


@pytest.mark.cli("codex")
def test_a_plain_run_has_a_cost_and_its_receipt_names_both_models(project):
    steps = [{"say": "End.", "model": "gpt-5"}]
    _, end = play(project, steps, "codex", "--expect-model", "gpt-6*")
    assert end["usage"]["cost_usd"] == pytest.approx((170 * 1.25 + 400 * 0.125 + 30 * 10) / 1e6)
    assert end["model_receipt_detail"] == "expected gpt-6*, but gpt-5 answered"
