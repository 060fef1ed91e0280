"""A state dir's database and dispatch folders, kept consistent with each other.

A locked dispatch has a runner, which records its own result. For an unlocked one, each reader asks
the provider again, so a dispatch whose runner died does not stay active.
"""

import os
import threading
from pathlib import Path

from agentrun._base.locations import make_state_dir, state_dir
from agentrun.plugin.provider import Report, State
from agentrun.work import registry
from agentrun.work.model import Execution, Projection
from agentrun.work.storage import changes, queries
from agentrun.work.storage.database import Database
from agentrun.work.storage.folders import Folder

LEDGER_FILE = "ledger.sqlite3"
#: The time limit of a provider's `observe`.
ANSWER_S = 10


class LedgerStore:
    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        chosen = state_dir(os.environ) if path is None else os.path.abspath(path)
        self.state_dir = Path(make_state_dir({"AGENTRUN_STATE_DIR": chosen}))
        self.database = Database(self.state_dir / LEDGER_FILE)

    def folder(self, execution: Execution, number: int | None = None) -> Folder:
        return Folder(self.state_dir, execution, number)

    def read(self, execution_id: str) -> Execution:
        """Read the Execution as it was last recorded."""
        with self.database.reading() as db:
            return queries.execution(db, queries.resolve(db, "Execution", execution_id))

    def refresh(self, execution: Execution) -> Execution:
        """Return the Execution's current state, asking its provider if it has no runner."""
        if execution.latest.closed:
            return execution
        with self.folder(execution).without_runner() as vacant:
            if not vacant:
                return execution
            current = self.read(execution.id)  # a runner reports before it releases the lock
            if current.latest.closed or current.latest.number != execution.latest.number:
                return current
            return self.record(current, self._ask(current))

    def record(self, execution: Execution, report: Report, *, by_host: bool = False) -> Execution:
        """Write a report on the latest dispatch, if it says anything new."""
        projection = Projection.of(report.state, bool(report.resumable))
        known = (execution.projection, execution.latest.detail)
        fresh_refs = [ref for ref in report.refs if ref not in execution.refs]
        if known == (projection, changes.line(report.detail)) and not fresh_refs:
            return execution
        with self.database.writing() as db:
            changes.discover(db, execution, report.refs)
            changes.project(db, execution, projection, report.detail, by_host=by_host)
            return queries.execution(db, execution.id)

    def _ask(self, execution: Execution) -> Report:
        if not execution.latest.started:
            return unstarted(execution, "unknown", "it never started: its caller or runner died")
        folder = self.folder(execution)
        answers = [Report("unknown", f"its provider did not answer in {ANSWER_S} s")]

        def ask() -> None:
            try:
                provider = registry.load(execution.provider)
                # A cancel request applies even if both its sender and the runner are gone.
                method = provider.cancel if folder.cancel_request.exists() else provider.observe
                answers.append(registry.require_report(method(folder.turn)))
            except (Exception, SystemExit) as error:  # only the type: its text may have secrets
                cause = f"its provider could not be asked ({type(error).__name__})"
                answers.append(Report("unknown", cause))

        asking = threading.Thread(target=ask, name="agentrun-observe", daemon=True)
        asking.start()
        asking.join(ANSWER_S)
        return answers[-1]


def unstarted(execution: Execution, state: State, detail: str) -> Report:
    """Report a dispatch that did not run. After such a resume, the Execution is still resumable."""
    return Report(state, detail, resumable=execution.latest.kind == "resume")
