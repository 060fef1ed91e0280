"""Kills clients and runners at random moments: `python chaos.py SEED KILLS_OF_EACH`.

A client is a fork of this process, so the moments fall in the ledger's code and not in Python's
start. It appends to the file `acknowledged` what each call has returned. Each command appends its
key to `began` and `ended`. The last line printed counts the kills that found their target alive.
"""

import ctypes
import json
import os
import random
import select
import signal
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path

from agentrun.work import Ledger, Ref, Report, detached, providers  # noqa: F401  # before any fork

PIDFD_SEND_SIGNAL, PIDFD_OPEN, PR_SET_CHILD_SUBREAPER = 424, 434, 36
COMMAND = 'echo "$0" >>began; sleep 0.02; echo "$0" >>ended; exit $(($0 % 2))'


def note(name, line):
    with open(name, "a") as file:
        file.write(f"{line}\n")


def client(key, detach):
    def body(job):
        note("began", key)
        job.attach(Ref("RunRef", "subprocess", key))
        note("ended", key)
        return Report("failed" if int(key) % 2 else "succeeded")

    with Ledger() as ledger:
        work = ledger.create(key, key=key).id
        note("acknowledged", f"{key} work {work}")
        ledger.attach(work, Ref("ArtifactRef", "host", key))
        note("acknowledged", f"{key} ref {key}")
        if detach:
            execution = ledger.start(work, "subprocess", ["sh", "-c", COMMAND, key], key=key)
        else:
            execution = ledger.start_here(work, "subprocess", body, key=key)
        note("acknowledged", f"{key} execution {execution.id}")
        if outcome := ledger.wait(execution.id).projection.outcome:
            note("acknowledged", f"{key} outcome {outcome}")


def fork(*args):
    if pid := os.fork():
        return pid
    try:
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # its runner stays its child
        client(*args)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def killed(pid):
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, -signal.SIGKILL), f"a client exited {code}"
    return code != 0


def duration(key, detach):
    began = time.monotonic()
    killed(fork(key, detach))
    return time.monotonic() - began


def system_call(number, *args):
    """conda's Python has no wrappers for these."""
    if (result := ctypes.CDLL(None, use_errno=True).syscall(number, *args)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def runner_of(client_pid):
    """A pidfd of the client's runner, or None if the client ends first."""
    while not os.waitid(os.P_PID, client_pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError, IndexError):
                fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
                if int(fields[1]) == client_pid and fields[0] != b"Z":
                    return system_call(PIDFD_OPEN, int(pid), 0)
        time.sleep(0.01)
    return None


def kill_runner(client_pid, delay):
    deadline = None
    while (runner := runner_of(client_pid)) is not None:  # it forks once, and the child goes on
        deadline = deadline or time.monotonic() + delay
        try:
            if not select.select([runner], [], [], max(0, deadline - time.monotonic()))[0]:
                system_call(PIDFD_SEND_SIGNAL, runner, signal.SIGKILL, None, 0)
                return True
        except ProcessLookupError:
            continue
        finally:
            os.close(runner)
    return False


def main(seed, wanted):
    chance, kills, keys = random.Random(seed), {"clients": 0, "runners": 0}, map(str, range(9999))
    providers()
    # Each span follows the machine's load: it shrinks when a kill comes late, and else grows.
    spans = {detach: duration(next(keys), detach) for detach in (False, True)}
    while min(kills.values()) < wanted:
        key, target = next(keys), min(kills, key=kills.get)
        detach = target == "runners" or chance.random() < 0.25
        delay = spans[detach] * (chance.uniform(0.4, 1) if target == "runners" else chance.random())
        pid = fork(key, detach)
        if target == "runners":
            hit = kill_runner(pid, delay)
            assert not killed(pid)
        else:
            time.sleep(delay)
            os.kill(pid, signal.SIGKILL)
            hit = killed(pid)
        kills[target] += hit
        spans[detach] *= 1.02 if hit else 0.85
        if chance.random() < 0.4:  # as a script does that never got its answer
            assert not killed(fork(key, detach))
    print(json.dumps(kills))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
