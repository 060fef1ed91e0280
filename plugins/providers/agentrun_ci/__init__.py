"""The `ci` provider: commands in the sandbox, one after another until one fails."""

from collections.abc import Mapping

from agentrun.plugin.provider import (
    Job,
    Operation,
    Plan,
    Provider,
    Ref,
    Report,
    Request,
    Support,
    hookimpl,
)


class Ci(Provider):
    summary = "commands in the sandbox, with logs and JUnit"

    def capabilities(self) -> Mapping[Operation, Support]:
        return {"cancel": "supported", "stream": "supported"}

    def prepare(self, request: Request) -> Plan:
        from agentrun_ci.pipeline import Pipeline

        return Pipeline(request.args, request.cwd).plan()

    def start(self, job: Job) -> Report:
        from agentrun_ci.pipeline import Pipeline

        job.attach(Ref("RunRef", "ci", f"{job.execution_id}/{job.number}"))
        return Pipeline(job.args, job.cwd).run(job)


@hookimpl
def agentrun_provider() -> Provider:
    return Ci()
