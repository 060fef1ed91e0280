"""Drives the ledger as a user does."""

import json
import os
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote, urlparse

from agentrun.work import Projection
from agentrun.work.storage.folders import Folder
from agentrun.work.storage.store import LEDGER_FILE
from support.programs import AGENTRUN

PATIENCE_S = 120
ACTIVE = Projection("active", None, False, "observed")
UNKNOWN = Projection("unknown", None, False, "unreachable")


def agentrun(*args, code=0, **options):
    options.setdefault("input", "")
    done = subprocess.run([AGENTRUN, *map(str, args)], capture_output=True, text=True, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done


def as_json(*args, **options):
    return json.loads(agentrun(*args, "--json", **options).stdout)


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def settled(ledger, execution):
    """The Execution, once it has no runner."""
    until(lambda: not Folder(ledger.state_dir, execution).has_runner())
    return ledger.observe(execution.id)


def kill_runner(ledger, execution):
    os.kill(execution.latest.runner_pid, signal.SIGKILL)
    return settled(ledger, execution)


def log(ledger, execution):
    return b"".join(chunk for _, chunk in ledger.logs(execution.id)).decode()


def artifact(execution, name):
    """The newest one of that name."""
    ref = next(ref for ref in reversed(execution.refs) if ref.native_id == name)
    return Path(unquote(urlparse(ref.uri).path))


def dump(ledger):
    """Every row of every table."""
    with closing(sqlite3.connect(ledger.state_dir / LEDGER_FILE)) as db:
        return "\n".join(db.iterdump())


def files_holding(ledger, text):
    files = filter(Path.is_file, ledger.state_dir.rglob("*"))
    # Reading the database in this process would drop the locks that SQLite holds on it.
    others = [path for path in files if not path.name.startswith(LEDGER_FILE)]
    found = [path for path in others if text.encode() in path.read_bytes()]
    return found + ([LEDGER_FILE] if text in dump(ledger) else [])
