"""Chooses the agent of a delegation that names none: the first CLI here that could start."""

from collections.abc import Iterator
from contextlib import suppress

from agentrun.delegation.candidate import load_candidate
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.task import DelegationRequest
from agentrun.errors import Rejected
from agentrun.install import discovery
from agentrun.loading.runtimes import load_entry
from agentrun.plugin import Runtime
from agentrun.runner.context import RunContext


def default_agent(request: DelegationRequest, context: DelegationContext, run: RunContext) -> str:
    """Only one is chosen, so that no task goes to a second model service unasked.

    A CLI whose calls go through the gateway is preferred, and otherwise the names decide.
    """
    runtimes = {each.name: each for each in _runtimes() if run.find(each.executable or "/")}
    reasons = []
    for name in sorted(runtimes, key=lambda name: (not runtimes[name].services, name)):
        try:
            load_candidate(name, request, context)
            return name
        except Rejected as error:
            reasons.append(f"{name}: {error.cause}")
    found = f" ({'; '.join(reasons)})" if reasons else ""
    raise Rejected(
        f"there is no agent to delegate to: none is named, and no installed CLI is ready{found}",
        fix="name one, as in --agent codex, or see `agentrun doctor`",
        option="agents",
    )


def _runtimes() -> Iterator[Runtime]:
    for entry in discovery.entries(discovery.RUNTIMES):
        with suppress(Rejected):  # `agentrun doctor` reports a broken plugin
            yield load_entry(entry)
