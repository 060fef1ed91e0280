"""Supervises a started agent, and reports one `start` event, the agent's events and one `end`."""

import os
import time
from typing import TYPE_CHECKING, Any

from agentrun._base.cancel import Flag
from agentrun._base.usage import Totals
from agentrun.errors import explain, system_error
from agentrun.events import End, LimitSummary, NetworkSummary, Notice, Prompt, Start
from agentrun.plugin import Exit, Failure
from agentrun.runner.mcp_exits import McpExits
from agentrun.runner.outcome import Outcome, decide_outcome, exit_code
from agentrun.runner.output.history import History
from agentrun.runner.output.reporter import Reporter
from agentrun.runner.output.translator import Translator
from agentrun.runner.prepare import PreparedRun
from agentrun.runner.process.pipes import Pipes
from agentrun.runner.process.servers import Servers
from agentrun.runner.process.stopping import Stopper
from agentrun.runner.process.supervisor import Supervisor
from agentrun.sandbox.process import Process

if TYPE_CHECKING:
    from agentrun.gateway.metering.usage import GatewayReport
    from agentrun.runner.auth.logins.token_manager import TokenManager

MAX_DETAIL = 2000


def supervise(
    run: PreparedRun,
    process: Process,
    pipes: Pipes,
    reporter: Reporter,
    history: History,
    login: "TokenManager | None",
    cancel: Flag,
    started: float,
) -> tuple[End, int, int]:
    """Return the `end` event, agentrun's exit code and the number of turns."""
    options, sandbox_setup, redactor = run.options, run.sandbox_setup, run.context.redactor
    _report_start(run, reporter, history)
    if login:
        login.start(lambda message: reporter.event(Notice(message=message)))

    baseline = run.sessions.running_total if run.sessions else None
    recorder = history.recorder
    translator = Translator(
        run.adapter, run.context.cwd_inside, redactor, baseline, recorder.add_event
    )
    translator.input += run.launch.input.encode(errors="replace")
    translator.input_closed = not run.launch.keep_input_open
    credential = login.credential if login else None
    spec = run.access.spec(run.runtime, options, run.context.outer, credential)
    servers = Servers(
        process.listeners,
        sandbox_setup.network,
        run.context.outer,
        reporter.event,
        spec,
        interception=run.interception,
        recorder=recorder,
    )
    stopper = Stopper(process, cancel, options.timeout, sandbox_setup.limiter)
    mcp_exits = McpExits(run.mcp_servers, sandbox_setup.scratch.home)
    supervisor = Supervisor(
        process, pipes, translator, reporter, servers, stopper, mcp_exits, options.idle_timeout
    )
    own_error: Exception | None = None
    try:
        servers.start()
        sandbox_setup.scratch.sweep()
        supervisor.run()
    except (OSError, MemoryError, RuntimeError) as error:  # out of descriptors, memory or threads
        own_error = error
    finally:
        code = process.finish()
        servers.close()
        reporter.events([Notice(message=message) for message in sandbox_setup.disarm()], 0)

    verdict = translator.conclude(Exit(0 if supervisor.lingered else code, reporter.end_stderr()))
    reporter.events(translator.events, 0)
    reporter.debug(f"{run.runtime.name} exited {code}")
    report = servers.gateway.report() if servers.gateway else None
    own_error = own_error or servers.error
    exceeded = stopper.exceeded
    adapter_limit = translator.limit and run.access.reached(translator.limit)
    outcome = decide_outcome(
        interrupted=stopper.interrupted,
        timed_out=stopper.timed_out,
        report=report,
        own_fault=_own_fault(own_error) if own_error else translator.fault,
        verdict=verdict,
        limit=exceeded.message if exceeded else adapter_limit,
    )
    if verdict and outcome.failure is verdict and not translator.session:
        from agentrun.runner.compatibility import old_release_failure

        if too_old := old_release_failure(run, cancel):
            outcome = Outcome("failed", too_old.detail, too_old)
    outcome, answer = _check_answer(run, outcome, translator.result)
    session_id = _save_session(run, translator, reporter, login)
    run.cleanup.close()

    metered = report.usage if report else None
    limited = (options.max_turns or options.max_tokens or options.max_cost) and run.access.route
    if limited and not metered and outcome.status == "finished":
        reporter.event(Notice(message="no model call passed the gateway, so no limit applied"))
    receipt_detail = report.receipt_detail if report else ""
    if receipt_detail:
        reporter.event(Notice(message=receipt_detail))
    usage = _priced_usage(run, report, translator.usage)
    end = End(
        status=outcome.status,
        exit_code=None if supervisor.lingered else code,
        detail=redactor.text(outcome.detail)[:MAX_DETAIL],
        duration_ms=round((time.monotonic() - started) * 1000),
        usage=usage,
        result=translator.result,
        session_id=session_id,
        failure=outcome.failure.kind if outcome.failure else None,
        retry_after_s=outcome.failure.retry_after_s if outcome.failure else None,
        usage_source="gateway" if metered else "runtime",
        model_receipt_status=report.receipt if report else "not-observable",
        model_receipt_detail=receipt_detail,
        output=answer,
        resource_limit=exceeded.resource if exceeded and outcome.status == "limit" else None,
        run_id=history.run_id,
    )
    history.end(end)
    reporter.event(end)
    turns = report.turns if report else 0
    return (redactor.event(end), exit_code(end.status, stopper.interrupted), turns)


