"""One run as a dispatch, whether detached or in the foreground.

The ledger gets the run's status and refs. Its prompt, events and answer stay in the dispatch's
folder, and its session in the state dir, where no sandbox sees them.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from agentrun._base.cancel import Cancel
from agentrun._base.locations import make_state_dir
from agentrun.events import End
from agentrun.loading.runtimes import load_runtime
from agentrun.plugin.provider import Job, Plan, Ref, Report, State
from agentrun.runner.output.outbox import Item, Output
from agentrun.runner.prepare import PreparedRun
from agentrun.runner.request import RunRequest
from agentrun.runner.run import RunResult, run_agent
from agentrun.tracking.agent.saved_options import PROVIDER, save_options, session_of
from agentrun.views.events import Lines

_STATES: dict[str, State] = {"finished": "succeeded", "interrupted": "cancelled"}


def prepare(request: RunRequest, cleanup: ExitStack, session_dir: str | None = None) -> PreparedRun:
    """Prepare a run that saves its session. `session_dir` is the default folder for that."""
    options = request.options
    if not options.session_dir and "resume" in load_runtime(request.runtime).options:
        options = options.replace(session_dir=session_dir or make_state_dir(os.environ, "sessions"))
    return request._replace(options=options).prepare(cleanup)


def plan_of(request: RunRequest, run: PreparedRun) -> Plan:
    label = " ".join(filter(None, (request.name, request.options.model)))
    return Plan(label, [Ref.of_folder(PROVIDER, run.context.cwd)])


def record(
    job: Job, request: RunRequest, run: PreparedRun, output: Output, cancel: Cancel
) -> tuple[Report, RunResult]:
    save_options(job, request.name, request.given, run)
    about = {"runtime": run.runtime.name}
    job.attach(Ref("RunRef", PROVIDER, f"{job.execution_id}/{job.number}", metadata=about))
    cancel.add_flag(job.cancelled)
    with _copied(job, output):
        result = run_agent(run, output, cancel)
    end = result.end
    saved = [Ref("SessionRef", PROVIDER, end.session_id, metadata=about)] if end.session_id else []
    resumable = bool(saved or (run.request.resume and session_of(job)))
    return Report(_STATES.get(end.status, "failed"), _detail(end), saved, resumable), result


def _detail(end: End) -> str:
    """The ledger's detail. The run's own detail is not used, since it may quote the agent."""
    return f"{end.status} ({end.failure})" if end.failure else end.status


@contextmanager
def _copied(job: Job, output: Output) -> Iterator[None]:
    """Events go to a file as JSON, and to the log as text, beside the runtime's stderr."""
    path, lines, mutex = job.folder / "events.jsonl", Lines(), threading.Lock()

    def copy(items: list[Item]) -> None:
        with mutex, suppress(OSError):  # the caller gets its events even on a full disk
            for item in items:
                if isinstance(item, bytes):
                    log.write(item)
                    continue
                events.write(f"{item.to_json()}\n".encode())
                if line := lines.of(item):
                    log.write(f"{line}\n".encode(errors="replace"))

    with path.open("ab", buffering=0) as events, job.log.open("ab", buffering=0) as log:
        job.attach(Ref.of_file(PROVIDER, path))
        output.events.tap = output.stderr.tap = copy
        try:
            yield
        finally:
            output.events.tap = output.stderr.tap = None
