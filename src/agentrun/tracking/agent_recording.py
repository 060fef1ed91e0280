"""Records one run as a dispatch, in a detached runner or, with `--work`, in the caller's process.

The ledger gets the run's status and refs. Its prompt, events and answer stay in the dispatch's
folder, and its session in the state dir, where no sandbox sees them.
"""

import os
from contextlib import ExitStack

from agentrun._base.cancel import Cancel
from agentrun._base.locations import make_state_dir
from agentrun.events import End
from agentrun.loading.runtimes import load_runtime
from agentrun.plugin.provider import Job, Plan, Ref, Rejected, Report, State
from agentrun.runner.output.outbox import Output
from agentrun.runner.prepare import PreparedRun
from agentrun.runner.request import ReadyRun, RunRequest
from agentrun.runner.run import RunResult, run_agent
from agentrun.tracking.saved_options import PROVIDER, load_options, save_options, session_of
from agentrun.views.events import Lines
from agentrun.work import Execution, Ledger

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
    events = job.folder / "events.jsonl"
    with output.copied_to(events, job.log, Lines().of):
        job.attach(Ref.of_file(PROVIDER, events))
        result = run_agent(run, output, cancel)
    end = result.end
    saved = [Ref("SessionRef", PROVIDER, end.session_id, metadata=about)] if end.session_id else []
    resumable = bool(saved or (run.options.resume and session_of(job)))
    return Report(_STATES.get(end.status, "failed"), _detail(end), saved, resumable), result


def _detail(end: End) -> str:
    """The ledger's detail. The run's own detail is not used, since it may quote the agent."""
    return f"{end.status} ({end.failure})" if end.failure else end.status


def prepare_recorded(request: RunRequest, cleanup: ExitStack) -> ReadyRun:
    with Ledger() as ledger:
        work_id = ledger.require_open(request.options.work or "")
        resumed = _resumed(ledger, work_id, request.options.resume)
        saved = load_options(ledger.turn(resumed)).options if resumed else {}
    run = prepare(request, cleanup, saved.get("session_dir"))
    plan = plan_of(request, run)

    def start(output: Output, cancel: Cancel) -> RunResult:
        ended: list[RunResult] = []

        def body(job: Job) -> Report:
            report, result = record(job, request, run, output, cancel)
            ended.append(result)
            return report

        try:
            with Ledger() as ledger:
                if resumed:
                    ledger.resume_here(resumed.id, body, plan=plan)
                else:
                    ledger.start_here(work_id, PROVIDER, body, plan=plan)
        except Rejected as error:
            if not ended:
                raise
            # The run's `end` event has been sent, so this cannot become a rejection.
            output.stderr.put([f"agentrun: the outcome is not recorded: {error}\n".encode()], 0)
            return ended[0]._replace(exit_code=ended[0].exit_code or 1)
        if not ended:
            raise Rejected("the Execution was cancelled before it started; run it again")
        return ended[0]

    return ReadyRun(run, start)


def _resumed(ledger: Ledger, work_id: str, session: str | None) -> Execution | None:
    """Find the session's Execution. None if the ledger does not know the session."""
    execution = ledger.find_session(PROVIDER, session) if session else None
    if execution and execution.work_id != work_id:
        cause = f"session {session} belongs to Work {execution.work_id}"
        raise Rejected(cause, fix="pass that as --work")
    return execution
