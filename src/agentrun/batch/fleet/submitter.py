"""Submits a batch's tasks to a fleet, and builds local receipts from the results.

A workflow's id is its delegation's, so starting one again finds the one that runs or has ended. The
submitter keeps nothing else, and may be killed at any moment.
"""

import asyncio
import concurrent.futures
import io
import itertools
import os
import signal
import threading
import time
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError, WorkflowHandle
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from agentrun._base.cancel import Cancel
from agentrun._base.paths import remove_tree
from agentrun._base.secret_values import secrets_of
from agentrun._base.text import read_bytes
from agentrun.batch.executor import Executor, Halt
from agentrun.batch.fleet import task_inputs
from agentrun.batch.fleet.artifacts import ArtifactError, Artifacts
from agentrun.batch.fleet.attempt_archive import AttemptArchives, Damaged
from agentrun.batch.fleet.connection import TemporalServer, connect
from agentrun.batch.fleet.workflow import WAITING, WORKFLOW, Assignment, StepResult
from agentrun.delegation.context import SETUP, DelegationContext
from agentrun.delegation.fallback import NextStep, conclude, waiting_for
from agentrun.delegation.follow_up import original_attempt
from agentrun.delegation.plan import plan
from agentrun.delegation.receipt import Attempt, Receipt
from agentrun.delegation.storage import records
from agentrun.delegation.storage.terms import save_terms
from agentrun.delegation.task import DelegationRequest, Task
from agentrun.errors import Rejected, about_option, nearest
from agentrun.install import discovery
from agentrun.options.values import OPTIONS
from agentrun.runner.inputs.variables import may_be_a_value

#: The server or the artifacts may be unreachable for this long before the batch stops.
OUTAGE_S = 1800.0
#: How long cancelled workflows are waited for. With no worker alive, they never end.
CANCEL_WAIT_S = 30.0
_TICK_S, _RETRY_S = 0.2, 3.0
#: How often a task that may wait for a quota is asked whether it does.
_ASK_EVERY_S = 5.0
_SAME_RESET_S = 30.0
_CANCELS_AT_ONCE = 50
_PERMANENT = (RPCStatusCode.INVALID_ARGUMENT, RPCStatusCode.NOT_FOUND)
_T = TypeVar("_T")


class _StoppedWaiting(Exception):
    """A wait was abandoned because the batch is stopping."""


