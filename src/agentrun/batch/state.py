"""The state that lets the same command continue a batch.

    batches/commands/DIGEST/unfinished.json   the batch that this command has begun, and its pins
    batches/ID/results/DELEGATION.json        one result, written atomically

A running batch locks its command's folder. The kernel releases the lock however the process ends.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentrun._base.atomic import read_note, write_note
from agentrun._base.locations import make_state_dir
from agentrun._base.locks import release, try_lock
from agentrun._base.paths import remove_tree
from agentrun.batch.repos.pins import Pins
from agentrun.batch.result import Result
from agentrun.batch.taskfile.tasks import Item
from agentrun.errors import Rejected
from agentrun.events import now

FOLDER = "batches"
_DAMAGED = (ValueError, TypeError, KeyError, AttributeError)


class BatchState:
    def __init__(self, command: str, *, restart: bool = False) -> None:
        """`command` is the same for each run of the same command."""
        digest = hashlib.sha256(os.fsencode(command)).hexdigest()[:24]
        folder = make_state_dir(os.environ, FOLDER, "commands", digest)
        self._note = Path(folder, "unfinished.json")
        self._lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        if not try_lock(self._lock):
            os.close(self._lock)
            raise Rejected("this batch is running already; wait for it, or stop it")
        self.id, self.started = os.urandom(6).hex(), now()
        self.pins: Pins = {}
        self.work: str | None = None
        self.continued = False
        #: The unfinished batch that this one replaces.
        self.replaced: str | None = None
        try:
            if (found := read_note(self._note)) and restart:
                self.replaced = str(found["id"])
            elif found:
                self.id, self.started = str(found["id"]), str(found["started"])
                self.pins, self.work, self.continued = dict(found["pins"]), found["work"], True
        except _DAMAGED:
            if not restart:
                raise Rejected(f"{self._note} is damaged; add --restart to start again") from None
        self.folder = Path(os.path.realpath(folder)).parents[1] / self.id
        self._results = self.folder / "results"

    def close(self) -> None:
        release(self._lock)

    def begin(self, pins: Pins, work: str | None) -> None:
        self.pins, self.work = pins, work
        make_state_dir(os.environ, FOLDER, self.id, self._results.name)
        write_note(self._note, {"id": self.id, "started": self.started, "pins": pins, "work": work})
        if self.replaced and self.replaced.isalnum():
            remove_tree(str(self.folder.with_name(self.replaced)))

    def end(self) -> None:
        """Remove the state, so that the same command starts a new batch. The report has it all."""
        self._note.unlink()
        remove_tree(str(self._results))
        with suppress(OSError):
            self.folder.rmdir()

    def delegation_id(self, item: Item) -> str:
        """The id is derived before the delegation starts, so that it is found after any crash."""
        return hashlib.sha256(f"{self.id} {item.digest}".encode()).hexdigest()[:12]

    def save(self, result: Result) -> None:
        write_note(self._results / f"{result.receipt.id}.json", result.to_dict())

    def result(self, item: Item) -> Result | None:
        return _read(self._results / f"{self.delegation_id(item)}.json")

    def all_results(self) -> Iterator[Result]:
        """Every saved result, including those of tasks that the file no longer has."""
        with suppress(FileNotFoundError), os.scandir(self._results) as entries:
            names = (entry.path for entry in entries if not entry.name.startswith("."))
            yield from filter(None, map(_read, map(Path, names)))


def _read(path: Path) -> Result | None:
    """Read a result. A damaged one is None, and is later rebuilt from the ledger."""
    try:
        return Result.from_dict(read_note(path))
    except _DAMAGED:
        return None
