"""`agentrun RUNTIME --work ID`: the caller's own process is the runner."""

from contextlib import ExitStack

from agentrun._base.cancel import Cancel
from agentrun.plugin.provider import Job, Rejected, Report
from agentrun.runner.output.outbox import Output
from agentrun.runner.request import ReadyRun, RunRequest
from agentrun.runner.run import RunResult
from agentrun.tracking.agent import recording
from agentrun.tracking.agent.saved_options import PROVIDER, load_options
from agentrun.work import Execution, Ledger


def prepare_recorded(request: RunRequest, cleanup: ExitStack) -> ReadyRun:
    with Ledger() as ledger:
        work_id = ledger.require_open(request.options.work or "")
        resumed = _resumed(ledger, work_id, request.options.resume)
        saved = load_options(ledger.turn(resumed)).options if resumed else {}
    run = recording.prepare(request, cleanup, saved.get("session_dir"))
    plan = recording.plan_of(request, run)

    def start(output: Output, cancel: Cancel) -> RunResult:
        ended: list[RunResult] = []

        def body(job: Job) -> Report:
            report, result = recording.record(job, request, run, output, cancel)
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