class FleetExecutor(Executor):
    here = False

    def __init__(
        self,
        server: TemporalServer,
        artifacts: str,
        heartbeat_timeout_s: float,
        cancel: Cancel,
        warn: Callable[[str], object],
    ) -> None:
        self.warn = warn
        self._server, self._url, self._cancel = server, artifacts, cancel
        self._heartbeat_timeout_s = heartbeat_timeout_s
        self._started: set[str] = set()
        self._collected: set[str] = set()
        #: The workflows that an earlier run of the command had begun to cancel.
        self._cancelling: set[str] = set()
        self._announced: dict[str | None, float] = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="temporal", daemon=True).start()

    def validate(self, request: DelegationRequest, context: DelegationContext) -> None:
        if request.copy:
            raise Rejected(
                "--copy cannot go to a fleet, since ignored files may contain secrets; "
                "make them with --setup, or name a file on the workers with --env-file",
                option="copy",
            )
        task_inputs.map_files(request.options.replace(hidden_files=None), _readable)
        runtimes = {entry.name for entry in discovery.entries(discovery.RUNTIMES)}
        known = {*runtimes, *context.settings.profiles}
        for name in request.agents:
            if not {name, name.partition(":")[0]} & known:
                self.warn(f"{name} is unknown here{nearest(name, known)}; workers must know it")
        for key, value in context.variables.items():
            if (name := key.removeprefix(SETUP)).startswith("--") and name == key:
                fix = "set it on each worker, by flag or in a profile"
                raise Rejected(f"{name} is a secret, so it cannot go to a fleet", fix=fix)
            if not may_be_a_value(f"{name}={value}", context.environ):  # `plan` rejects that
                self.warn(f"{name} is a secret, so its value is not sent; set it on each worker")
        for name, _, value in (item.partition("=") for item in request.options.env):
            if any(secrets_of(name, value)):
                fix = "write only its name, and set it on each worker"
                self.warn(f"{name} contains a secret, which is sent through --artifacts; {fix}")

    def plan(self, request: DelegationRequest, context: DelegationContext) -> Task:
        # Variables and env files are the workers' to supply, so they need not be here.
        options = request.options
        bare = (name for name in (*options.env, *options.setup_env) if "=" not in name)
        copied = {name for name in bare if not may_be_a_value(name, context.environ, any_case=True)}
        context = replace(context, environ=dict.fromkeys(copied, "") | dict(context.environ))
        present = tuple(filter(os.path.isfile, options.env_file))
        task = plan(request.with_options(env_file=present), context, here=False)
        return task.with_options(env_file=options.given.get("env_file"))

    def connect(self) -> None:
        self._client = asyncio.run_coroutine_threadsafe(connect(self._server), self._loop).result()
        with suppress(RPCError, _StoppedWaiting):
            if not self._call(self._has_workers()):
                queue = self._server.task_queue
                self.warn(f"no worker serves the task queue {queue!r}; start `agentrun worker`")

    def begin(self, batch: str, wanted: Iterable[str], replaced: str | None) -> None:
        self._artifacts = Artifacts(self._url, batch)
        self._uploader = task_inputs.Uploader(self._artifacts, dict(os.environ))
        try:
            self._artifacts.put("batch", io.BytesIO(batch.encode()))
            self._call(self._cancel_all({*self._artifacts.names("tasks")} - {*wanted}))
            if replaced:
                old = Artifacts(self._url, replaced)
                self._call(self._cancel_all(old.names("tasks")))
                old.remove()
        except (ArtifactError, RPCError) as error:
            raise Rejected(f"{error}; check --artifacts and --temporal") from None
        except _StoppedWaiting:
            pass

    def queue(self, task: Task, origin: str) -> None:
        with suppress(_StoppedWaiting):
            self._retrying(partial(self._start, task, origin))

    def has_begun(self, id: str) -> bool:
        def status() -> WorkflowExecutionStatus | None:
            if self._artifacts.has(f"tasks/{id}/task.json"):
                return self._call(_if_found(self._handle(id).describe(), lambda it: it.status))
            return None

        going = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.COMPLETED)
        try:
            return self._retrying(status) in going
        except _StoppedWaiting:
            return True  # `run` then reports that it was interrupted

    def run(self, task: Task, context: DelegationContext, origin: str) -> Receipt:
        try:
            while True:
                if not context.stopping:
                    self._retrying(partial(self._start, task, origin))
                outcomes = self._retrying(partial(self._wait, task, context))
                if outcomes or context.stopping or task.id not in self._cancelling:
                    break
                self._cancelling.remove(task.id)
                self._started.remove(task.id)
            return self._retrying(partial(self._collect, task, context, outcomes))
        except _StoppedWaiting:
            return conclude(task, [])

    def cancel_queued(self) -> None:
        if self._detaching:
            self.warn("the fleet works on; the same command collects the results")
            return
        try:
            ids = {*self._artifacts.names("tasks")} - self._collected
            self._call(self._cancel_all(ids))
        except (ArtifactError, RPCError, _StoppedWaiting):
            self.warn("not every task could be cancelled, so the fleet may work on")

    def end(self) -> None:
        try:
            self._artifacts.remove()
        except ArtifactError as error:
            self.warn(str(error))

    @property
    def _detaching(self) -> bool:
        """Whether to exit without cancelling. A lost terminal should not stop other machines."""
        return self._cancel.signal == signal.SIGHUP

    def _handle(self, id: str) -> WorkflowHandle[Any, list[StepResult]]:
        return self._client.get_workflow_handle(f"agentrun-{id}", result_type=list[StepResult])

    def _start(self, task: Task, origin: str) -> None:
        if task.id in self._started:
            return
        if original := original_attempt(task, os.environ):
            AttemptArchives(self._artifacts, task.id, os.environ).send_original(original)
        self._uploader.send(task, origin)
        batch, agents, timeout_s = (
            self._artifacts.batch,
            list(task.agents),
            self._heartbeat_timeout_s,
        )
        starting = self._client.start_workflow(
            WORKFLOW,
            Assignment(batch, task.id, agents, self._url, timeout_s, task.wait_for_quota),
            id=self._handle(task.id).id,
            task_queue=self._server.task_queue,
            # A cancelled workflow may start again. Steps that have a verdict are not repeated.
            id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY,
        )
        try:
            self._call(starting)
        except WorkflowAlreadyStartedError:
            found = self._call(self._handle(task.id).describe()).raw_description
            if found.workflow_extended_info.cancel_requested:
                self._cancelling.add(task.id)
        self._started.add(task.id)

    def _wait(self, task: Task, context: DelegationContext) -> list[StepResult] | None:
        """Wait for a workflow's result. None if it was cancelled, terminated or deleted."""
        handle = self._handle(task.id)
        result = self._result_showing_waits(handle, context) if task.wait_for_quota else None
        try:
            with suppress(_StoppedWaiting):
                return self._call(_if_found(result or handle.result(), list), context)
            if self._detaching:
                raise _StoppedWaiting
            self._call(self._cancel_all([task.id]))
            return self._call(_if_found(handle.result(), list))
        except WorkflowFailureError:
            return None

    async def _result_showing_waits(
        self, handle: WorkflowHandle[Any, list[StepResult]], context: DelegationContext
    ) -> list[StepResult]:
        result = asyncio.ensure_future(handle.result())
        try:
            while not (await asyncio.wait([result], timeout=_ASK_EVERY_S))[0]:
                step = None
                if waiting := await (await handle.describe()).memo_value(WAITING, []):
                    step = NextStep(candidate=waiting[0], not_before=waiting[1])
                    self._warn_of_wait(step)
                context.report_progress(*(("wait", waiting_for(step)) if step else ("", "")))
            return result.result()
        finally:
            result.cancel()

    def _warn_of_wait(self, step: NextStep) -> None:
        """Tasks that wait for the same quota have slightly different resets."""
        if (step.not_before or 0) > self._announced.get(step.candidate, 0) + _SAME_RESET_S:
            self._announced[step.candidate] = step.not_before or 0
            self.warn(waiting_for(step))

    def _collect(
        self, task: Task, context: DelegationContext, outcomes: list[StepResult] | None
    ) -> Receipt:
        """Download the attempts and save the receipt. Interrupted ones are kept for their cost."""
        record = records.Record(task.id, context.environ)
        archives = AttemptArchives(self._artifacts, task.id, context.environ)
        counted = [outcome.parcel for outcome in outcomes or ()]
        with record.held():
            for folder in record.attempt_folders():  # left by an earlier download
                if not getattr(records.read_attempt(folder), "workspace", None):
                    remove_tree(str(folder))
            record.begin(task)
            save_terms(record.folder, task, context)
            found: dict[str, Attempt] = {}
            for name in dict.fromkeys([*filter(None, counted), *archives.names()]):
                with suppress(Damaged):
                    found[name] = archives.unpack(name, record.new_attempt())
            lost = StepResult("failed", True, trouble="its artifact is damaged")
            attempts = [
                found.get(outcome.parcel)
                or (outcome if outcome.trouble else lost).as_attempt(
                    outcome.agent or task.agents[n]
                )
                for n, outcome in enumerate(outcomes or ())
            ]
            record.save(receipt := conclude(task, attempts))
        self._collected.add(task.id)
        return receipt

    async def _has_workers(self) -> bool:
        request = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=self._server.task_queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        return bool((await self._client.workflow_service.describe_task_queue(request)).pollers)

    async def _cancel_all(self, ids: Iterable[str]) -> None:
        rest = iter(ids)
        while some := list(itertools.islice(rest, _CANCELS_AT_ONCE)):
            await asyncio.gather(*(_if_found(self._handle(id).cancel(), bool) for id in some))

    def _call(self, call: Coroutine[Any, Any, _T], context: DelegationContext | None = None) -> _T:
        """Wait for a call, until `context` stops or until a while after the batch stops."""
        future = asyncio.run_coroutine_threadsafe(call, self._loop)
        until = None
        while not concurrent.futures.wait([future], _TICK_S).done:
            if self._cancel.is_set() or (context and context.stopping):
                until = until or time.monotonic() + CANCEL_WAIT_S
                if context or self._cancel.repeated or self._detaching or time.monotonic() > until:
                    future.cancel()
                    raise _StoppedWaiting
        return future.result()

    def _retrying(self, step: Callable[[], _T]) -> _T:
        """Retry `step` during an outage. It must be safe to repeat."""
        since = None
        while True:
            try:
                return step()
            except (ArtifactError, RPCError) as error:
                is_ours = isinstance(error, ArtifactError)
                trouble = str(error) if is_ours else f"Temporal does not answer: {error}"
                permanent = isinstance(error, RPCError) and error.status in _PERMANENT
                if permanent or time.monotonic() - (since := since or time.monotonic()) > OUTAGE_S:
                    raise Halt(trouble) from None
                self.warn(f"{trouble}; trying again")
            for _ in range(round(_RETRY_S / _TICK_S)):
                if self._cancel.is_set():
                    raise _StoppedWaiting
                time.sleep(_TICK_S)


def _readable(option: str, path: str) -> str:
    with about_option(option):
        read_bytes(path, OPTIONS[option].flag, task_inputs.MAX_FILE_BYTES)
    return path


async def _if_found(call: Coroutine[Any, Any, Any], read: Callable[[Any], _T]) -> _T | None:
    """None for a workflow that was never started, or that the server has forgotten."""
    try:
        return read(await call)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
    return None
