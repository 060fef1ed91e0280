"""Faults of the machine, and other commands on it, cost no task its result."""

import errno
import json
import shlex
import shutil

import pytest

from agentrun.batch.shortage import Shortage
from batch.harness import HOLD, WRITE, statuses
from support.programs import AGENTRUN


def holding_the_second(batch):
    batch.script("b", f"{HOLD}; {WRITE}")
    batch.write(*"ab")
    running = batch.start("--jobs", "1")
    batch.wait_for_start("b")
    return running


def test_gc_and_another_batch_leave_a_running_batch_alone(cli, batch):
    running = holding_the_second(batch)
    cli.run("gc", "--all", "--older-than", "0s").expect(0)
    other = cli.run(*batch.args("--timeout", "900")).expect(2)
    assert f"another batch is writing its report to {batch.out}" in other.stderr
    batch.release()
    assert running.wait() == 0
    assert "result.txt" in batch.delegation.apply(batch.results()["a"])
    cli.run("gc", "--all", "--older-than", "0s").expect(0)
    assert list(batch.state.glob("delegations/*")) == []


def test_a_batch_continues_after_the_ledger_was_removed(cli, batch):
    running = holding_the_second(batch)
    running.kill()
    running.wait()
    batch.release()
    assert "has not ended" in cli.run(*batch.args("--retry-failed")).expect(2).stderr
    for path in batch.state.glob("ledger.sqlite3*"):
        path.unlink()
    assert statuses(batch.run()) == {"a": "pass", "b": "pass"}
    assert batch.starts() == {"a": 1, "b": 2}


@pytest.mark.tool("bwrap")
def test_a_task_that_fills_the_disk_gets_no_other_task_a_verdict(cli, batch):
    filler, full, ready = cli.home / "filler", cli.root / "full", cli.root / "ready"
    await_ = "until [ -e {} ]; do sleep 0.05; done".format
    fill = f"{await_(ready)}; cat /dev/zero > {filler}; touch {full}"
    batch.script("filling", f"if mkdir {cli.root}/once; then {fill}; fi; {WRITE}")
    batch.script("healthy", f"touch {ready}; {await_(full)}; {WRITE}")
    batch.write("filling", "healthy")
    run = shlex.join(map(str, (AGENTRUN, *batch.args())))
    both = f"{run} >{cli.root}/first; rm {filler}; touch {full}; {run}"
    small = ["bwrap", "--dev-bind", "/", "/", "--size", str(96 << 20), "--tmpfs", cli.home]
    done = cli.run("-c", both, executable="sh", prefix=small).expect(0)
    assert "disk is full" in done.stderr
    first = map(json.loads, (cli.root / "first").read_text().splitlines())
    assert not any(each["ended"] for each in first)
    assert statuses(batch.results()) == {"filling": "pass", "healthy": "pass"}


def test_a_lack_of_processes_is_a_shortage(tmp_path, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    assert not Shortage(tmp_path).is_set()
    monkeypatch.setattr("threading.Thread.start", refuse)  # root is exempt from `ulimit -u`
    shortage = Shortage(tmp_path)
    assert shortage.is_set() and "max_processes" in shortage.found


@pytest.mark.parametrize("code", [errno.EMFILE, errno.ENFILE])
def test_a_lack_of_open_files_is_a_shortage(tmp_path, code):
    shortage = Shortage(tmp_path)
    assert shortage.explains(OSError(code, "")) and "too many open files" in shortage.found


@pytest.mark.tool("prlimit")
def test_threads_that_cannot_start_give_no_traceback(cli, batch):
    batch.write("a")
    no_room = ["prlimit", f"--stack={4 << 30}", f"--as={2 << 30}"]
    for args in (batch.args(), ("claude", "--script", "demo", "--prompt", "Go.")):
        done = cli.run(*args, prefix=no_room).expect(1)
        assert "cannot start a thread" in done.stderr and "Traceback" not in done.stderr


def test_a_dry_run_asks_git_no_more_for_more_tasks(cli, batch):
    log, counts = cli.root / "git.log", []
    cli.program("git", f'echo >> {log}; exec {shutil.which("git")} "$@"')
    for count in (1, 20):
        log.write_text("")
        batch.write(*(batch.task(f"t{n}", check=f"make t{n}", scope="src/") for n in range(count)))
        assert cli.run(*batch.args("--dry-run")).expect(0).stdout.count(" at ") == count
        counts.append(len(log.read_text()))
    assert counts[0] == counts[1] > 0
