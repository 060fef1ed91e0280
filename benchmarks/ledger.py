"""Compares a small and a large ledger. Usage: `python benchmarks/ledger.py [SMALL LARGE]`

It fills both with the code that a real Execution uses, then times each operation on both in turn.
"""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agentrun._base import selfexec
from agentrun.work import Ledger, Plan, Projection, Ref
from agentrun.work.storage import changes
from agentrun.work.storage.database import Database
from agentrun.work.storage.store import LEDGER_FILE

EVENTS_PER_WORK = 20
WORKS_PER_COMMIT = 500


def add_work(db):
    """Add a completed Work that has three Executions of six events each."""
    work = changes.create_work(db, "Keep the nightly build green", None)
    for provider in ("agent", "ci", "scanner"):
        execution = changes.create_execution(db, work, provider)
        execution = changes.request_dispatch(db, execution, "start", execution.id, "", Plan())
        changes.claim(db, execution)
        refs = [Ref(kind, provider, execution.id) for kind in ("RunRef", "ArtifactRef")]
        changes.discover(db, execution, refs)
        changes.project(db, execution, Projection.of("succeeded"), "exit 0")
    changes.set_state(db, work, "completed")
    return work


def fill(state, events):
    database, works = Database(Path(state, LEDGER_FILE)), []
    while left := events // EVENTS_PER_WORK - len(works):
        with database.writing() as db:
            works += [add_work(db) for _ in range(min(left, WORKS_PER_COMMIT))]
    with database.reading() as db:
        assert db.execute("SELECT count(*) FROM events").fetchone()[0] == events
    database.close()
    return works


def command(*words):
    def call(ledger, work):
        argv = [word.format(work=work, unique=time.time_ns()) for word in words]
        env = {"AGENTRUN_STATE_DIR": str(ledger.state_dir)}
        subprocess.run(selfexec.command("work", *argv), env=env, capture_output=True, check=True)

    return call


def append(ledger, work):
    ledger.attach(work, Ref("ArtifactRef", "host", str(time.time_ns())))


#: A command's time is mostly Python's start, which would hide a slow query. So each is also
#: timed within one process.
OPERATIONS = {
    "agentrun work list": (command("list"), 21),
    "agentrun work show": (command("show", "{work}"), 21),
    "agentrun work attach": (command("attach", "{work}", "artifact", "{unique}"), 21),
    "Ledger.works": (lambda ledger, work: ledger.works(), 301),
    "Ledger.show + events": (lambda ledger, work: (ledger.show(work), ledger.events(work)), 301),
    "Ledger.attach": (append, 301),
}


def main(sizes):
    choose = random.Random(0).choice
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        works = [fill(state, size) for state, size in zip((small, large), sizes, strict=True)]
        print(f"{'median ms':22}", *(f"{size:>10,}" for size in sizes), " ratio")
        with Ledger(small) as one, Ledger(large) as other:
            for name, (operation, rounds) in OPERATIONS.items():
                times = [], []
                for _ in range(rounds):
                    for ledger, ids, taken in zip((one, other), works, times, strict=True):
                        began = time.perf_counter()
                        operation(ledger, choose(ids))
                        taken.append((time.perf_counter() - began) * 1000)
                medians = [statistics.median(taken) for taken in times]
                ratio = medians[1] / medians[0]
                print(f"{name:22}", *(f"{ms:10.2f}" for ms in medians), f"{ratio:6.2f}")


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [100_000, 1_000_000])
