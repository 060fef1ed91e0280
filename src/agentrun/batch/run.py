"""One run of `agentrun batch`: starts or continues a validated batch, and writes its report."""

import os
import resource
import tempfile
import time
from contextlib import suppress
from itertools import chain
from pathlib import Path

from agentrun._base.cancel import Cancel
from agentrun._base.paths import within_any
from agentrun._base.sanitize import one_line
from agentrun.batch import report
from agentrun.batch.executor import Executor
from agentrun.batch.report.summary import Heading, Summary
from agentrun.batch.repos.pins import Repos
from agentrun.batch.retry import earlier_passes
from agentrun.batch.scheduler import Scheduler
from agentrun.batch.state import BatchState, last_report
from agentrun.batch.taskfile.tasks import Tasks
from agentrun.errors import Rejected, reject_os_error
from agentrun.events import now
from agentrun.history.batch_index import save_index
from agentrun.work import Ledger

#: While a batch runs its report is written this often, or less to use at most 2% of the time.
REFRESH_S = 30.0
_DESCRIPTORS_PER_JOB = 64


class BatchRun:
    """The constructor prepares the batch, and may raise `Rejected`. It starts no task."""

    def __init__(
        self,
        tasks: Tasks,
        state: BatchState,
        repos: Repos,
        executor: Executor,
        cancel: Cancel,
        out: str | None,
        budget: float | None,
    ) -> None:
        self._state, self._executor = state, executor
        last = last_report(tasks.file_identity)
        if state.retry and not out:
            if not (last.exists() or state.continued):
                cause = f"--retry-failed finds no earlier report of {tasks.name}"
                raise Rejected(cause, fix="name its folder with --out, or drop --retry-failed")
            out = os.path.realpath(last)
        self.out = _writable(out) if out else state.folder
        if out:
            state.reserve(self.out)
        if state.retry and not state.continued:
            for item, result in earlier_passes(self.out, tasks):
                state.save(item, result)
        # Writing into a repository during the batch would look like a change by an agent.
        in_a_repo = within_any(os.path.realpath(self.out), repos.roots.values())
        #: Where the report is while the batch runs.
        self.live = state.folder if in_a_repo else self.out
        kept = (result.receipt.id for _, result in state.all_results() if result.kept)
        state.protect(chain(map(state.delegation_id, tasks.items), kept if state.retry else ()))
        executor.begin(state.id, map(state.delegation_id, tasks.items), state.replaced)
        state.begin(repos.pins, _work(tasks, state))
        with suppress(FileExistsError):  # another batch of this file has just started
            last.unlink(missing_ok=True)
            last.symlink_to(self.out)
        for name in report.NAMES:  # an old report must not be mistaken for this one
            (self.out / name).unlink(missing_ok=True)
        self.scheduler = Scheduler(tasks, state, repos, executor, cancel, budget)
        self._due = 0.0

    def run(self, jobs: int, *, queued: bool) -> Summary:
        """Run the tasks. If the report cannot be written, raise `Rejected` and stay unfinished."""
        scheduler = self.scheduler
        raise_open_file_limit(min(jobs, len(scheduler.waiting)))
        scheduler.run(jobs, self._refresh, queued=queued)
        fix = "free some space or name another --out, and run this again: no task is repeated"
        with reject_os_error(f"cannot write the report to {self.out}", fix=fix):
            summary = self._write(self.out, "ended" if scheduler.complete else "stopped")
            save_index(self._state.record, self.out / report.RESULTS)
        for name in report.NAMES if self.live != self.out else ():
            (self.live / name).unlink(missing_ok=True)
        return summary

    def end(self) -> None:
        """If every task has ended, the same command starts a new batch from now on."""
        if self.scheduler.complete:
            self._executor.end()
            self._state.end()

    def _refresh(self) -> None:
        if (started := time.monotonic()) >= self._due:
            with suppress(OSError):
                self._write(self.live, "running")
            self._due = started + max(REFRESH_S, 50 * (time.monotonic() - started))

    def _write(self, folder: Path, state: str) -> Summary:
        scheduler, own = self.scheduler, self._state
        folder.mkdir(parents=True, exist_ok=True)
        name, spent = os.path.basename(scheduler.tasks.name), scheduler.spent
        heading = Heading(name, own.id, own.started, now(), state, spent, scheduler.budget)
        summary = report.write(folder, heading, scheduler.results())
        own.record.save(summary.note(str(folder / report.PAGE)))
        return summary


def raise_open_file_limit(jobs: int) -> None:
    """Raise the limit on open files if this many jobs need it. Agents inherit it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = (jobs + 1) * _DESCRIPTORS_PER_JOB
    if soft != resource.RLIM_INFINITY and soft < wanted:
        most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


def _writable(out: str) -> Path:
    """Reject an unwritable output folder before the batch starts."""
    folder = Path(os.path.abspath(out))
    with reject_os_error(f"cannot write to --out {out}", fix="name a folder"):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    return folder


def _work(tasks: Tasks, state: BatchState) -> str | None:
    if all(item.work for item in tasks.items):
        return None
    with Ledger() as ledger:
        if state.work and ledger.has_work(state.work):  # the ledger may have been removed
            return ledger.require_open(state.work)
        objective = one_line(f"Batch {state.id}: {tasks.name}")[:1000]
        return ledger.create(objective, key=f"batch/{state.id}").id
