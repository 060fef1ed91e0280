import os
import signal
import subprocess
from pathlib import Path

import pytest

from agentrun.errors import Rejected
from agentrun.plugin.provider import Report, write_note
from agentrun.work import Plan, Projection
from agentrun_subprocess.identity import Identity
from work.driving import ACTIVE, UNKNOWN, files_holding, kill_runner, log, settled, until


def shell(ledger, work, script, **options):
    """Returns once the script has printed something."""
    execution = ledger.start(work, "subprocess", ["sh", "-c", script], **options)
    until(lambda: log(ledger, execution))
    return ledger.observe(execution.id)


def process(execution):
    return Identity.of(next(int(ref.native_id) for ref in execution.refs if ref.type == "RunRef"))


def test_a_key_still_gives_its_execution_once_the_program_is_gone(ledger, work):
    Path("once").write_text("#!/bin/sh\nrm once\n")
    Path("once").chmod(0o700)
    ended = settled(ledger, ledger.start(work, "subprocess", ["./once"], key="k"))
    assert ledger.start(work, "subprocess", ["./once"], key="k") == ended
    for args, key in ((["./once"], None), (["./once"], "new"), (["./once", "more"], "k")):
        with pytest.raises(Rejected, match="no such program"):
            ledger.start(work, "subprocess", args, key=key)


def test_it_is_active_then_cancelled_by_sigterm_and_not_resumable(ledger, work):
    execution = shell(ledger, work, "trap 'echo TERM; exit 0' TERM; echo up; sleep 99 & wait")
    assert execution.projection == ACTIVE
    cancelled = ledger.cancel(execution.id)
    assert cancelled.projection == Projection("terminal", "cancelled", False, "observed")
    assert log(ledger, execution) == "up\nTERM\n"
    assert (ledger.events(work)[-1].type, ledger.events(work)[-1].actor) == ("Cancelled", "host")
    with pytest.raises(Rejected, match="resume is unsupported"):
        ledger.resume(execution.id)


def test_a_child_that_ignores_sigterm_is_killed(ledger, work):
    script = "sh -c 'trap \"\" TERM; echo $$; exec sleep 99' & wait"
    execution = shell(ledger, work, script)
    child = Identity.of(int(log(ledger, execution)))
    assert ledger.cancel(execution.id).projection.outcome == "cancelled"
    until(lambda: not child.is_running())


@pytest.mark.parametrize(
    ("script", "outcome", "detail"),
    [
        ("cat", "succeeded", "exit 0"),
        ("exit 3", "failed", "exit 3"),
        ("kill -9 $$", "failed", "signal 9"),
    ],
)
def test_its_ending_is_its_outcome(ledger, work, script, outcome, detail):
    ended = settled(ledger, ledger.start(work, "subprocess", ["sh", "-c", script]))
    assert (ended.projection.outcome, ended.latest.detail) == (outcome, detail)


def test_its_args_reach_it_as_they_are_and_are_kept_nowhere(ledger, work):
    args = ["$(touch x) 'hunter2-hunter2'", "", "--", "caf\udce9"]
    script = 'printf "%s\\n" "$@" >args'
    settled(ledger, ledger.start(work, "subprocess", ["sh", "-c", script, "sh", *args]))
    assert os.fsdecode(Path("args").read_bytes()).splitlines() == args
    assert not files_holding(ledger, "hunter2")


@pytest.mark.parametrize("args", [[], ["no-such-program"], ["make test"], ["./"]])
def test_what_cannot_be_run_is_not_recorded(ledger, work, args):
    with pytest.raises(Rejected, match=r"needs a command|no such program"):
        ledger.start(work, "subprocess", args)
    assert not ledger.show(work).executions


def test_sigterm_to_its_runner_cancels_it(ledger, work):
    execution = shell(ledger, work, "echo up; exec sleep 99")
    command = process(execution)
    os.kill(execution.latest.runner_pid, signal.SIGTERM)
    assert settled(ledger, execution).projection.outcome == "cancelled"
    assert not command.is_running()


def test_an_orphan_is_found_and_can_be_cancelled(ledger, work):
    execution = shell(ledger, work, "echo up; exec sleep 99")
    command = process(execution)
    assert kill_runner(ledger, execution).projection == ACTIVE
    assert ledger.cancel(execution.id).projection.outcome == "cancelled"
    assert not command.is_running()


def test_an_orphan_that_ends_is_unknown_and_is_not_run_again(ledger, work):
    script = "echo up; until [ -e go ]; do sleep 0.05; done"
    execution = shell(ledger, work, script, key="k")
    kill_runner(ledger, execution)
    Path("go").touch()
    assert ledger.wait(execution.id).projection == UNKNOWN
    assert shell(ledger, work, script, key="k").projection == UNKNOWN
    assert log(ledger, execution) == "up\n"


@pytest.mark.parametrize("differs", ["boot", "started"])
def test_a_reused_pid_is_never_signalled(ledger, work, differs):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as bystander:
        earlier = Identity.of(bystander.pid)._replace(**{differs: "earlier"})

        def body(job):
            write_note(job.folder / "process.json", earlier)
            return Report("active")

        execution = ledger.start_here(work, "subprocess", body)
        with pytest.raises(Rejected, match="nothing of it can be reached"):
            ledger.cancel(execution.id)
    assert bystander.returncode == 0


def test_a_key_compares_only_the_key_args_of_a_given_plan(ledger, work):
    def start(word, key_args):
        plan = Plan(args=["echo", word], key_args=key_args)
        return ledger.start(work, "subprocess", plan=plan, key="k")

    first = ledger.wait(start("heron", ["echo"]).id)
    assert "heron" in log(ledger, first)
    assert start("crane", ["echo"]).id == first.id
    with pytest.raises(Rejected, match="conflict"):
        start("heron", ["other"])
