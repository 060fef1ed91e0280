"""Both ends of starting a runner that outlives its caller.

The runner inherits the dispatch's lock. Its args may hold secrets, so they travel on a socket
and are in no file and no argv. It answers on that socket once it has claimed the dispatch.
"""

import io
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import closing, suppress

from agentrun._base import selfexec
from agentrun.errors import Rejected
from agentrun.plugin.provider import Job, Report
from agentrun.work import registry
from agentrun.work.model import Execution
from agentrun.work.runner import run_dispatch
from agentrun.work.storage.store import LedgerStore, unstarted


def launch(
    store: LedgerStore, execution: Execution, lock: int, args: Sequence[str], cwd: str
) -> Execution:
    """Takes over `lock`. Returns when the runner has claimed the dispatch, or has died."""
    env = {**os.environ, "AGENTRUN_STATE_DIR": str(store.state_dir)}
    ours, theirs = socket.socketpair()
    with ours:
        try:
            with theirs, store.folder(execution).turn.log.open("ab") as log:
                runner = subprocess.Popen(
                    selfexec.command("execution", "_run", execution.id),
                    stdin=theirs.fileno(),
                    stdout=log,
                    stderr=log,
                    cwd=cwd,
                    env=env,
                    pass_fds=[lock],
                    start_new_session=True,
                )
        except OSError as error:
            detail = f"its runner could not be started: {error.strerror}"
            return store.record(execution, unstarted(execution, "failed", detail), by_host=True)
        finally:
            os.close(lock)  # without unlocking: the runner holds it now
        threading.Thread(target=runner.wait, name="agentrun-reaper", daemon=True).start()
        order = {"lock": lock, "number": execution.latest.number, "args": list(args), "cwd": cwd}
        with suppress(ConnectionError):
            ours.sendall(json.dumps(order).encode() + b"\n")
            ours.recv(1)
    return store.refresh(store.read(execution.id))


def serve(execution_id: str) -> int:
    """The runner's whole life. If its caller died before the order was whole, nothing starts."""
    channel = socket.socket(fileno=os.dup(0))
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    with channel.makefile("rb") as reader:
        line = reader.readline()
    if not line.endswith(b"\n"):
        return 1
    order = json.loads(line)
    os.set_inheritable(order["lock"], False)
    if isinstance(sys.stdout, io.TextIOWrapper):  # the log, which someone may be following
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    store = LedgerStore(None)
    execution = store.read(execution_id)
    if execution.latest.number != order["number"]:
        return 1

    def body(job: Job) -> Report:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            # From a thread: the interrupted code may hold the event's own lock.
            signal.signal(number, lambda *_: threading.Thread(target=job.cancelled.set).start())
        provider = registry.load(execution.provider)
        with channel, suppress(ConnectionError):
            channel.sendall(b"1")
        return provider.resume(job) if execution.latest.kind == "resume" else provider.start(job)

    with closing(store.database):
        try:
            run_dispatch(
                store, execution, order["lock"], body, args=order["args"], cwd=order["cwd"]
            )
        except Rejected:
            if not store.read(execution_id).latest.closed:
                raise
            return 1  # already in the log
    return 0
