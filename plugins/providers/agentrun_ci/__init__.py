"""The `ci` provider: commands in the sandbox, one after another until one fails."""

import argparse
import os
import time
from collections.abc import Mapping, Sequence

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
    hookimpl,
)
from agentrun.work.sandbox import Sandbox, describe_exit, sandbox_parser, shell_command
from agentrun_ci import junit


class Pipeline:
    def __init__(self, args: Sequence[str], folder: str) -> None:
        parser = sandbox_parser("ci", "[options] (--check CMD)... | COMMAND...")
        parser.add_argument(
            "--check", action="append", default=[], metavar="CMD", help="a shell command (repeats)"
        )
        parser.add_argument(
            "--junit",
            action="append",
            default=[],
            metavar="FILE",
            help="keep this report, which a command writes (repeats)",
        )
        parser.add_argument("command", nargs=argparse.REMAINDER, help="one command, word by word")
        flags = parser.parse(args)
        self._sandbox = Sandbox(flags, folder)
        self._reports = [self._sandbox.output_file(name) for name in flags.junit]
        self._checks = list(map(shell_command, flags.check))
        if words := flags.command[flags.command[:1] == ["--"] :]:
            self._checks.append(self._command(words))
        if not self._checks:
            parser.error("ci needs a command, or a --check for each of several")

    def plan(self) -> Plan:
        self._sandbox.check()
        label = ", ".join(map(self._sandbox.label, self._checks))
        return Plan(label, [Ref.of_folder("ci", self._sandbox.cwd)])

    def run(self, job: Job) -> Report:
        cases: list[junit.Case] = []
        report = Report("succeeded", f"{len(self._checks)} of {len(self._checks)} passed")
        for number, argv in enumerate(self._checks, 1):
            name = f"check {number} ({self._sandbox.label(argv)})"
            if report.state == "succeeded" and job.cancelled.is_set():
                report = Report("cancelled", f"before {name}")
            if report.state != "succeeded":
                cases.append(junit.Case(name, skipped=True))
                continue
            log, began = job.folder / f"check-{number}.log", time.monotonic()
            job.attach(Ref.of_file("ci", log))
            executed = self._sandbox.run(job, argv, log)
            failure = None if executed.status == "finished" else describe_exit(executed)
            cases.append(junit.Case(name, time.monotonic() - began, failure, log))
            if failure:
                stopped = executed.status == "interrupted"
                report = Report("cancelled" if stopped else "failed", f"{name} {failure}")
        junit.write(job.folder / "junit.xml", cases)
        job.attach(Ref.of_file("ci", job.folder / "junit.xml", format="junit"))
        self._keep_reports(job)
        return report

    def _command(self, words: list[str]) -> list[str]:
        """One word that names no program is a line for the shell."""
        if self._sandbox.find(words[0]):
            return words
        if len(words) == 1:
            return shell_command(words[0])
        raise Rejected(
            f"cannot run {words[0].partition('=')[0][:80]!r}: no such program; "
            "give each shell command as a --check"
        )

    def _keep_reports(self, job: Job) -> None:
        for number, expected in enumerate(self._reports, 1):
            target = job.folder / f"{number}-{os.path.basename(expected.path)[-50:]}"
            try:
                expected.copy_to(target)
            except Rejected as error:
                job.say(f"agentrun: {error}")
            else:
                job.attach(Ref.of_file("ci", target, format="junit"))


class Ci(Provider):
    summary = "commands in the sandbox, with logs and JUnit"

    def capabilities(self) -> Mapping[Operation, Support]:
        return {"cancel": "supported", "stream": "supported"}

    def prepare(self, request: Request) -> Plan:
        return Pipeline(request.args, request.cwd).plan()

    def start(self, job: Job) -> Report:
        job.attach(Ref("RunRef", "ci", f"{job.execution_id}/{job.number}"))
        return Pipeline(job.args, job.cwd).run(job)


@hookimpl
def agentrun_provider() -> Provider:
    return Ci()
