"""However a run ends, its last events are read and no process of it is left."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import sys
import time

import pytest

from support.fakes import INIT, RUN, emit, fake_claude, result, said
from support.harness import wait_for

#: A process that leaves its session and ignores every request to stop.
ORPHAN = """perl -MPOSIX -e 'setsid; $SIG{$_} = "IGNORE" for INT, TERM, HUP; sleep 999' &"""
FLOOD = f'line=$({emit(said("x" * 1000))}); touch started; exec yes "$line"'

both_ways = pytest.mark.parametrize(
    "sandbox", ["off", pytest.param("on", marks=pytest.mark.sandbox)]
)


def started(cli, *args, **options):
    process = cli.start(*RUN, *args, **options)
    wait_for((cli.cwd / "started").exists, "the fake CLI")
    return process


@both_ways
@pytest.mark.parametrize("name", ["INT", "TERM", "HUP"])
def test_a_signal_reaches_the_agent_and_its_last_output_is_read(cli, sandbox, name):
    goodbye = cli.write(cli.cwd / "goodbye", emit(said(name), result()))
    fake_claude(cli, f"trap 'sh {goodbye}; exit 0' {name}", ORPHAN, "touch started; wait")
    process = started(cli, "--sandbox", sandbox)
    process.send_signal(signum := signal.Signals[f"SIG{name}"])
    done = cli.finish(process).expect(128 + signum)
    assert (done.end["status"], done.end["exit_code"]) == ("interrupted", 0)
    assert done.of("text")[0]["text"] == name
    assert cli.processes() == []
    cli.expect_nothing_left()


@both_ways
def test_an_agent_that_ignores_the_timeout_is_killed(cli, sandbox):
    fake_claude(cli, "trap '' TERM", ORPHAN, "wait")
    assert cli.run(*RUN, "--sandbox", sandbox, "--timeout", "1").expect(3).end["exit_code"] == 137
    assert cli.processes() == []


def test_a_second_signal_kills_without_the_grace_period(cli):
    late = "sleep 4; touch late"
    fake_claude(cli, f"trap 'touch got; {late}' INT", "touch started; sleep 999 & wait")
    process = started(cli)
    process.send_signal(signal.SIGINT)
    wait_for((cli.cwd / "got").exists, "the first signal")
    time.sleep(0.2)  # sooner, it would count as an echo of the first
    process.send_signal(signal.SIGINT)
    assert cli.finish(process).expect(130).end["exit_code"] == 137
    assert not (cli.cwd / "late").exists()


def test_a_hangup_under_nohup_is_ignored(cli):
    fake_claude(cli, "touch started; until [ -e go ]; do sleep 0.05; done", emit(result()))
    process = started(cli, prefix=["nohup"])
    process.send_signal(signal.SIGHUP)
    (cli.cwd / "go").touch()
    cli.finish(process).expect(0)


@pytest.mark.tool("ps")
def test_a_signal_while_the_prompt_is_read_gives_an_end(cli):
    os.mkfifo(fifo := cli.root / "fifo")
    process = cli.start("claude", "--script", "demo", "--prompt-file", fifo)
    with open(fifo, "w"):
        # Python handles a signal that comes just before it starts a read only after that read.
        state = ["ps", "-o", "stat=", "-p", str(process.pid)]
        wait_for(lambda: subprocess.check_output(state).strip()[:1] in (b"S", b"I"), "the read")
        process.terminate()
        assert cli.finish(process).expect(143).end["status"] == "interrupted"


@both_ways
@pytest.mark.parametrize("signum", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_signal_at_a_random_moment_leaves_nothing(cli, sandbox, signum):
    cli.repo()
    git_dir = sorted(os.listdir(cli.cwd / ".git"))
    fake_claude(cli, ORPHAN, "touch started; sleep 999")
    began = time.monotonic()
    first = started(cli, "--sandbox", sandbox)
    span = time.monotonic() - began
    first.send_signal(signum)
    moments = random.Random(signum)
    for _ in range(int(os.environ.get("KILL_ROUNDS", 12))):
        process = cli.start(*RUN, "--sandbox", sandbox)
        time.sleep(moments.uniform(0.4, 1.2) * span)
        while process.poll() is None:  # a Python that is starting can lose a SIGINT
            process.send_signal(signum)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
        assert cli.finish(process).code != 0
    cli.finish(first)
    wait_for(lambda: not cli.processes(), "every process to be gone", seconds=20)
    assert cli.git("status", "--porcelain", "--ignored") == "?? started\n"
    cli.sh("true", "--sandbox", sandbox).expect(0)
    cli.expect_nothing_left()
    assert sorted(os.listdir(cli.cwd / ".git")) == git_dir


@pytest.mark.sandbox
@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is Linux's")
def test_sigkill_while_bubblewrap_starts_leaves_nothing(cli):
    """bubblewrap's child would wait forever for a parent that is gone."""
    code = """
import os
from agentrun.cli.main import main
from agentrun.sandbox.bubblewrap import backend
backend.load_setns = lambda: os.kill(os.getpid(), 9)
main()
"""
    for _ in range(5):
        process = cli.start("-c", code, "exec", "--", "true", executable=sys.executable)
        assert process.wait() == -signal.SIGKILL
    wait_for(lambda: not cli.processes(), "every process to be gone", seconds=20)


@pytest.mark.parametrize("command", [FLOOD, "touch started; sleep 999"], ids=["loud", "quiet"])
def test_a_reader_that_goes_away_ends_the_run(cli, command):
    fake_claude(cli, emit(INIT), ORPHAN, command)
    process = started(cli)
    process.stdout.close()
    assert process.wait(60) == 141 and process.stderr.read() == b""
    cli.expect_nothing_left()


def test_a_stalled_reader_delays_no_timeout_and_loses_nothing(cli):
    fake_claude(cli, FLOOD)
    process = started(cli, "--timeout", "2")
    wait_for(lambda: cli.processes() == [process.pid], "the agent to be stopped")
    done = cli.finish(process).expect(3)
    assert done.end["status"] == "timeout" and len(done.stdout) < 8 << 20


def test_a_reader_that_stalls_for_good_does_not_outlast_a_signal(cli):
    fake_claude(cli, FLOOD)
    process = started(cli)
    time.sleep(0.5)
    process.terminate()
    assert process.wait(60) == 143


def test_a_non_blocking_stdout_gets_every_event(cli):
    fake_claude(cli, emit(said("x" * 100_000)) + " | sed 'p;p;p;p;p;p;p;p;p'", emit(result()))
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.setblocking(False)
        process = cli.start(*RUN, stdout=theirs)
        theirs.close()
        time.sleep(0.5)
        assert len(ours.makefile().readlines()) == 13
    assert process.wait() == 0


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_reported(cli):
    fake_claude(cli)
    done = cli.run(*RUN, "--raw", "/dev/full").expect(0)
    assert "--raw is incomplete" in done.of("warning")[0]["message"]
    with open("/dev/full", "w") as full:
        assert "No space left" in cli.run(*RUN, stdout=full).expect(1).stderr


def test_a_caller_that_ignores_sigchld_and_closes_stderr_is_served(cli):
    fake_claude(cli, "echo noise >&2; exit 7")
    prefix = ["perl", "-e", '$SIG{CHLD} = "IGNORE"; close STDERR; exec @ARGV']
    assert cli.run(*RUN, prefix=prefix, stderr=subprocess.DEVNULL).end["exit_code"] == 7
