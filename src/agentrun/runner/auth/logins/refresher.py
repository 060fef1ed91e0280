"""Runs the CLI outside the sandbox to refresh a login, from a process that outlives the run.

Once the model service has used up the old refresh token, the new one exists only in the response
that the CLI is waiting for. So neither a signal nor the end of a run may stop the CLI or close its
stdin. This process keeps the login's lock and that stdin, has its own session, and ends by itself.
"""

import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from agentrun._base import selfexec
from agentrun._base.paths import remove_tree
from agentrun.errors import Rejected
from agentrun.plugin.login import Refresh
from agentrun.runner.auth.logins.storage import LoginStorage

#: How long the CLI has for the exchange, and then to exit. Every CLI times out sooner.
TIMEOUT_S = 60.0
#: A CLI may release its lock between two attempts.
_QUIET_S = 2.0
_WORK = ".agentrun-refresh.tmp"


def work_folder(storage: LoginStorage) -> str:
    """The CLI's temporary folder. It is next to the login, where no sandbox has access."""
    return os.path.join(storage.folder, _WORK)


def start(
    program: str,
    env: Mapping[str, str],
    refresh: Refresh,
    storage: LoginStorage,
    stale: str,
    lock: int,
) -> threading.Thread:
    """Start a process to replace the access token `stale`. Returns a thread that ends with it."""
    job = {
        "argv": [program, *refresh.args],
        "env": {**env, "TMPDIR": work_folder(storage), **refresh.env},
        "input": refresh.input,
        "answer": refresh.answer,
        "busy": refresh.busy and os.path.join(os.path.dirname(storage.file), refresh.busy),
        "place": storage,
        "stale": stale,
        "lock": lock,
    }
    process = subprocess.Popen(
        selfexec.command("_refresher"),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        # A frozen binary must unpack itself again: our copy is removed when we exit.
        env={**os.environ, "PYINSTALLER_RESET_ENVIRONMENT": "1"},
        pass_fds=[lock],
        start_new_session=True,
    )
    send = partial(process.communicate, json.dumps(job).encode())
    watcher = threading.Thread(target=send, name="agentrun-refresher", daemon=True)
    watcher.start()
    return watcher


def main() -> int:
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, lambda *_: None)
    job = json.load(sys.stdin)
    storage = LoginStorage(*job["place"])
    work = work_folder(storage)
    try:
        remove_tree(work)
        os.mkdir(work, 0o700)
        _run(job, storage, work)
    finally:
        remove_tree(work)
        os.utime(job["lock"])  # tells waiting runs that an attempt was made
    return 0


def _run(job: Mapping[str, Any], storage: LoginStorage, work: str) -> None:
    # Its output may contain tokens, so none of it is kept.
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    cli = subprocess.Popen(job["argv"], env=job["env"], cwd=work, process_group=0, **pipes)
    assert cli.stdin and cli.stdout
    with suppress(BrokenPipeError):
        cli.stdin.write(job["input"].encode())
    _await_outcome(cli.stdout.fileno(), job, storage)
    try:
        cli.communicate(timeout=TIMEOUT_S)
    except subprocess.TimeoutExpired:
        os.killpg(cli.pid, signal.SIGKILL)
        cli.wait()


def _await_outcome(stdout: int, job: Mapping[str, Any], storage: LoginStorage) -> None:
    deadline = limit = time.monotonic() + TIMEOUT_S
    output, next_check = b"", 0.0
    while True:
        now = time.monotonic()
        if job["busy"] and os.path.lexists(job["busy"]):
            deadline = min(limit, now + _QUIET_S)
        if now >= deadline:
            return
        if select.select([stdout], [], [], 0.01)[0]:
            output = output[-1024:] + (piece := os.read(stdout, 1 << 16))
            if not piece or (job["answer"] and job["answer"].encode() in output):
                return
        if now >= next_check:
            next_check = now + 0.1
            with suppress(Rejected):
                if (text := storage.text()) and job["stale"] not in text:
                    return
