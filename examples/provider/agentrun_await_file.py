"""A Work provider that waits for a file, such as one that another team's job delivers.

    agentrun work start WORK await-file -- PATH [SECONDS]

No process waits. `start` notes what to look for, and `observe` looks.
"""

import time
from collections.abc import Mapping
from pathlib import Path

from agentrun.plugin.provider import (
    Job,
    Operation,
    Plan,
    Provider,
    Ref,
    Rejected,
    Report,
    Request,
    Support,
    Turn,
    hookimpl,
    read_note,
    write_note,
)


class AwaitFile(Provider):
    summary = "waits for a file to appear"

    def capabilities(self) -> Mapping[Operation, Support]:
        return {"cancel": "supported"}

    def prepare(self, request: Request) -> Plan:
        match request.args:
            case [path]:
                return Plan(label=path, args=[path, "86400"])
            case [path, seconds] if seconds.isdecimal():
                return Plan(label=path)
        raise Rejected("await-file takes PATH [SECONDS]; give them after --")

    def start(self, job: Job) -> Report:
        path, seconds = job.args
        wanted = {"path": str(Path(job.cwd, path)), "deadline": time.time() + float(seconds)}
        write_note(job.folder / "wanted.json", wanted)
        job.attach(Ref("RunRef", "await-file", job.execution_id))
        return self.observe(job)

    def observe(self, turn: Turn) -> Report:
        if not (wanted := read_note(turn.folder / "wanted.json")):
            return Report("unknown", "it never began to wait")
        if (path := Path(wanted["path"])).exists():
            return Report("succeeded", refs=[Ref.of_file("await-file", path)])
        if time.time() >= wanted["deadline"]:
            return Report("failed", "the file did not come in time")
        return Report("active")

    def cancel(self, turn: Turn) -> Report:
        report = self.observe(turn)
        return Report("cancelled") if report.state == "active" else report


@hookimpl
def agentrun_provider() -> Provider:
    return AwaitFile()
