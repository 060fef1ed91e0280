"""The `delegate` provider: a verified delegation. Its receipt is its native identity."""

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


class DelegateProvider(Provider):
    summary = "agents in turn, until one's commit passes the checks"

    def capabilities(self) -> Mapping[Operation, Support]:
        return {"cancel": "emulated", "stream": "supported"}

    def prepare(self, request: Request) -> Plan:
        from agentrun.tracking.delegate import detached

        return detached.prepare(request)

    def start(self, job: Job) -> Report:
        from agentrun.tracking.delegate import detached

        return detached.start(job)

    def observe(self, turn: Turn) -> Report:
        """The runner may have died after the receipt was written."""
        from agentrun.tracking.delegate import recording

        receipt = recording.receipt_of(turn)
        if receipt and receipt.status != "interrupted":
            return recording.report(receipt)
        return Report("unknown", "its runner is gone")


@hookimpl
def agentrun_provider() -> Provider:
    return DelegateProvider()
