"""The `scanner` provider: bandit, or any command that writes SARIF, in the sandbox.

A scan passes only on a complete SARIF log with nothing at or above the chosen level.
"""

import os
import shutil
import sys
from collections import Counter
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
    one_line,
    read_text,
)
from agentrun.work.sandbox import Sandbox, describe_exit, sandbox_parser, shell_command
from agentrun_scanner import sarif

#: The lowest level that fails, by SARIF's names and by bandit's.
_THRESHOLDS = {"note": 0, "warning": 1, "error": 2, "low": 0, "medium": 1, "high": 2, "never": 3}
#: Third-party code. bandit's default list would also skip any path that contains `.git`.
_NOT_SCANNED = (".git", ".venv", "venv", ".tox", ".nox", ".eggs", "node_modules")
_MAX_LISTED = 200
_MAX_SARIF_BYTES = 128 << 20  # redaction can make a 64 MiB file longer


class Scan:
    def __init__(self, args: Sequence[str], folder: str) -> None:
        parser = sandbox_parser("scanner", "[options] [PATH... | --command CMD]")
        parser.add_argument("paths", nargs="*", metavar="PATH", help="for bandit (default: .)")
        parser.add_argument(
            "--fail-on",
            type=str.lower,
            choices=_THRESHOLDS,
            default="warning",
            help="the lowest level that fails the scan (default: warning)",
        )
        parser.add_argument("--command", metavar="CMD", help="a shell command in place of bandit")
        parser.add_argument("--sarif", metavar="FILE", help="where it writes (default: stdout)")
        flags = parser.parse(args)
        if flags.paths if flags.command is not None else flags.sarif:
            parser.error("PATH is for bandit, and --sarif is for a --command")
        self._sandbox = Sandbox(flags, folder)
        self._failing = sarif.LEVELS[_THRESHOLDS[flags.fail_on] :]
        self._file = self._sandbox.output_file(flags.sarif) if flags.sarif else None
        line = flags.command
        self._argv = self._bandit(flags.paths or ["."]) if line is None else shell_command(line)

    def plan(self) -> Plan:
        self._sandbox.check()
        label = self._sandbox.label(self._argv)
        return Plan(label, [Ref.of_folder("scanner", self._sandbox.cwd)])

    def run(self, job: Job) -> Report:
        path = job.folder / "scan.sarif"
        executed = self._sandbox.run(job, self._argv, job.log, None if self._file else path)
        ending = f"the scanner {describe_exit(executed)}"
        if executed.status in ("interrupted", "timeout", "limit"):
            return Report("cancelled" if executed.status == "interrupted" else "failed", ending)
        try:
            if self._file:
                self._file.copy_to(path)
            scanned = sarif.read(read_text(path, "the SARIF log", _MAX_SARIF_BYTES))
        except Rejected as error:
            job.say(f"agentrun: {error}")
            return Report("failed", f"{ending} and gave no valid SARIF")
        job.attach(Ref.of_file("scanner", path, format="sarif"))
        for line in [*scanned.errors, *map(str, scanned.findings)][:_MAX_LISTED]:
            job.say(one_line(line))
        counts = Counter(finding.level for finding in scanned.findings)
        found = ", ".join(f"{counts[level]} {level}" for level in reversed(sarif.LEVELS))
        if scanned.errors:
            return Report("failed", f"the scan is incomplete; {found}")
        # Many scanners exit with an error when they find something. That is a real error only if
        # there are no findings, or after a signal.
        if executed.exit_code > 128 or (executed.exit_code and not counts):
            return Report("failed", f"{ending}; {found}")
        return Report("failed" if counts.keys() & self._failing else "succeeded", found)

    def _bandit(self, paths: Sequence[str]) -> list[str]:
        own_folder = os.path.dirname(sys.executable)
        program = self._sandbox.find("bandit") or shutil.which("bandit", path=own_folder)
        if not program:
            raise Rejected(
                "bandit is not on PATH; install it (`pipx install 'bandit[sarif]'`), "
                "or give another scanner as --command"
            )
        for path in paths:
            if not os.path.exists(os.path.join(self._sandbox.cwd, path)):
                raise Rejected(f"there is no {path} to scan in {self._sandbox.cwd}; check the path")
        excluded = ",".join(f"*/{name}/*" for name in _NOT_SCANNED)
        # Prefix `./`, so that the patterns match and no path is read as a flag.
        targets = [os.path.join(".", path) for path in paths]
        return [program, "-q", "-r", "-f", "sarif", "--exit-zero", "-x", excluded, *targets]


class Scanner(Provider):
    summary = "bandit, or any command that writes SARIF, in the sandbox"

    def capabilities(self) -> Mapping[Operation, Support]:
        return {"cancel": "supported", "stream": "supported"}

    def prepare(self, request: Request) -> Plan:
        return Scan(request.args, request.cwd).plan()

    def start(self, job: Job) -> Report:
        job.attach(Ref("RunRef", "scanner", f"{job.execution_id}/{job.number}"))
        return Scan(job.args, job.cwd).run(job)


@hookimpl
def agentrun_provider() -> Provider:
    return Scanner()
