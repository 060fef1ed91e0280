"""`work start WORK delegate -- --agent ...`.

The caller's process reads the prompt and makes every check, so a bad request is not recorded. The
runner gets one arg: the order, and the values of its secret variables, as JSON.
"""

import json
import os
from dataclasses import replace

from agentrun.cli.commands.delegate import order_options, order_parser
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.plan import plan
from agentrun.delegation.request import read_order
from agentrun.delegation.task import DelegationRequest
from agentrun.options.parser import split_args
from agentrun.plugin.provider import Job, Plan, Report, Request
from agentrun.runner.inputs.prompt import read_prompt
from agentrun.tracking.delegate import recording


def prepare(request: Request) -> Plan:
    words, args = split_args(request.args)
    flags = order_parser("agentrun work start WORK delegate --").parse(words)
    given = order_options(flags, args)
    timeout = read_order("?", given, request.cwd)[0].options.get("timeout")  # before any wait
    if flags.prompt_file not in (None, "-"):
        flags.prompt_file = os.path.join(request.cwd, flags.prompt_file)
    order, variables = read_order(read_prompt(flags, timeout), given, request.cwd)
    task = plan(order, DelegationContext(variables=variables))
    arg = json.dumps([order.to_dict(), variables], sort_keys=True)
    return replace(recording.plan_of(task), args=[arg])


def start(job: Job) -> Report:
    order, variables = json.loads(job.args[0])
    host = DelegationContext(variables=variables)
    return recording.report(
        recording.record(job, plan(DelegationRequest.from_dict(order), host), host)
    )
