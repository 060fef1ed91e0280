"""What the history knows of each batch, even after the batch has removed its own state.

batch-history/ID/              locked while the batch runs
batch-history/ID/batch.json    written with each version of its report
"""

import fcntl
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from agentrun._base.atomic import read_note, write_note
from agentrun._base.locations import make_state_dir, state_dir
from agentrun._base.locks import lockable, try_lock
from agentrun._base.paths import remove_tree
from agentrun.delegation.storage import records
from agentrun.delegation.task import JsonRecord
from agentrun.errors import Rejected
from agentrun.transcript.store import MAX_AGE_DAYS

FOLDER = "batch-history"
#: Increase it when an older agentrun would misread a note.
FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class BatchNote(JsonRecord):
    format: int = FORMAT
    #: The name of the task file.
    name: str
    started: str
    written: str
    #: `running`, `stopped` or `ended`.
    state: str
    spent: float | None
    tasks: int
    passed: int
    #: How many of the passes `--retry-failed` took over.
    kept: int
    agents: tuple[str, ...]
    report: str
    #: The name of each task by its delegation's id, without those that were taken over.
    delegations: dict[str, str]


class BatchRecord:
    def __init__(self, id: str, environ: Mapping[str, str]) -> None:
        self.id, self._environ = id, environ
        self.file = Path(state_dir(environ), FOLDER, id, "batch.json")
        self.index_file = self.file.with_name("entries.jsonl")

    @contextmanager
    def held(self) -> Iterator[None]:
        """Mark the batch as running, and remove the records that have expired."""
        with lockable(make_state_dir(self._environ, FOLDER, self.id)) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # a reader may have it for a moment
            for other in batch_records(self._environ):
                with suppress(OSError, Rejected):
                    other._remove_if_expired()
            yield

    @property
    def running(self) -> bool:
        with suppress(OSError), lockable(self.file.parent) as lock:
            return not try_lock(lock, shared=True)
        return False

    def save(self, note: BatchNote) -> None:
        """Call it while the record is held."""
        write_note(self.file, note.to_dict())

    def note(self) -> BatchNote:
        try:
            if (plain := read_note(self.file))["format"] > FORMAT:
                raise Rejected(f"batch {self.id} is from a newer agentrun; upgrade this one")
            return BatchNote.from_dict(plain)
        except (OSError, ValueError, TypeError, KeyError, RecursionError):
            raise Rejected(f"{self.file} is damaged", fix="remove its folder") from None

    def _remove_if_expired(self) -> None:
        """It is kept as long as a transcript, and as long as one of its delegations."""
        if self.file.stat().st_mtime < time.time() - MAX_AGE_DAYS * 86400 and not self.running:
            folder = Path(state_dir(self._environ), records.FOLDER)
            if not any(os.path.exists(folder / id) for id in self.note().delegations):
                remove_tree(str(self.file.parent))


def batch_records(environ: Mapping[str, str]) -> list[BatchRecord]:
    files = Path(state_dir(environ), FOLDER).glob("*/batch.json")
    return [BatchRecord(file.parent.name, environ) for file in files]
