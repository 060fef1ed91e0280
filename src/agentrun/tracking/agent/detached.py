"""`work start WORK agent -- RUNTIME ...` and `execution resume ID -- ...`.

The caller's process reads the prompt and makes every check of a dry run, so a bad request is not
recorded. The runner gets one arg: the name, prompt and options as JSON.
"""

import json
import os
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from agentrun._base.cancel import Cancel
from agentrun.api.blocking import run_with_callbacks
from agentrun.api.recorded import RunRequest
from agentrun.cli.work_options import anchored
from agentrun.loading.runtimes import load_runtime
from agentrun.options.flags import RUN_OPTIONS, add_options, given_flags
from agentrun.options.parser import Parser, split_args
from agentrun.options.settings import load_settings
from agentrun.plugin.provider import Job, Plan, Report, Request, Turn
from agentrun.runner.inputs.prompt import add_prompt_options, read_prompt
from agentrun.runner.output.outbox import Output
from agentrun.runner.prepare import PreparedRun
from agentrun.tracking.agent import recording
from agentrun.tracking.agent.saved_options import recall, session_of

_OPTIONS = [name for name in RUN_OPTIONS if name not in ("work", "resume", "format")]


def plan(request: Request) -> Plan:
    words, runtime_args = split_args(request.args)
    flags = _parser(resuming=bool(request.resumes)).parse(words)
    given = given_flags(flags) | {"args": runtime_args or None}
    if not request.resumes:
        given.setdefault("cwd", request.cwd)
    given = anchored(given, request.cwd)
    if flags.prompt_file not in (None, "-"):
        flags.prompt_file = os.path.join(request.cwd, flags.prompt_file)
    # It does not open the session, whose lock a runner may need at this very moment.
    trial = _order(flags.name, given | {"debug": False}, request.resumes, resume=None)
    load_runtime(trial.runtime)  # before a wait for stdin
    prompt = read_prompt(flags, trial.request.timeout)
    with ExitStack() as cleanup:
        run = PreparedRun(trial.runtime, prompt, trial.request, dict(os.environ), cleanup)
        run.sandbox_setup.prove()
    args = [json.dumps([flags.name, given, prompt], sort_keys=True)]
    return replace(recording.plan_of(trial, run), args=args)


def carry_out(job: Job, *, resuming: bool) -> Report:
    name, given, prompt = json.loads(job.args[0])
    resumed, session = (job, session_of(job)) if resuming else (None, None)
    order = _order(name, given, resumed, resume=session)._replace(prompt=prompt)

    def run(output: Output, cancel: Cancel) -> Report:
        with ExitStack() as cleanup:
            prepared = recording.prepare(order, cleanup)
            return recording.record(job, order, prepared, output, cancel)[0]

    return run_with_callbacks(run, None, lambda _: None, None)


def _order(
    name: str, given: dict[str, Any], resumed: Turn | None, resume: str | None
) -> RunRequest:
    if resumed:
        memory = recall(resumed)
        name, given = memory.name, memory.under(given) | {"resume": resume}
    return RunRequest(name, given, *load_settings(given).for_agent(name, given), prompt="")


def _parser(resuming: bool) -> Parser:
    usage = "[options] [-- runtime args]"
    if resuming:
        parser = Parser(prog="agentrun execution resume EXECUTION --", usage=f"%(prog)s {usage}")
        parser.set_defaults(name="")
    else:
        parser = Parser(prog="agentrun work start WORK agent --", usage=f"%(prog)s RUNTIME {usage}")
        parser.add_argument("name", metavar="RUNTIME", help="a runtime or a profile")
    add_prompt_options(parser)
    add_options(parser, _OPTIONS)
    return parser
