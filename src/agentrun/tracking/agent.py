"""The `agent` provider: a run of any runtime. Its session is what a resume continues.

The caller's process reads the prompt and makes every check of a dry run, so a bad request is not
recorded. The runner gets one arg: the name, prompt and options as JSON.
"""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace

from agentrun._base.cancel import Cancel
from agentrun.loading.runtimes import load_runtime
from agentrun.options.flags import add_flags, read_flags
from agentrun.options.parser import Parser
from agentrun.options.settings import load_settings
from agentrun.options.values import Options
from agentrun.options.words import split_args
from agentrun.plugin.provider import (
    Job,
    Operation,
    Plan,
    Provider,
    Report,
    Request,
    Support,
    Turn,
    hookimpl,
)
from agentrun.runner.background import run_with_callbacks
from agentrun.runner.inputs.prompt import add_prompt_options, read_prompt
from agentrun.runner.output.outbox import Output
from agentrun.runner.request import RunRequest
from agentrun.tracking import agent_recording as recording
from agentrun.tracking.saved_options import load_options, session_of


class AgentProvider(Provider):
    summary = "a coding agent of any runtime, in the sandbox"

    def capabilities(self) -> Mapping[Operation, Support]:
        return {"resume": "supported", "cancel": "emulated", "stream": "supported"}

    def prepare(self, request: Request) -> Plan:
        words, runtime_args = split_args(request.args)
        flags = _parser(resuming=bool(request.resumes)).parse(words)
        given = read_flags(flags, "run", runtime_args)
        if not request.resumes:
            given = given.replace(cwd=given.given.get("cwd", request.cwd))
        given = given.absolute(request.cwd)
        # This dry run does not open the session, since a runner may need its lock right now.
        trial = _request(flags.name, given.replace(debug=False), request.resumes, resume=None)
        load_runtime(trial.runtime)  # before waiting for stdin
        prompt = read_prompt(flags, trial.options.timeout, request.cwd)
        with ExitStack() as cleanup:
            run = trial._replace(prompt=prompt).prepare(cleanup)
            run.sandbox_setup.prove()
        args = [json.dumps([flags.name, given.given, prompt], sort_keys=True)]
        return replace(recording.plan_of(trial, run), args=args)

    def start(self, job: Job) -> Report:
        return _run_job(job, resuming=False)

    def resume(self, job: Job) -> Report:
        return _run_job(job, resuming=True)

    def observe(self, turn: Turn) -> Report:
        """The agent died with its runner. An earlier dispatch may have saved a session."""
        return Report("unknown", "its runner is gone", resumable=bool(session_of(turn)))


@hookimpl
def agentrun_provider() -> Provider:
    return AgentProvider()


def _run_job(job: Job, *, resuming: bool) -> Report:
    name, stored, prompt = json.loads(job.args[0])
    resumed, session = (job, session_of(job)) if resuming else (None, None)
    request = _request(name, Options.from_json(stored), resumed, session)._replace(prompt=prompt)

    def run(output: Output, cancel: Cancel) -> Report:
        with ExitStack() as cleanup:
            prepared = recording.prepare(request, cleanup)
            return recording.record(job, request, prepared, output, cancel)[0]

    return run_with_callbacks(run, None, lambda _: None, None)


def _request(name: str, given: Options, resumed: Turn | None, resume: str | None) -> RunRequest:
    if resumed:
        saved = load_options(resumed)
        name, given = saved.name, saved.under(given).replace(resume=resume)
    return RunRequest(name, given, *load_settings(given.config).for_agent(name, given), prompt="")


def _parser(resuming: bool) -> Parser:
    usage = "[options] [-- runtime args]"
    if resuming:
        parser = Parser(prog="agentrun execution resume EXECUTION --", usage=f"%(prog)s {usage}")
        parser.set_defaults(name="")
    else:
        parser = Parser(prog="agentrun work start WORK agent --", usage=f"%(prog)s RUNTIME {usage}")
        parser.add_argument("name", metavar="RUNTIME", help="a runtime or a profile")
    add_prompt_options(parser)
    add_flags(parser, "run", lambda option: option.level == "run" and option.name != "resume")
    return parser
