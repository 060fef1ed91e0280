"""The `agent` provider: a run of any runtime. Its session is what a resume continues."""

from collections.abc import Mapping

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
from agentrun.tracking.agent.saved_options import session_of


class AgentProvider(Provider):
    summary = "a coding agent of any runtime, in the sandbox"

    def capabilities(self) -> Mapping[Operation, Support]:
        return {"resume": "supported", "cancel": "emulated", "stream": "supported"}

    def prepare(self, request: Request) -> Plan:
        from agentrun.tracking.agent import detached

        return detached.plan(request)

    def start(self, job: Job) -> Report:
        from agentrun.tracking.agent import detached

        return detached.run_job(job, resuming=False)

    def resume(self, job: Job) -> Report:
        from agentrun.tracking.agent import detached

        return detached.run_job(job, resuming=True)

    def observe(self, turn: Turn) -> Report:
        """The agent died with its runner. An earlier dispatch may have saved a session."""
        return Report("unknown", "its runner is gone", resumable=bool(session_of(turn)))


@hookimpl
def agentrun_provider() -> Provider:
    return AgentProvider()
