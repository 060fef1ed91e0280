"""Runs the chosen scenarios with the chosen runtimes, one case at a time."""

import os
import platform
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from acceptance import runtime as runtimes
from acceptance.case import Case, Setting
from acceptance.isolation import isolate
from acceptance.options import Options, parse
from acceptance.report import Report
from acceptance.runtime import EVERYBODY, NOBODY, Runtime
from acceptance.scenarios import CONCURRENT, GATE, MIXED, USUAL, Scenario
from acceptance.verdict import Failed, Refused, Skipped

_ONLY_THE_SANDBOX = "no namespace to be had; only agentrun's sandbox confines the CLIs"


def main(argv: Sequence[str]) -> int:
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    try:
        return _Suite(parse(argv, list(USUAL), list(CONCURRENT))).run()
    except Refused as error:
        print(f"accept: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


class _Suite:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._network = _network(options)
        native = "seatbelt" if sys.platform == "darwin" else "bubblewrap"
        native = options.backend.get("AGENTRUN_SANDBOX_BACKEND", native)
        self._setting = Setting(
            options,
            runtimes=[],
            may_run_open=self._network != _ONLY_THE_SANDBOX,
            sandbox="none" if options.sandbox == "off" else native,
        )
        self._chosen = runtimes.chosen(self._ask("runtimes", "--json"), options)
        self._setting.runtimes = [each for each in self._chosen if not self._obstacle(each)]
        if not (self._setting.runtimes or options.runtimes):
            raise Refused("no agent CLI is on PATH; install one (`agentrun runtimes` says how)")
        self._report = Report(options.out, options.label)

    def run(self) -> int:
        remark = "; the suite did not run to its end"
        try:
            self._describe_machine()
            # Where only the sandbox keeps the CLIs from the network, it must be checked first.
            if self._case(GATE, USUAL[GATE], NOBODY) or self._setting.may_run_open:
                self._matrix()
                remark = ""
        finally:
            self._report.close(remark)
        return int(bool(self._report.counts["fail"]))

    def _matrix(self) -> None:
        only = self._options.only or USUAL
        scenarios = {n: s for n, s in (USUAL | CONCURRENT).items() if n in only and n != GATE}
        mixed = scenarios.pop(MIXED, None)
        for runtime in self._chosen:
            if obstacle := self._obstacle(runtime):
                result = "fail" if self._options.runtimes else "skip"
                self._report.add("all", runtime.name, result, obstacle)
                continue
            self._describe(runtime)
            for name, scenario in scenarios.items():
                self._case(name, scenario, runtime)
        if mixed:
            self._case(MIXED, mixed, EVERYBODY)

    def _obstacle(self, runtime: Runtime) -> str | None:
        if not runtime.facts["path"]:
            return f"{runtime.facts['executable']} is not on PATH"
        if not (self._options.real or (runtime.service and runtime.facts["verified"])):
            return "the scripted model has never driven it; use --real"
        return None

    def _case(self, name: str, scenario: Scenario, runtime: Runtime) -> bool:
        record = self._report.record_of(name, runtime.name)
        with closing(Case(self._setting, runtime, record)) as case:
            try:
                result, note = "pass", scenario(case)
                case.check_afterwards()
            except Skipped as reason:
                result, note = "skip", str(reason)
            except Failed as cause:
                result, note = "fail", str(cause)
            except (LookupError, TypeError, ValueError, AttributeError, OSError) as error:
                result, note = "fail", f"its output or files could not be read: {error!r}"
        if self._options.real and not case.real and result != "skip":
            note += " (scripted)"
        self._report.add(name, runtime.name, result, note)
        return result == "pass"

    def _describe_machine(self) -> None:
        options, fact = self._options, self._report.fact
        fact("agentrun", f"{self._ask('--version').strip()} ({options.agentrun})")
        fact("system", f"{platform.platform()}, Python {platform.python_version()}")
        bwrap = shutil.which("bwrap", path=options.path)
        fact("bwrap", self._output([bwrap, "--version"]) if bwrap else "not on PATH")
        fact("sandbox", " ".join((options.sandbox, *map("=".join, options.backend.items()))))
        fact("model", "your accounts" if options.real else "scripted")
        fact("network", self._network)
        print(f"network: {self._network}", flush=True)

    def _describe(self, runtime: Runtime) -> None:
        sandbox = ("--sandbox", self._options.sandbox)
        ask = 'DSH_HOME=$HOME exec "$0" --version'  # without it, dsh answers nothing
        program = runtime.facts["path"]
        shown = ("--path", str(Path(program).resolve().parent))  # it may be in a hidden folder
        version = self._ask("exec", *sandbox, *shown, "--", "sh", "-c", ask, program)
        self._report.fact(runtime.name, version)
        script = () if self._options.real else ("--script", "demo")
        plan = self._ask(*runtime.args, *sandbox, *script, "--prompt", "Hello.", "--dry-run")
        self._report.fact(f"{runtime.name} --dry-run", plan)

    def _ask(self, *args: str) -> str:
        return self._output([self._options.agentrun, *args])

    def _output(self, argv: list[str]) -> str:
        with closing(Case(self._setting, NOBODY, Path(os.devnull))) as case:
            return case.ask(argv)


def _network(options: Options) -> str:
    if options.real:
        return "this machine's"
    if found := isolate():
        return found
    if options.isolated:
        return "this machine's, which --isolated says leads nowhere"
    if options.sandbox == "on":
        return _ONLY_THE_SANDBOX
    raise Refused(
        f"with --sandbox {options.sandbox} real CLIs would have this machine's network, since no "
        "network namespace can be made here; cut the machine off, and pass --isolated"
    )
