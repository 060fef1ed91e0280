"""`agentrun work`, `execution` and `providers`, as a script and as a person use them."""

import json
import os
import pty
import subprocess
from pathlib import Path

import pytest

from agentrun.work import Report
from support.programs import AGENTRUN
from work.driving import agentrun, as_json, dump


def test_a_script_takes_a_work_from_creation_to_completion():
    work = agentrun("work", "create", "Ship it").stdout.strip()
    command = ["--", "sh", "-c", "echo out; echo err >&2; exit $0"]
    failed = agentrun("work", "start", work[:5], "subprocess", *command, "3").stdout.strip()
    agentrun("execution", "wait", failed, code=1)
    passed = agentrun("work", "start", "w", "subprocess", *command, "0").stdout.strip()
    execution = as_json("execution", "wait", passed)
    assert execution["projection"] == {
        "phase": "terminal",
        "outcome": "succeeded",
        "resumable": False,
        "freshness": "observed",
    }
    assert agentrun("execution", "logs", passed).stdout == "out\nerr\n"
    assert as_json("execution", "logs", passed) == {"dispatch": 1, "text": "out\nerr\n"}

    agentrun("work", "attach", work, "artifact", "pull/7", "--uri", "x:7", "--meta", "a=b=c")
    shown = as_json("work", "complete", work)
    assert (shown["objective"], shown["state"]) == ("Ship it", "completed")
    assert shown["executions"][1] == execution
    assert (shown["refs"][0]["type"], shown["refs"][0]["metadata"]) == ("ArtifactRef", {"a": "b=c"})
    events = [json.loads(line) for line in agentrun("work", "events", work).stdout.splitlines()]
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert as_json("work", "events", work, "--after", len(events) - 1)["type"] == "WorkCompleted"


def test_a_list_that_is_cut_says_so(ledger):
    ids = [ledger.create(objective).id for objective in "abc"]
    ledger.complete(ids[0])
    cut = agentrun("work", "list", "--limit", "2")
    assert [line.split()[0] for line in cut.stdout.splitlines()] == ids[1:]
    assert "--all" in cut.stderr
    assert [work["id"] for work in as_json("work", "list", "--state", "completed")] == ids[:1]


def test_output_is_utf_8_in_any_locale(ledger):
    ledger.create("価格")
    ascii_only = {**os.environ, "PYTHONIOENCODING": "ascii"}
    assert as_json("work", "list", env=ascii_only, encoding="utf-8")[0]["objective"] == "価格"


def test_wait_and_follow_last_as_long_as_the_execution(ledger, work):
    script = "echo one; until [ -e go ]; do sleep 0.05; done; echo two"
    execution = ledger.start(work, "subprocess", ["sh", "-c", script]).id
    assert "active" in agentrun("execution", "wait", execution, "--timeout", "0", code=1).stdout
    follow = [AGENTRUN, "execution", "logs", "--follow", execution]
    with subprocess.Popen(follow, stdout=subprocess.PIPE, text=True) as follower:
        assert follower.stdout.readline() == "one\n"
        Path("go").touch()
        assert follower.stdout.read() == "two\n"


def test_no_text_in_the_ledger_or_a_log_can_command_a_terminal(ledger):
    work = ledger.create("a\x1b[2Jb\nc").id

    def body(job):
        job.say("d\x1b]0;title\x07")
        return Report("failed", "e\x1b[31m")

    execution = ledger.start_here(work, "subprocess", body).id
    for args in (["work", "list"], ["work", "show", work], ["execution", "logs", execution]):
        screen, terminal = pty.openpty()
        subprocess.run([AGENTRUN, *args], stdout=terminal, check=True)
        shown = os.read(screen, 4096)
        assert b"\\x1b" in shown and b"\x1b" not in shown
        os.close(screen)
        os.close(terminal)


def test_a_runner_that_does_not_come_up_is_reported_and_the_same_key_starts_it(work):
    start = ["work", "start", work, "human", "--key", "k"]
    Path("sitecustomize.py").write_text("import os, sys\nif '_run' in sys.orig_argv: os._exit(9)")
    failed = agentrun(*start, code=1, env={**os.environ, "PYTHONPATH": os.getcwd()})
    assert "never started" in failed.stderr
    assert agentrun(*start).stdout == failed.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("work", "required: ACTION"),
        ("work list --limit 0", "above 0"),
        ("work start {work} subprocess true", "after --"),
        ("work start {work} subprocess --key k -- false", "conflict"),
        ("work attach {work} file x", "unknown ref type"),
        ("work attach {work} run x --meta a", "K=V"),
        ("work attach {work} run x --meta a=" + "x" * 257, "over the limit of 256"),
        ("execution wait e --timeout nan", "invalid seconds"),
        ("execution resume e", "resume is unsupported"),
    ],
)
def test_a_bad_command_exits_2_with_one_line_and_changes_nothing(ledger, work, words, message):
    ledger.start_here(work, "subprocess", lambda job: Report("succeeded"), key="k")
    before = dump(ledger)
    done = agentrun(*words.format(work=work).split(), code=2)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert message in done.stderr
    assert dump(ledger) == before


def test_providers_lists_each_with_its_capabilities():
    found = {provider["name"]: provider["capabilities"] for provider in as_json("providers")}
    assert found.keys() >= {"agent", "ci", "human", "langgraph", "scanner", "subprocess"}
    assert (found["agent"]["resume"], found["agent"]["cancel"]) == ("supported", "emulated")
    assert "cancel (provider_native)" in agentrun("providers").stdout
