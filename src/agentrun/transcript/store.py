"""The transcripts in the state dir: one file for each run, locked while the run lives."""

import fcntl
import os
import re
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from agentrun._base.atomic import atomic_write
from agentrun._base.locations import TRANSCRIPTS, make_state_dir, state_dir
from agentrun._base.text import MIB
from agentrun.errors import Rejected, reject_os_error
from agentrun.transcript import reader
from agentrun.transcript.entries import Entry
from agentrun.transcript.reader import RunSummary
from agentrun.transcript.writer import MAX_BYTES

if TYPE_CHECKING:
    from agentrun.transcript.steps import Transcript

MAX_AGE_DAYS = 30
MAX_STORE_BYTES = 1024 * MIB
_PRUNE_EVERY_S = 3600
_ID = re.compile("[0-9a-f]{16}")


class Store:
    """Reading raises `Rejected` for a transcript that is missing, damaged or too new."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self.folder = Path(state_dir(environ), TRANSCRIPTS)

    def path(self, run_id: str) -> Path:
        if not _ID.fullmatch(run_id):
            raise Rejected(f"{run_id!r:.60} is not the id of a run", fix="see `agentrun runs`")
        return self.folder / f"{run_id}.jsonl"

    def has(self, run_id: str) -> bool:
        """An empty file does not count: its run is only starting, or was killed then."""
        with suppress(OSError, Rejected):
            status = self.path(run_id).stat()
            return stat.S_ISREG(status.st_mode) and status.st_size > 0
        return False

    def ids(self) -> list[str]:
        found = (path.stem for path in self.folder.glob("*.jsonl"))
        return sorted(filter(self.has, found))

    def summary(self, run_id: str) -> RunSummary:
        with self._open(run_id) as file:
            return reader.read_summary(file)

    def summaries(self) -> list[RunSummary]:
        """Those that can be read, newest first."""
        found = []
        for id in self.ids():
            with suppress(Rejected):
                found.append(self.summary(id))
        return sorted(found, key=lambda each: each.header.time, reverse=True)

    def entries(self, run_id: str) -> Iterator[Entry]:
        with self._open(run_id) as file:
            yield from reader.read_entries(file)

    def follow(self, run_id: str, stop: Callable[[], bool] = lambda: False) -> Iterator[Entry]:
        """Yield entries as they are written, until the run ends or dies, or `stop` says so."""
        with self._open(run_id) as file:
            yield from reader.read_entries(file, lambda: not stop())

    def load(self, run_id: str) -> "Transcript":
        from agentrun.transcript.steps import join

        return join(self.entries(run_id))

    def create(self, run_id: str) -> BinaryIO:
        """Create and lock a run's file. Raises `Rejected` or `OSError`."""
        make_state_dir(self._environ, TRANSCRIPTS)
        descriptor = os.open(self.path(run_id), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)  # a reader may have it for a moment
        except OSError:
            os.close(descriptor)
            raise
        return open(descriptor, "wb", 0)

    def add(self, source: str | os.PathLike[str]) -> str:
        """Validate a transcript from another machine, copy it in, and return its run's id."""
        with reject_os_error(f"cannot add the transcript {source}"), open(source, "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_BYTES + MIB:
                raise Rejected(f"the transcript {source} is over {MAX_BYTES // MIB} MiB")
            run_id = reader.read_header(file).run_id
            file.seek(0)
            for _ in reader.read_entries(file):
                pass
            file.seek(0)
            make_state_dir(self._environ, TRANSCRIPTS)
            path = self.path(run_id)
            with suppress(FileExistsError), atomic_write(path, mode=0o600, once=True) as copy:
                copy.writelines(file)
            self.prune(file.tell())
        return run_id

    def expired(self, cutoff: float = 0.0) -> Iterator[tuple[Path, str]]:
        """Yield each file that is over the limits or not newer than `cutoff`, with the reason."""
        cutoff, files, total = max(cutoff, time.time() - MAX_AGE_DAYS * 86400), [], 0
        for path in self.folder.glob("*.jsonl*"):  # also the drafts of `add`
            with suppress(OSError):
                files.append((path.stat(), path))
        for status, path in sorted(files, key=lambda each: -each[0].st_mtime):
            total += status.st_size
            if (is_old := status.st_mtime <= cutoff) or total > MAX_STORE_BYTES:
                with suppress(OSError), path.open("rb") as file:
                    if not reader.is_running(file):
                        full = f"the transcripts are over {MAX_STORE_BYTES // MIB} MiB"
                        yield path, "an old transcript" if is_old else full

    def prune(self, added_bytes: int) -> None:
        """Remove what has expired. A small transcript causes that at most once an hour."""
        stamp = self.folder / "pruned"
        with suppress(OSError):
            if added_bytes < MIB and 0 <= time.time() - stamp.stat().st_mtime < _PRUNE_EVERY_S:
                return
        with suppress(OSError):
            stamp.touch(0o600)
            for path, _ in self.expired():
                path.unlink(missing_ok=True)

    @contextmanager
    def _open(self, run_id: str) -> Iterator[BinaryIO]:
        path = self.path(run_id)
        if not self.has(run_id):
            cause = f"there is no transcript of the run {run_id}"
            raise Rejected(f"{cause}; it has expired, or the run had --no-history")
        with reject_os_error(f"cannot read {path}"), path.open("rb") as file:
            yield file