def _report_start(run: PreparedRun, reporter: Reporter, history: History) -> None:
    start = _start_event(run, history.run_id)
    prompt = Prompt(text=run.prompt, images=tuple(map(os.path.abspath, run.options.image)))
    warnings = [
        Notice(message=message) for message in (*run.warnings, *history.open(start, prompt))
    ]
    reporter.events([start, prompt, *warnings], 0)
    reporter.debug(f"command: {' '.join(run.argv)}")
    reporter.debug(f"temp dirs, kept: {run.sandbox_setup.scratch.path}")
    if route := run.access.route:
        reporter.debug(f"model calls go to {'the script' if route.script else route.base_url}")


def _start_event(run: PreparedRun, run_id: str) -> Start:
    sandbox_setup, access, named = run.sandbox_setup, run.access, run.options.model
    limits = sandbox_setup.limiter.limits if sandbox_setup.limiter else []
    return Start(
        runtime=run.runtime.name,
        sandbox=sandbox_setup.sandbox.name,
        network=NetworkSummary(
            sandbox_setup.network.mode, sandbox_setup.network.allow, sandbox_setup.confined
        ),
        deny_read=sandbox_setup.deny_read,
        model=access.model and (access.model if named in (None, "auto") else named),
        cwd=run.context.cwd_inside,
        argv=run.argv,
        env=tuple(sorted(run.env)),
        resource_limits=tuple(LimitSummary(x.resource, x.most, x.enforced_by) for x in limits),
        auth=access.summary(run.shielded),
        run_id=run_id,
    )


def _priced_usage(run: PreparedRun, report: "GatewayReport | None", reported: Totals) -> Totals:
    from agentrun.gateway.metering.cost import price_calls, price_reported
    from agentrun.gateway.metering.prices import PriceList

    options, access = run.options, run.access
    if not (report and report.usage and access.route):
        prices = PriceList(access.signed_in_at, given=options.price)
        return price_reported(reported, access.model, prices)
    prices = PriceList.of(access.route.service, access.route.base_url, options.price)
    return price_calls(report.charges, reported, prices, limited=options.max_cost is not None)


def _own_fault(own_error: Exception) -> Failure:
    cause = explain(error) if (error := system_error(own_error)) else repr(own_error)
    return Failure("sandbox", f"agentrun could not continue: {cause}")


def _check_answer(run: PreparedRun, outcome: Outcome, result: str | None) -> tuple[Outcome, Any]:
    if not run.schema or outcome.status != "finished":
        return outcome, None
    answer, failure = run.schema.read(result)
    return (Outcome("failed", failure.detail, failure) if failure else outcome), answer


def _save_session(
    run: PreparedRun, translator: Translator, reporter: Reporter, login: "TokenManager | None"
) -> str | None:
    id = translator.session or run.options.resume
    if not (run.sessions and id):
        return None
    try:
        home = run.sandbox_setup.scratch.home
        run.sessions.save(id, home, translator.running_total, login.mask if login else None)
    except OSError as error:
        if run.sessions.asked_for:
            reporter.event(Notice(message=f"the session was not saved: {error}"))
        return None
    return id
