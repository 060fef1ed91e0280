"""Does the ledger slow down as it grows? `python benchmarks/ledger.py [SMALL LARGE]`

It fills two ledgers by the code that a real Execution uses, then times each operation on both in
turn. It exits 1 if any median on the large one is over 1.5 times that on the small one.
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

LIMIT = 1.5
EVENTS_PER_WORK = 20
WORKS_PER_COMMIT = 500


def add_work(db):
    """Three Executions of six events each, between WorkCreated and WorkCompleted."""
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
    ratios = []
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
                ratios.append(medians[1] / medians[0])
                print(f"{name:22}", *(f"{ms:10.2f}" for ms in medians), f"{ratios[-1]:6.2f}")
    return int(max(ratios) > LIMIT)


if __name__ == "__main__":
    sys.exit(main([int(size) for size in sys.argv[1:]] or [100_000, 1_000_000]))
