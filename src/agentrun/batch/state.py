"""The state that lets the same command continue a batch.

    batches/commands/DIGEST/unfinished.json   the batch that this command has begun, and its pins
    batches/commands/DIGEST/delegations       while it runs: the ids that `gc` must leave alone
    batches/outputs/DIGEST/                   locked by the batch that writes to this --out
    batches/reports/DIGEST                    a link to the last report of a task file
    batches/ID/results/DELEGATION.json        one result, written atomically

A running batch locks its command's folder. The kernel releases the lock however the process ends.
"""

import fcntl
import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from agentrun._base.atomic import read_note, write_note
from agentrun._base.locations import make_state_dir, state_dir
from agentrun._base.locks import lockable, try_lock
from agentrun._base.paths import remove_tree
from agentrun.batch.repos.pins import Pins
from agentrun.batch.result import Result
from agentrun.batch.taskfile.tasks import Item
from agentrun.errors import Rejected
from agentrun.events import now
from agentrun.history.batches import BatchRecord

FOLDER = "batches"
_IN_USE = "delegations"
_DAMAGED = (ValueError, TypeError, KeyError, AttributeError)


class BatchState:
    def __init__(self, command: str, *, restart: bool = False, retry: bool = False) -> None:
        """`command` is the same for each run of the same command."""
        folder = make_state_dir(os.environ, FOLDER, "commands", _digest(command))
        self._note = Path(folder, "unfinished.json")
        self._cleanup = ExitStack()
        if not try_lock(self._cleanup.enter_context(lockable(folder))):
            self.close()
            raise Rejected("this batch is running already; wait for it, or stop it")
        self.id, self.started = os.urandom(6).hex(), now()
        self.pins: Pins = {}
        self.work: str | None = None
        self.continued = False
        #: Whether it was started with `--retry-failed`.
        self.retry = retry
        #: The unfinished batch that this one replaces.
        self.replaced: str | None = None
        try:
            if (found := read_note(self._note)) and restart:
                self.replaced = str(found["id"])
            elif found:
                self.id, self.started = str(found["id"]), str(found["started"])
                self.pins, self.work, self.continued = dict(found["pins"]), found["work"], True
                self.retry = bool(found.get("retry"))
        except _DAMAGED:
            if not restart:
                raise Rejected(f"{self._note} is damaged; add --restart to start again") from None
        if retry and not self.retry:
            fix = "finish it by leaving out --retry-failed, or abandon it with --restart"
            raise Rejected("this batch has not ended, so it cannot be retried yet", fix=fix)
        self.folder = Path(os.path.realpath(folder)).parents[1] / self.id
        self._results = self.folder / "results"
        self.record = BatchRecord(self.id, os.environ)

    def close(self) -> None:
        self._cleanup.close()

    def reserve(self, out: Path) -> None:
        """Keep other batches from writing their report to this folder."""
        folder = make_state_dir(os.environ, FOLDER, "outputs", _digest(os.path.realpath(out)))
        if not try_lock(self._cleanup.enter_context(lockable(folder))):
            cause = f"another batch is writing its report to {out}"
            raise Rejected(cause, fix="wait for it, or name another --out")

    def protect(self, delegations: Iterable[str]) -> None:
        """Keep `gc` away from these until this process ends."""
        file = self._cleanup.enter_context(open(self._note.with_name(_IN_USE), "w"))  # noqa: SIM115
        self._cleanup.callback(os.unlink, file.name)
        file.writelines(f"{id}\n" for id in delegations)
        file.flush()
        fcntl.flock(file, fcntl.LOCK_EX)

    def begin(self, pins: Pins, work: str | None) -> None:
        self.pins, self.work = pins, work
        make_state_dir(os.environ, FOLDER, self.id)
        self._cleanup.enter_context(self.record.held())
        note = {"id": self.id, "started": self.started, "pins": pins, "work": work}
        write_note(self._note, note | {"retry": self.retry})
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

    def save(self, item: Item, result: Result) -> None:
        make_state_dir(os.environ, FOLDER, self.id, self._results.name)
        write_note(self._results / f"{self.delegation_id(item)}.json", result.to_dict())

    def result(self, item: Item) -> Result | None:
        return _read(self._results / f"{self.delegation_id(item)}.json")

    def all_results(self) -> Iterator[tuple[str, Result]]:
        """Every saved result by its item's id, even if the file no longer has its task."""
        with suppress(FileNotFoundError), os.scandir(self._results) as entries:
            paths = (Path(entry.path) for entry in entries if not entry.name.startswith("."))
            yield from ((path.stem, result) for path in paths if (result := _read(path)))


def last_report(task_file: str) -> Path:
    """The link to the folder of this task file's last report. It may not exist."""
    return Path(make_state_dir(os.environ, FOLDER, "reports"), _digest(task_file))


def delegations_in_use(environ: Mapping[str, str]) -> set[str]:
    """The delegations of the batches that are running."""
    ids: set[str] = set()
    for path in Path(state_dir(environ), FOLDER).glob(f"commands/*/{_IN_USE}"):
        with suppress(FileNotFoundError), path.open() as file:
            if not try_lock(file.fileno(), shared=True):
                ids.update(file.read().split())
    return ids


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:24]


def _read(path: Path) -> Result | None:
    """Read a result. A damaged one is None, and is later rebuilt from the ledger."""
    try:
        return Result.from_dict(read_note(path))
    except _DAMAGED:
        return None
