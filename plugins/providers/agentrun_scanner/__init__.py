"""The `scanner` provider: bandit, or any command that writes SARIF, in the sandbox."""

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


class Scanner(Provider):
    summary = "bandit, or any command that writes SARIF, in the sandbox"

    def capabilities(self) -> Mapping[Operation, Support]:
        return {"cancel": "supported", "stream": "supported"}

    def prepare(self, request: Request) -> Plan:
        from agentrun_scanner.scan import Scan

        return Scan(request.args, request.cwd).plan()

    def start(self, job: Job) -> Report:
        from agentrun_scanner.scan import Scan

        job.attach(Ref("RunRef", "scanner", f"{job.execution_id}/{job.number}"))
        return Scan(job.args, job.cwd).run(job)


@hookimpl
def agentrun_provider() -> Provider:
    return Scanner()
