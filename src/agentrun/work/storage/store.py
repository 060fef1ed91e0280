"""A state dir's database and dispatch folders, and the rule that keeps the two in step.

A dispatch that is locked has a runner, which reports for itself. One that is not is looked at
again by whoever reads it, so a dead runner is never left active.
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
#: How long a provider may take to say what it sees.
ANSWER_S = 10


class LedgerStore:
    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        chosen = state_dir(os.environ) if path is None else os.path.abspath(path)
        self.state_dir = Path(make_state_dir({"AGENTRUN_STATE_DIR": chosen}))
        self.database = Database(self.state_dir / LEDGER_FILE)

    def folder(self, execution: Execution, number: int | None = None) -> Folder:
        return Folder(self.state_dir, execution, number)

    def read(self, execution_id: str) -> Execution:
        """As last recorded."""
        with self.database.reading() as db:
            return queries.execution(db, queries.resolve(db, "Execution", execution_id))

    def refresh(self, execution: Execution) -> Execution:
        """As it is now."""
        if execution.latest.closed:
            return execution
        with self.folder(execution).vacancy() as vacant:
            if not vacant:
                return execution
            current = self.read(execution.id)  # a runner reports before it lets go of the lock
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
                # A request to cancel stands even if both its author and the runner are gone.
                method = provider.cancel if folder.asked_to_cancel() else provider.observe
                answers.append(registry.reported(method(folder.turn)))
            except (Exception, SystemExit) as error:  # only the type: its text may hold secrets
                cause = f"its provider could not be asked ({type(error).__name__})"
                answers.append(Report("unknown", cause))

        asking = threading.Thread(target=ask, name="agentrun-observe", daemon=True)
        asking.start()
        asking.join(ANSWER_S)
        return answers[-1]


def unstarted(execution: Execution, state: State, detail: str) -> Report:
    """A resume that never got going leaves the Execution as resumable as it was."""
    return Report(state, detail, resumable=execution.latest.kind == "resume")
