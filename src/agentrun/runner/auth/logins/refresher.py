"""Has the CLI refresh a login outside the sandbox, from a process that outlives the run.

Once the vendor has spent the old refresh token, the new one exists only in the answer that the CLI
is waiting for. So no signal to agentrun and no end of a run may stop the CLI or close its stdin.
This process holds the login's lock and that stdin, in a session of its own, and ends by itself.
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
from typing import Any

from agentrun._base import selfexec
from agentrun._base.paths import remove_tree
from agentrun.errors import Rejected
from agentrun.plugin.login import Refresh
from agentrun.runner.auth.logins.storage import LoginStorage

#: How long the CLI has for the exchange, and as long again to exit. Each CLI gives up sooner.
PATIENCE_S = 60.0
#: A CLI may let go of its lock between two tries.
_QUIET_S = 2.0
_WORK = ".agentrun-refresh.tmp"


def work_folder(place: LoginStorage) -> str:
    """Beside the login, where no sandbox can reach."""
    return os.path.join(place.folder, _WORK)


def start(
    program: str,
    env: Mapping[str, str],
    refresh: Refresh,
    place: LoginStorage,
    stale: str,
    lock: int,
) -> threading.Thread:
    """`stale` is the access token to be replaced. The thread ends when the process has."""
    order = {
        "argv": [program, *refresh.args],
        "env": {**env, "TMPDIR": work_folder(place), **refresh.env},
        "input": refresh.input,
        "answer": refresh.answer,
        "busy": refresh.busy and os.path.join(os.path.dirname(place.file), refresh.busy),
        "place": place,
        "stale": stale,
        "lock": lock,
    }
    process = subprocess.Popen(
        selfexec.command("_refresher"),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        # A frozen binary must unpack itself anew: ours is removed when we exit.
        env={**os.environ, "PYINSTALLER_RESET_ENVIRONMENT": "1"},
        pass_fds=[lock],
        start_new_session=True,
    )
    watcher = threading.Thread(
        target=process.communicate,
        args=(json.dumps(order).encode(),),
        name="agentrun-refresher",
        daemon=True,
    )
    watcher.start()
    return watcher


def main() -> int:
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, lambda *_: None)
    order = json.load(sys.stdin)
    place = LoginStorage(*order["place"])
    work = work_folder(place)
    try:
        remove_tree(work)
        os.mkdir(work, 0o700)
        _run(order, place, work)
    finally:
        remove_tree(work)
        os.utime(order["lock"])  # tells those who wait that an attempt was made
    return 0


def _run(order: Mapping[str, Any], place: LoginStorage, work: str) -> None:
    # Its output may hold tokens, so none of it is kept.
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    cli = subprocess.Popen(order["argv"], env=order["env"], cwd=work, process_group=0, **pipes)
    assert cli.stdin and cli.stdout
    with suppress(BrokenPipeError):
        cli.stdin.write(order["input"].encode())
    _await_outcome(cli.stdout.fileno(), order, place)
    try:
        cli.communicate(timeout=PATIENCE_S)
    except subprocess.TimeoutExpired:
        os.killpg(cli.pid, signal.SIGKILL)
        cli.wait()


def _await_outcome(stdout: int, order: Mapping[str, Any], place: LoginStorage) -> None:
    deadline = limit = time.monotonic() + PATIENCE_S
    said, look_at = b"", 0.0
    while True:
        now = time.monotonic()
        if order["busy"] and os.path.lexists(order["busy"]):
            deadline = min(limit, now + _QUIET_S)
        if now >= deadline:
            return
        if select.select([stdout], [], [], 0.01)[0]:
            said = said[-1024:] + (piece := os.read(stdout, 1 << 16))
            if not piece or (order["answer"] and order["answer"].encode() in said):
                return
        if now >= look_at:
            look_at = now + 0.1
            with suppress(Rejected):
                if (text := place.text()) and order["stale"] not in text:
                    return
