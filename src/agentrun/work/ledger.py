"""The ledger's Python API. A unique prefix serves as any id; a bad request raises `Rejected`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self, get_args

from agentrun.errors import Rejected
from agentrun.plugin.provider import Operation, Plan, Provider, Ref, Request, Turn
from agentrun.plugin.refs import MAX_ID, MAX_NAME, check_text
from agentrun.work import control, registry
from agentrun.work.admission import MAX_KEY, Admission, Ticket, not_resumable
from agentrun.work.model import (
    HOST,
    AskedQuestion,
    Execution,
    Work,
    WorkEvent,
    WorkState,
    WorkSummary,
)
from agentrun.work.questions import questions_of
from agentrun.work.runner import Body, run_dispatch
from agentrun.work.storage import changes, queries
from agentrun.work.storage.store import LedgerStore

MAX_OBJECTIVE = 16_384
MAX_NOTE = 65_536
LIST_LIMIT = 1000
CANCEL_TIMEOUT_S = 30.0

_NO_PLAN = Plan()


class Ledger:
    """The ledger of a state dir, by default the user's. Threads may share one."""

    def __init__(self, state_dir: str | os.PathLike[str] | None = None) -> None:
        self._store = LedgerStore(state_dir)
        self._database = self._store.database

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    @property
    def state_dir(self) -> Path:
        return self._store.state_dir

    def create(self, objective: str, *, key: str | None = None) -> Work:
        """A new open Work, or the one that was created with this key."""
        check_text("the objective", objective, MAX_OBJECTIVE)
        if key is not None:
            check_text("the key", key, MAX_KEY)
        with self._database.writing() as db:
            work_id = changes.create_work(db, objective, key)
        return self.show(work_id)

    def works(
        self, *, state: WorkState | None = None, limit: int | None = LIST_LIMIT
    ) -> list[WorkSummary]:
        """The newest `limit` Works, oldest first."""
        if state not in (None, *get_args(WorkState)):
            raise Rejected(f"unknown state {state!r}; use open or completed")
        if limit is not None and limit < 1:
            raise Rejected(f"the limit is {limit}; give a whole number above 0")
        with self._database.reading() as db:
            return queries.summaries(db, state, limit)

    def show(self, work_id: str) -> Work:
        """The Work, with each of its Executions observed."""
        with self._database.reading() as db:
            work = queries.work(db, queries.resolve(db, "Work", work_id))
        return replace(work, executions=tuple(map(self._store.refresh, work.executions)))

    def events(self, work_id: str, *, after: int = 0, observe: bool = True) -> list[WorkEvent]:
        """The Work's events with a `seq` above `after`, once its Executions have been observed."""
        work_id = self.show(work_id).id if observe else self._work_id(work_id)
        with self._database.reading() as db:
            return queries.events(db, work_id, after)

    def questions(self, work_id: str | None = None) -> list[AskedQuestion]:
        """The questions that wait for a person, oldest first. Of one Work, the decided ones too."""
        with self._database.reading() as db:
            if work_id is None:
                executions: Sequence[Execution] = queries.live_executions(db)
            else:
                executions = queries.work(db, queries.resolve(db, "Work", work_id)).executions
        found = questions_of(self._store, executions)
        wanted = (each for each in found if work_id is not None or not each.decision)
        return sorted(wanted, key=lambda question: question.asked)

    def has_work(self, work_id: str) -> bool:
        """Whether a Work has exactly this id."""
        with self._database.reading() as db:
            return queries.has_work(db, work_id)

    def require_open(self, work_id: str) -> str:
        """Return the Work's full id. Raise `Rejected` if it is unknown or completed."""
        with self._database.reading() as db:
            queries.require_open(db, work_id := queries.resolve(db, "Work", work_id))
        return work_id

    def complete(self, work_id: str) -> Work:
        return self._set_state(work_id, "completed")

    def reopen(self, work_id: str) -> Work:
        return self._set_state(work_id, "open")

    def attach(self, work_id: str, ref: Ref, *, execution_id: str | None = None) -> None:
        """Attach a ref to the Work, or to one of its Executions."""
        with self._database.writing() as db:
            work_id = queries.resolve(db, "Work", work_id)
            if execution_id is not None:
                execution_id = queries.resolve(db, "Execution", execution_id)
                if (owner := queries.execution(db, execution_id).work_id) != work_id:
                    raise Rejected(
                        f"Execution {execution_id} belongs to Work {owner}; name that Work"
                    )
            changes.attach(db, (work_id, execution_id, None), ref, "output", HOST)

    def start(
        self,
        work_id: str,
        provider: str,
        args: Sequence[str] = (),
        *,
        key: str | None = None,
        rerun: bool = False,
        cwd: str | os.PathLike[str] | None = None,
        plan: Plan | None = None,
    ) -> Execution:
        """Start an Execution in a detached runner.

        If `key` was used for the same request, return that Execution and start nothing. With
        `rerun`, an unknown or cancelled one runs again, as a new dispatch. A caller that has
        validated the request itself gives `plan`, and the provider's `prepare` is not called.
        """
        # A key may name an Execution from before the Work was completed.
        work_id = self.require_open(work_id) if key is None else self._work_id(work_id)
        loaded, request = registry.load(provider), _request(args, cwd, None)
        try:
            plan, request = _prepare(provider, loaded, request, plan)
        except Rejected:  # the first run's own effects may be the cause
            if not rerun and (earlier := self._admission(request, key).earlier(work_id, provider)):
                return earlier
            raise
        admission = self._admission(request, key, plan)
        return self._detach(admission.start(work_id, provider, rerun), request)

    def resume(
        self,
        execution_id: str,
        args: Sequence[str] = (),
        *,
        key: str | None = None,
        cwd: str | os.PathLike[str] | None = None,
    ) -> Execution:
        """Continue a resumable Execution as a new dispatch, in a detached runner."""
        seen = self.observe(execution_id)
        provider = registry.load(seen.provider, "resume")
        if key is None and not seen.projection.resumable:  # more useful than an args error
            raise not_resumable(seen)
        request = _request(args, cwd, self.turn(seen))
        try:
            plan, request = _prepare(seen.provider, provider, request)
        except Rejected:
            if earlier := self._admission(request, key).earlier(seen.id):
                return earlier
            raise
        return self._detach(self._admission(request, key, plan).resume(seen), request)

    def start_here(
        self,
        work_id: str,
        provider: str,
        body: Body,
        *,
        plan: Plan = _NO_PLAN,
        request: object = None,
        key: str | None = None,
        rerun: bool = False,
    ) -> Execution:
        """Like `start`, but call `body` in this thread in place of the provider's `start`.

        `request` is the JSON value that a key compares. It is not stored. If the key was used
        before, `body` is not called.
        """
        work_id = self._work_id(work_id)
        registry.find(provider)
        ticket = Admission(self._store, plan, request, key).start(work_id, provider, rerun)
        return self._run_here(ticket, body)

    def resume_here(
        self,
        execution_id: str,
        body: Body,
        *,
        plan: Plan = _NO_PLAN,
        request: object = None,
        key: str | None = None,
    ) -> Execution:
        """Like `resume`, but call `body` in this thread in place of the provider's `resume`."""
        seen = self.observe(execution_id)
        registry.load(seen.provider, "resume")
        return self._run_here(Admission(self._store, plan, request, key).resume(seen), body)

    def find_session(self, provider: str, native_id: str) -> Execution | None:
        """Find the Execution, in any Work, that reported this SessionRef."""
        check_text("the provider", provider, MAX_NAME)
        check_text("the session id", native_id, MAX_ID)
        with self._database.reading() as db:
            found = queries.by_session(db, provider, native_id)
        return self.observe(found) if found else None

    def observe(self, execution_id: str) -> Execution:
        return self._store.refresh(self._store.read(execution_id))

    def wait(self, execution_id: str, *, timeout: float | None = None) -> Execution:
        """Wait until the Execution is no longer active, or for `timeout` seconds, and return it."""
        return control.wait(self._store, self._store.read(execution_id), timeout)

    def logs(self, execution_id: str, *, follow: bool = False) -> Iterator[tuple[int, bytes]]:
        """Yield (dispatch number, log chunk). With `follow`, continue while a runner is alive."""
        return control.logs(self._store, self._store.read(execution_id), follow)

    def turn(self, execution: Execution, number: int | None = None) -> Turn:
        """The folders and log of a dispatch, by default the latest."""
        return self._store.folder(execution, number).turn

    def cancel(self, execution_id: str, *, timeout: float | None = CANCEL_TIMEOUT_S) -> Execution:
        """Ask the Execution to stop, and wait up to `timeout` seconds. The request stays."""
        return control.cancel(self._store, self.observe(execution_id), timeout)

    def approve(self, execution_id: str, note: str = "") -> Execution:
        return self._decide(execution_id, True, note)

    def reject(self, execution_id: str, note: str = "") -> Execution:
        return self._decide(execution_id, False, note)

    def abandon(self, execution_id: str) -> Execution:
        """Give up on an unknown Execution. It becomes cancelled, and stays unreachable."""
        return control.abandon(self._store, self.observe(execution_id))

    def call(self, execution_id: str, operation: Operation, args: Sequence[str] = ()) -> Execution:
        """Pass `send_input`, `pause`, `retry`, `attach` or `reconnect` to the provider."""
        return control.run_operation(self._store, self.observe(execution_id), operation, args)

    def _decide(self, execution_id: str, approved: bool, note: str) -> Execution:
        check_text("the note", note, MAX_NOTE, blank=True)
        return control.decide(self._store, self.observe(execution_id), approved, note)

    def _work_id(self, prefix: str) -> str:
        with self._database.reading() as db:
            return queries.resolve(db, "Work", prefix)

    def _set_state(self, work_id: str, state: WorkState) -> Work:
        work_id = self._work_id(work_id)
        with self._database.writing() as db:
            changes.set_state(db, work_id, state)
        return self.show(work_id)

    def _admission(self, request: Request, key: str | None, plan: Plan = _NO_PLAN) -> Admission:
        args = request.args if plan.key_args is None else tuple(plan.key_args)
        return Admission(self._store, plan, [args, request.cwd], key)

    def _run_here(self, ticket: Ticket, body: Body) -> Execution:
        if ticket.lock is None:
            return ticket.execution
        return run_dispatch(self._store, ticket.execution, ticket.lock, body)

    def _detach(self, ticket: Ticket, request: Request) -> Execution:
        if ticket.lock is None:
            return ticket.execution
        from agentrun.work.detached import launch  # imports subprocess, which readers never need

        return launch(self._store, ticket.execution, ticket.lock, request.args, request.cwd)


def _request(
    args: Sequence[str], cwd: str | os.PathLike[str] | None, resumes: Turn | None
) -> Request:
    if isinstance(args, str) or not all(isinstance(arg, str) and "\0" not in arg for arg in args):
        raise Rejected("the provider's args must be a list of strings without NULs")
    if not os.path.isdir(cwd or ".") or not os.stat(cwd or ".").st_nlink:
        raise Rejected(f"the folder {cwd or '.'} does not exist; start from one that does")
    return Request(tuple(args), os.path.realpath(cwd or "."), resumes)


def _prepare(
    name: str, provider: Provider, request: Request, plan: Plan | None = None
) -> tuple[Plan, Request]:
    """The provider's plan, and the request as its runner will get it."""
    with registry.calling(name):
        plan = plan or provider.prepare(request)
        return plan, request if plan.args is None else replace(request, args=tuple(plan.args))
