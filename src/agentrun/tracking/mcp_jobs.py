"""The jobs of `agentrun mcp`: detached delegations, in one Work for each repository.

The ledger and the receipts are their only record, so any server for that repository finds them.
"""

import fcntl
import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass

from agentrun._base.locations import make_state_dir
from agentrun._base.locks import lockable
from agentrun._base.paths import within
from agentrun._base.sanitize import one_line, shortened
from agentrun.delegation.phrases import counted, named
from agentrun.delegation.storage import records
from agentrun.delegation.workspace.commands import log_tail
from agentrun.delegation.workspace.location import CHECKOUT_INSIDE
from agentrun.errors import Rejected
from agentrun.options.values import Options
from agentrun.tracking.delegate import runner_plan
from agentrun.tracking.delegate_recording import PROVIDER
from agentrun.tracking.mcp_requests import follow_up_for, request_for
from agentrun.work import Execution, Ledger

_IN_AN_ATTEMPT = re.compile(rf"/{records.FOLDER}/[0-9a-f]{{12}}/\d+/")
_LOG_BYTES = 1000


@dataclass(frozen=True)
class McpJob:
    """A job as it was last observed."""

    execution: Execution

    @property
    def record(self) -> records.Record | None:
        """Its delegation. None until the runner has chosen the base, and if that failed."""
        runs = (each.ref for each in self.execution.attachments if each.role == "native")
        return next((records.Record(ref.native_id, os.environ) for ref in runs), None)

    @property
    def id(self) -> str:
        """The delegation's id, which other commands take too. Without one, the Execution's."""
        return (self.record or self.execution).id

    @property
    def running(self) -> bool:
        return self.execution.projection.phase == "active"


def require_not_delegated() -> None:
    """Refuse to serve a delegated agent. Its folder shows that: a host may drop any variable."""
    if _IN_AN_ATTEMPT.search(cwd := os.getcwd()) or within(cwd, CHECKOUT_INSIDE):
        raise Rejected(
            "this folder is a delegation's workspace, and a delegated agent may not delegate again",
            fix="remove `agentrun mcp` from that agent's MCP servers",
        )


class McpJobs:
    """The jobs of the repository at `root`. Threads may share it."""

    def __init__(
        self, ledger: Ledger, root: str, given: Options, *, at_once: int, in_all: int
    ) -> None:
        """`at_once` counts the jobs of every server, and `in_all` those that this one starts."""
        self._ledger, self._root, self._given = ledger, root, given
        self._at_once, self._in_all = at_once, in_all
        self._started = 0

    def start(self, prompt: str, continues: str = "") -> McpJob:
        if continues:
            plan = runner_plan(*follow_up_for(prompt, self._given, self.find(continues).id))
        else:
            plan = runner_plan(*request_for(prompt, self._given))
        with lockable(make_state_dir(os.environ, "executions")) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # so that two callers cannot take the last place
            self._require_room()
            execution = self._ledger.start(self._work_id(), PROVIDER, plan=plan)
            self._started += 1
        return McpJob(execution)

    def all(self) -> list[McpJob]:
        """Newest first."""
        executions = self._ledger.show(self._work_id()).executions
        return [McpJob(each) for each in reversed(executions) if each.provider == PROVIDER]

    def find(self, id: str) -> McpJob:
        for job in self.all():
            if id.strip() in (job.id, job.execution.id):
                return job
        cause = f"this repository has no job {id!r:.40}"
        raise Rejected(cause, fix="call `result` with no id to list its jobs")

    def observe(self, job: McpJob) -> McpJob:
        return McpJob(self._ledger.observe(job.execution.id))

    def cancel(self, job: McpJob) -> None:
        """Ask it to stop, and do not wait."""
        if job.running:
            with suppress(Rejected):  # it has just ended
                self._ledger.cancel(job.execution.id, timeout=0)

    def last_log_line(self, job: McpJob) -> str:
        log = self._ledger.turn(job.execution).log
        return log_tail(str(log), _LOG_BYTES).rpartition("\n")[2]

    def _require_room(self) -> None:
        if self._started >= self._in_all:
            raise Rejected(
                f"this server has started {counted(self._started, 'job')}, which is its limit",
                fix="tell the user, who can restart it or raise --max-jobs",
            )
        running = [job.id for job in self.all() if job.running]
        if len(running) >= self._at_once:
            raise Rejected(
                f"the limit is {counted(self._at_once, 'job')} at a time (--jobs)",
                fix=f"wait for or cancel one of: {named(running)}",
            )

    def _work_id(self) -> str:
        key = f"mcp/{hashlib.sha256(os.fsencode(self._root)).hexdigest()}"
        objective = f"Jobs of agentrun mcp in {shortened(one_line(self._root), 1000)}"
        return self._ledger.create(objective, key=key).id
