"""The checks of one CLI: its executable, its credential, and a turn against the scripted model."""

import json
import os
import time
from contextlib import ExitStack

from agentrun import events
from agentrun._base.cancel import Cancel
from agentrun.doctor.finding import Finding
from agentrun.doctor.scratch_project import ScratchProject
from agentrun.errors import Rejected
from agentrun.plugin import Runtime
from agentrun.runner.auth.gateway_mode import resolve_gateway_mode
from agentrun.runner.auth.select import choose_access
from agentrun.runner.background import pass_on_stderr, run_with_callbacks
from agentrun.runner.compatibility import inspect_cli
from agentrun.runner.context import RunContext
from agentrun.runner.output.outbox import Output
from agentrun.runner.prepare import set_up_run
from agentrun.runner.run import run_agent
from agentrun.runner.validate import validate_run
from agentrun.sandbox.git.nested import read_start

UNVERIFIED = "unverified: this adapter has never been run against its real CLI"


def check_executable(runtime: Runtime, project: ScratchProject) -> Finding:
    found = inspect_cli(runtime, project.options("args"), project.environ, project.cancel)
    if found.problem:
        return Finding("fail", found.problem)
    if runtime.executable is None:
        return Finding("ok", found.program)
    detail = f"{found.program} {found.version or '(version unknown)'}"
    if runtime.version_tried not in (None, found.version):
        detail += f"; the adapter was tried with {runtime.version_tried}"
    return Finding("ok", detail)


def check_needed(runtime: Runtime, name: str, context: RunContext) -> Finding:
    if program := context.find(name):
        return Finding("ok", program)
    cause = f"{runtime.name}'s tools call {name}, which is not on PATH"
    return Finding("fail", f"{cause}; install it (`{runtime.needs[name]}`)")


def check_login(runtime: Runtime, context: RunContext) -> Finding:
    """Find the credential that a run would use. It is not sent to the model service."""
    options, outer, keys = context.options, context.outer, context.private.keys
    try:
        runtime = resolve_gateway_mode(runtime, options, outer, context.passed, keys)
        access = choose_access(runtime, options, outer)
    except Rejected as error:
        return Finding("fail", str(error))
    if access.source == "script":
        return Finding("skip", "your settings choose the scripted model, which needs none")
    if access.source == "none":
        calls = f"; calls go to {access.host}" if access.host else ""
        return Finding("skip", f"agentrun passes no credential to this agent{calls}")
    service = access.service
    parts = [f"a {access.source}{f' for {service.name}' if service else ''} in {access.origin}"]
    if service and access.host not in service.base_url.split("/"):
        parts.append(f"calls go to {access.host}")
    if not access.route:
        parts.append("the agent can read it")
    expires_at = access.login and access.login.token.expires_at
    if expires_at and expires_at < time.time():
        parts.append("it has expired, and the next run refreshes it")
    return Finding("ok", context.redactor.text("; ".join([*parts, *access.warnings])))


def check_turn(name: str, runtime: Runtime, project: ScratchProject) -> Finding:
    if not runtime.services:
        return Finding("skip", "its model calls bypass the gateway, so no script can answer them")
    word = os.urandom(8).hex()
    script = project.outside / "script.json"
    script.write_text(json.dumps([{"run": f"echo {word} > proof"}, {"say": "Done."}]))
    # The user's own command may need the network to start, as `npx` does. No bundled CLI does.
    offline = dict.fromkeys(("network", "allow_host") if runtime.executable else ())
    kept = ("service", "model", "effort", "args")
    options = project.options(*kept, script=script, no_history=True, **offline)

    def job(output: Output, cancel: Cancel) -> events.End:
        with ExitStack() as cleanup:
            run = validate_run(name, "Run the command.", options, project.environ)
            return run_agent(set_up_run(run, cleanup), output, cancel).end

    seen: list[events.Event] = []
    on_stderr = pass_on_stderr if options.debug else lambda _: None
    end = run_with_callbacks(job, seen.append, on_stderr, project.cancel)
    if end.failure == "model" and not runtime.version_tried:
        detail = f"unverified: the scripted model cannot drive it ({end.detail[:200]})"
        return Finding("skip", detail)
    if end.status != "finished":
        cause = f"the run ended as {end.status} ({end.detail[:300]})"
    elif word.encode() not in read_start(str(project.cwd / "proof"), 100):
        cause = "the run finished, but its command did not run"
    elif not any(isinstance(event, events.Tool) for event in seen):
        cause = "the command ran, but no tool call was reported"
    else:
        seconds = end.duration_ms / 1000
        return Finding("ok", f"ran a command for the scripted model in {seconds:.1f} s")
    release = f", or install release {runtime.version_tried}" if runtime.version_tried else ""
    advice = f"see why with `agentrun {name} --script demo --prompt Hello --debug`"
    return Finding("fail", f"{cause}; {advice}{release if runtime.executable else ''}")
