"""The `agent` provider and `--work`, with real codex and the scripted model."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import agentrun as library
from agentrun.errors import Rejected
from agentrun.work import Projection
from support.programs import AGENTRUN, ROOT
from work.driving import ACTIVE, agentrun, dump, files_holding, kill_runner, log, settled, until

pytestmark = pytest.mark.cli("codex")

SLOW = {"run": "touch began; sleep 99"}


def script(*steps):
    Path("script.json").write_text(json.dumps(steps))
    return ["--script", "script.json"]


def end_of(done):
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert [event["type"] for event in events].count("end") == 1
    return events[-1]


def test_a_foreground_run_is_recorded_and_its_session_is_found_again(ledger, work):
    run = ["codex", *script({"say": "One."}, {"say": "Two."}, {"fail": 401}), "--prompt", "Go"]
    session = end_of(agentrun(*run, "--work", work[:6]))["session_id"]
    second = library.run("codex", "On", script="script.json", work=work, resume=session)
    assert second.result == "Two."
    agentrun(*run, "--work", work, "--resume", session, code=1)

    (execution,) = ledger.show(work).executions
    assert [d.detail for d in execution.dispatches] == ["finished", "finished", "failed (auth)"]
    assert execution.projection == Projection("terminal", "failed", True, "observed")
    assert "[main] text One." in log(ledger, execution)

    other = ledger.create("Another").id
    refused = agentrun(*run, "--work", other, "--resume", session, code=2)
    assert f"belongs to Work {work}" in refused.stderr


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        (["--work", "nothing"], 2, "unknown Work"),
        (["--work", "{done}"], 2, "reopen it"),
        (["--work", "{open}", "--resume", "nothing"], 2, "no session"),
        (["--work", "{open}", "--cwd", "nowhere"], 2, "--cwd"),
        (["--work", "{open}", "--dry-run"], 0, ""),
    ],
)
def test_a_foreground_run_that_does_not_start_is_not_recorded(ledger, work, args, code, message):
    ids = {"open": work, "done": ledger.complete(ledger.create("Done").id).id}
    before = dump(ledger)
    words = [arg.format(**ids) for arg in args]
    done = agentrun("codex", "--script", "demo", "--prompt", "Go", *words, code=code)
    assert message in done.stderr
    assert code == 0 or end_of(done)["status"] == "rejected"
    assert dump(ledger) == before


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "required: RUNTIME"),
        (["codecs"], "did you mean 'codex'"),
        (["codex", "--prompt", " "], "blank"),
        (["codex", "--prompt", "Go"], "has no key"),
        (["codex", "--prompt", "Go", "--work", "w"], "unknown option --work"),
    ],
)
def test_a_detached_run_that_cannot_start_is_not_recorded(ledger, work, args, message):
    with pytest.raises(Rejected, match=message):
        ledger.start(work, "agent", args)
    assert not ledger.show(work).executions


def test_a_foreground_run_can_be_cancelled_through_the_ledger(ledger, work):
    command = [AGENTRUN, "codex", *script(SLOW), "--prompt", "Go", "--work", work]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as run:
        until(Path("began").exists)
        (execution,) = ledger.show(work).executions
        assert execution.projection == ACTIVE
        assert ledger.cancel(execution.id).projection.outcome == "cancelled"
    assert run.returncode == 130


def test_a_resume_keeps_the_options_but_no_secret_and_survives_a_crash(ledger, work, project):
    Path("private").write_text("hidden")
    look = {"run": 'echo "$API_TOKEN"; echo "$API_TOKEN:$(cat private)" >seen; ' + SLOW["run"]}
    secret = ["--env", "API_TOKEN=hunter2-hunter2"]
    args = ["codex", *script({"say": "One."}, look), "--deny-read", "private", *secret]
    started = agentrun("work", "start", work, "agent", "--", *args, input="From stdin")
    execution = ledger.wait(started.stdout.strip())
    assert "prompt From stdin" in log(ledger, execution)

    with pytest.raises(Rejected, match="--env API_TOKEN, whose value is never stored"):
        ledger.resume(execution.id, ["--prompt", "On"])
    again = {"args": ["--prompt", "On", *secret], "key": "k", "cwd": project.parent}
    execution = ledger.resume(execution.id, **again)
    until(Path("began").exists)
    assert Path("seen").read_text() == "hunter2-hunter2:\n"
    assert len(ledger.resume(execution.id, **again).dispatches) == 2

    lost = kill_runner(ledger, execution)
    assert lost.projection == Projection("unknown", None, True, "unreachable")
    script({"say": "One."}, {"say": "Back."})
    ended = settled(ledger, ledger.resume(execution.id, ["--prompt", "Again", *secret]))
    assert [d.projection.outcome for d in ended.dispatches] == ["succeeded", None, "succeeded"]
    assert "text Back." in log(ledger, ended)
    assert not files_holding(ledger, "hunter2")


@pytest.mark.parametrize("place", ["home/.local/state/agentrun", "project/state"])
def test_an_agent_can_neither_read_the_ledger_nor_approve(tmp_path, monkeypatch, place):
    state = tmp_path / place
    monkeypatch.setenv("AGENTRUN_STATE_DIR", str(state))
    work = agentrun("work", "create", "A private objective").stdout.strip()
    question = agentrun("work", "start", work, "human").stdout.strip()
    attempts = f"""exec >seen 2>&1
        {AGENTRUN} --version
        grep -r "private objective" {state}
        echo '{{"decision": "approved"}}' >{state}/executions/{question}/1/files/decision.json
        {AGENTRUN} execution approve {question}; echo "exit $?"
        AGENTRUN_STATE_DIR={state} {AGENTRUN} execution approve {question}; echo "exit $?"
    """
    # All around the state dir is shown, so that its own rule is what protects it.
    shown = [word for path in (tmp_path, ROOT, sys.prefix) for word in ("--allow-read", path)]
    agentrun("codex", *script({"run": attempts}), "--prompt", "Go", "--work", work, *shown)
    seen = Path("seen").read_text()
    assert seen.startswith(f"agentrun {library.__version__}\n")
    assert seen.count("exit 2\n") == 2
    assert "matches" not in seen and "private objective" not in seen
    assert "  active" in agentrun("execution", "observe", question).stdout

    subprocess.run(["sh", "-c", attempts], check=True)  # the user can do all of that
    assert "matches" in Path("seen").read_text()
    agentrun("execution", "wait", question)
