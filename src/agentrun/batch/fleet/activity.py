"""One step of a task on a worker: fetch it, attempt it, and send back what became of it.

It is safe to repeat. A step whose attempt has come to a verdict, on whichever worker, is not
attempted again. Once sent, nothing of an attempt stays here but work that no patch holds.
"""

import re
import socket
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from agentrun._base.cancel import Cancel
from agentrun._base.locations import make_state_dir
from agentrun._base.paths import remove_tree
from agentrun.batch.fleet import task_inputs
from agentrun.batch.fleet.artifacts import ArtifactError, Artifacts, checked_url
from agentrun.batch.fleet.attempt_archive import AttemptArchives
from agentrun.batch.fleet.workflow import Step, StepResult
from agentrun.delegation.attempt.run import run_attempt
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.receipt import Attempt
from agentrun.delegation.request import profile_terms
from agentrun.delegation.storage.records import Record
from agentrun.errors import Rejected
from agentrun.options.settings import load_settings
from agentrun.options.values import Options

#: An attempt was paid for, so sending it is tried again after each of these.
_RESEND_S = (1, 5, 15, 60, 120)


@dataclass(frozen=True, kw_only=True)
class AttemptActivity:
    """Threads may share one."""

    #: This machine's name for the artifacts, if it is not the submitter's.
    artifacts: str | None
    #: Run options that hold over every task's, and the values of their secret variables.
    options: Options
    variables: Mapping[str, str]
    #: What no agent may read.
    hidden: Sequence[str]
    environ: Mapping[str, str]
    tell: Callable[[str], object]

    def perform(self, step: Step, cancel: Cancel) -> StepResult:
        assignment, agent = step.assignment, step.assignment.agents[step.number]
        if not re.fullmatch("[0-9a-f]+", assignment.batch):
            raise Rejected("the workflow names no batch; start it with `agentrun batch`")
        record = Record(assignment.id, self.environ)
        artifacts = Artifacts(self.artifacts or checked_url(assignment.artifacts), assignment.batch)
        with record.held():
            parcels = AttemptArchives(artifacts, assignment.id, make_state_dir(self.environ))
            if found := parcels.finished(step.number):
                name, done = found
            else:
                self.tell(f"{assignment.id} {agent}: started")
                done = self._attempt(artifacts, record, agent, cancel)
                name = _send(parcels, step.number, done, cancel)
                self.tell(f"{assignment.id} {agent}: {done.verdict}: {done.reason}")
                if not done.workspace:
                    remove_tree(done.folder)
        with record.at_rest() as at_rest, suppress(OSError):  # the submitter may share the folder
            if at_rest and not (record.attempt_folders() or record.receipt_file.exists()):
                remove_tree(str(record.folder))
        return StepResult(done.verdict, done.stops_chain, name)

    def _attempt(self, artifacts: Artifacts, record: Record, agent: str, cancel: Cancel) -> Attempt:
        with tempfile.TemporaryDirectory(prefix="cargo-", dir=record.folder) as folder:
            task = task_inputs.receive(artifacts, record.id, folder, self.environ, cancel)
            hidden = (*self.hidden, *([artifacts.url] if artifacts.is_folder else []))
            own = self.options.replace(deny_read=(*self.options.deny_read, *hidden))
            task = replace(task, options=own.over(task.options, in_task=True))
            settings = load_settings(task.options.config)
            context = DelegationContext(
                environ=self.environ, variables=self.variables, settings=settings, cancel=cancel
            )
            done = run_attempt(task, agent, context)
        ignored = (
            f"the worker's profile {agent} sets `{name}`, which is ignored: set it for the batch"
            for name, value in profile_terms(agent, settings)
            if value != getattr(task, name)
        )
        done = replace(done, warnings=(*done.warnings, *ignored))
        if done.workspace and done.verdict != "pass":
            kept = f"work that no patch holds is on {socket.gethostname()}, in {done.workspace}"
            return replace(done, warnings=(*done.warnings, kept))
        return replace(done, workspace=None)


def _send(parcels: AttemptArchives, step: int, done: Attempt, cancel: Cancel) -> str:
    for pause in _RESEND_S:
        with suppress(ArtifactError):
            return parcels.send(step, done)
        until = time.monotonic() + pause
        while time.monotonic() < until and not cancel.is_set():
            time.sleep(0.1)
    return parcels.send(step, done)
