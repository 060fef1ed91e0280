"""The `delegate` provider: a verified delegation. Its receipt is its native identity.

The caller's process reads the prompt and makes every check, so a bad request is not recorded. The
runner gets two args, as JSON: the request with the values of its secret variables, and the names of
the options that override the project file.
"""

import json
from collections.abc import Mapping
from dataclasses import replace

from agentrun.delegation.context import DelegationContext
from agentrun.delegation.plan import plan
from agentrun.delegation.request import new_request, resolve_terms
from agentrun.delegation.task import DelegationRequest
from agentrun.loading.observers import observing
from agentrun.options.flags import add_flags, read_flags
from agentrun.options.parser import Parser
from agentrun.options.settings import load_settings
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
from agentrun.runner.inputs.prompt import add_prompt_options, read_prompt
from agentrun.tracking import delegate_recording as recording


class DelegateProvider(Provider):
    summary = "agents in turn, until one's commit passes the checks"

    def capabilities(self) -> Mapping[Operation, Support]:
        return {"cancel": "emulated", "stream": "supported"}

    def prepare(self, request: Request) -> Plan:
        words, args = split_args(request.args)
        parser = Parser(
            prog="agentrun work start WORK delegate --",
            usage="%(prog)s [--agent AGENT] [options] [-- runtime args]",
        )
        add_prompt_options(parser)
        add_flags(parser, "delegate", lambda option: option.level != "command")
        flags = parser.parse(words)
        given = read_flags(flags, "delegate", args).absolute(request.cwd)
        settings = load_settings(given.config)
        terms = resolve_terms(given, settings)
        prompt = read_prompt(flags, given.timeout, request.cwd)
        delegation, context = new_request(
            prompt, terms, settings, request.cwd, from_file=not flags.prompt, given=given
        )
        return runner_plan(delegation, context)

    @observing()
    def start(self, job: Job) -> Report:
        stored, variables = json.loads(job.args[0])
        delegation = DelegationRequest.from_dict(stored)
        context = DelegationContext(
            variables=variables,
            explicit=json.loads(job.args[1]),
            settings=load_settings(delegation.options.config),
        )
        context.emit(receipt := recording.record(job, plan(delegation, context), context))
        return recording.report(receipt)

    def observe(self, turn: Turn) -> Report:
        """The runner may have died after the receipt was written."""
        receipt = recording.receipt_of(turn)
        if receipt and receipt.status != "interrupted":
            return recording.report(receipt)
        return super().observe(turn)


def runner_plan(delegation: DelegationRequest, context: DelegationContext) -> Plan:
    """Validate a request, and return the plan with which a runner can start it."""
    arg = json.dumps([delegation.to_dict(), context.variables], sort_keys=True)
    args = [arg, json.dumps(context.explicit)]  # the keys of earlier releases compare the first
    return replace(recording.plan_of(plan(delegation, context)), args=args, key_args=[arg])


@hookimpl
def agentrun_provider() -> Provider:
    return DelegateProvider()
