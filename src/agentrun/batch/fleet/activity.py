"""One step of a task on a worker: download the task, make an attempt, and upload the result.

It is safe to repeat: a step that reached a verdict on any worker is not attempted again. After
the upload, the worker keeps only work that is in no patch.
"""

import re
import socket
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from agentrun._base.cancel import Cancel
from agentrun._base.paths import remove_tree
from agentrun.batch.fleet import task_inputs
from agentrun.batch.fleet.artifacts import ArtifactError, Artifacts, checked_url
from agentrun.batch.fleet.attempt_archive import AttemptArchives
from agentrun.batch.fleet.workflow import Step, StepResult
from agentrun.delegation.attempt.run import run_attempt
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.receipt import Attempt
from agentrun.delegation.request import profile_terms
from agentrun.delegation.shared_results import SharedResults
from agentrun.delegation.storage.records import Record
from agentrun.errors import Rejected
from agentrun.loading.observers import observing
from agentrun.options.settings import load_settings
from agentrun.options.values import Options

#: An attempt was paid for, so sending it is tried again after each of these.
_RESEND_S = (1, 5, 15, 60, 120)
_KEPT_BATCHES = 4


@dataclass(frozen=True, kw_only=True)
class AttemptActivity:
    """Runs steps with this worker's settings. Threads may share one."""

    #: The artifacts' location on this machine, if it differs from the submitter's.
    artifacts: str | None
    #: Run options that override every task's, and the values of their secret variables.
    options: Options
    variables: Mapping[str, str]
    #: Paths that no agent may read.
    hidden: Sequence[str]
    environ: Mapping[str, str]
    log: Callable[[str], object]
    #: The results of proof runs, by batch. Only the last batches are kept.
    results: Callable[[str], SharedResults[Any]] = field(
        default_factory=lambda: lru_cache(_KEPT_BATCHES)(lambda _: SharedResults())
    )

    def run(self, step: Step, cancel: Cancel) -> StepResult:
        assignment, agent = step.assignment, step.agent or step.assignment.agents[step.number]
        if not re.fullmatch("[0-9a-f]+", assignment.batch):
            raise Rejected("the workflow names no batch; start it with `agentrun batch`")
        record = Record(assignment.id, self.environ)
        artifacts = Artifacts(self.artifacts or checked_url(assignment.artifacts), assignment.batch)
        with record.held(), observing(batch=assignment.batch, delegation=assignment.id):
            archives = AttemptArchives(artifacts, assignment.id, self.environ)
            if found := archives.finished(step.number):
                name, done = found
            else:
                self.log(f"{assignment.id} {agent}: started")
                done = self._attempt(artifacts, archives, record, step.number, agent, cancel)
                name = _send(archives, step.number, done, cancel)
                self.log(f"{assignment.id} {agent}: {done.verdict}: {done.reason}")
                if not done.workspace:
                    remove_tree(done.folder)
        with record.at_rest() as at_rest, suppress(OSError):  # the submitter may share the folder
            if at_rest and not (record.attempt_folders() or record.receipt_file.exists()):
                remove_tree(str(record.folder))
        return StepResult.of(done, name)

    def _attempt(
        self,
        artifacts: Artifacts,
        archives: AttemptArchives,
        record: Record,
        number: int,
        agent: str,
        cancel: Cancel,
    ) -> Attempt:
        with tempfile.TemporaryDirectory(prefix="inputs-", dir=record.folder) as folder:
            task = task_inputs.receive(artifacts, record.id, folder, self.environ, cancel)
            hidden = (*self.hidden, *([artifacts.url] if artifacts.is_folder else []))
            own = self.options.replace(deny_read=(*self.options.deny_read, *hidden))
            task = replace(task, options=own.over(task.options, in_task=True))
            settings = load_settings(task.options.config)
            context = DelegationContext(
                environ=self.environ,
                variables=self.variables,
                settings=settings,
                cancel=cancel,
                results=self.results(artifacts.batch),
            )
            earlier = archives.before(number, folder) if task.handoff or task.wait_for_quota else ()
            original = archives.original(folder) if task.continues else None
            done = run_attempt(task, agent, context, earlier, original)
        ignored = (
            f"the worker's profile {agent} sets `{name}`, which is ignored: set it for the batch"
            for name, value in profile_terms(agent, settings)
            if value != getattr(task, name)
        )
        done = replace(done, warnings=(*done.warnings, *ignored))
        if done.workspace and done.verdict != "pass":
            kept = f"work that is in no patch is on {socket.gethostname()}, in {done.workspace}"
            return replace(done, warnings=(*done.warnings, kept))
        return replace(done, workspace=None)


def _send(archives: AttemptArchives, step: int, done: Attempt, cancel: Cancel) -> str:
    for pause in _RESEND_S:
        with suppress(ArtifactError):
            return archives.send(step, done)
        until = time.monotonic() + pause
        while time.monotonic() < until and not cancel.is_set():
            time.sleep(0.1)
    return archives.send(step, done)
