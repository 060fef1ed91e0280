"""Builds the requests of `agentrun mcp` from the server's options. The host gives only a prompt."""

import os

from agentrun.delegation.context import DelegationContext
from agentrun.delegation.plan import plan
from agentrun.delegation.request import new_request, resolve_terms
from agentrun.delegation.task import DelegationRequest, Task
from agentrun.errors import Rejected
from agentrun.options.settings import load_settings
from agentrun.options.values import OPTIONS, Options

_OWN_TO_A_JOB = ("base", "continues", "message")
_START_ANEW = "call `delegate` without `continues`"


def request_for(prompt: str, given: Options) -> tuple[DelegationRequest, DelegationContext]:
    """A job's request. The settings are read again each time, as its runner reads them."""
    settings = load_settings(given.config)
    return new_request(prompt, resolve_terms(given, settings), settings, os.getcwd(), given=given)


def follow_up_for(
    prompt: str, given: Options, id: str
) -> tuple[DelegationRequest, DelegationContext]:
    """The request of a follow-up on the delegation `id`.

    It inherits that one's options. They must be this server's too: otherwise the host could choose
    an agent or a sandbox by choosing an id.
    """
    given = given.replace(include_uncommitted=None)
    current = _access(plan(*request_for(prompt, given)))
    try:
        follow_up = request_for(prompt, given.replace(continues=id, base=None, agents=None))
    except Rejected as error:  # its fix names flags, which the host cannot give
        raise Rejected(error.cause, fix=_START_ANEW) from None
    inherited = _access(plan(*follow_up))
    if flags := [OPTIONS[name].flag for name in current if current[name] != inherited[name]]:
        cause = f"job {id} ran with other options than this server's ({', '.join(flags)})"
        raise Rejected(cause, fix=_START_ANEW)
    return follow_up


def _access(task: Task) -> dict[str, object]:
    """The options that a project file may not set untrusted. Lists compare as sets."""
    values = {
        name: getattr(task.options, name)
        for name, option in OPTIONS.items()
        if option.in_project != "safe" and name not in _OWN_TO_A_JOB
    }
    return {name: set(v) if isinstance(v, tuple) else v for name, v in values.items()}
