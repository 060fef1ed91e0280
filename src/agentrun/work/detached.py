"""Starts a runner process that outlives its caller, and is that process's main function.

The runner inherits the dispatch's lock. Its args may contain secrets, so they are sent over a
socket, never in a file or argv. It replies on that socket once it has claimed the dispatch.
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
    """Start a runner and give it `lock`. Return when it has claimed the dispatch, or has died."""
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
            os.close(lock)  # without unlocking: the runner owns it now
        threading.Thread(target=runner.wait, name="agentrun-reaper", daemon=True).start()
        request = {"lock": lock, "number": execution.latest.number, "args": list(args), "cwd": cwd}
        with suppress(ConnectionError):
            ours.sendall(json.dumps(request).encode() + b"\n")
            ours.recv(1)
    return store.refresh(store.read(execution.id))


def serve(execution_id: str) -> int:
    """The runner's main function. If the caller died while sending the request, nothing starts."""
    _leave_the_process_tree()
    channel = socket.socket(fileno=os.dup(0))
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    with channel.makefile("rb") as reader:
        line = reader.readline()
    if not line.endswith(b"\n"):
        return 1
    request = json.loads(line)
    os.set_inheritable(request["lock"], False)
    if isinstance(sys.stdout, io.TextIOWrapper):  # the log, which someone may be following
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    store = LedgerStore(None)
    execution = store.read(execution_id)
    if execution.latest.number != request["number"]:
        return 1

    def body(job: Job) -> Report:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            # Set it from a thread: the interrupted code may have locked the event.
            signal.signal(number, lambda *_: threading.Thread(target=job.cancelled.set).start())
        provider = registry.load(execution.provider)
        with channel, suppress(ConnectionError):
            channel.sendall(b"1")
        return provider.resume(job) if execution.latest.kind == "resume" else provider.start(job)

    with closing(store.database):
        try:
            run_dispatch(
                store, execution, request["lock"], body, args=request["args"], cwd=request["cwd"]
            )
        except Rejected:
            if not store.read(execution_id).latest.closed:
                raise
            return 1  # already in the log
    return 0


def _leave_the_process_tree() -> None:
    """Continue as an orphan, so that killing the caller and all its descendants spares the runner.

    A caller that is process 1 would adopt the orphan, and never wait for it.
    """
    if os.getppid() != 1 and os.fork():
        os._exit(0)
