"""Runs the checks in order. A check that depends on a failed one is skipped."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import takewhile

from agentrun._base.cancel import Flag
from agentrun.doctor import runtime_checks, sandbox_checks
from agentrun.doctor.catalog import Plugin, plugin_named, plugins
from agentrun.doctor.finding import DoctorRow, Finding
from agentrun.doctor.runtime_checks import check_executable, check_turn
from agentrun.doctor.scratch_project import ScratchProject, scratch_project
from agentrun.errors import Rejected
from agentrun.loading.runtimes import check_options
from agentrun.options.settings import Settings
from agentrun.options.values import Options, options_of
from agentrun.runner.context import RunContext
from agentrun.runner.validate import find_program

#: Shown instead of a runtime's name when none is installed, since `exec` uses the sandbox too.
NO_RUNTIME = "exec"


class Doctor:
    """Checks runtimes. Raises `Rejected` for bad options or an unknown runtime or profile."""

    def __init__(
        self,
        names: Sequence[str],
        settings: Settings,
        given: Options,
        environ: Mapping[str, str],
        cancel: Flag,
    ) -> None:
        self._settings, self._given, self._environ, self._cancel = settings, given, environ, cancel
        self._exec_options = settings.resolve("exec", given)
        # Bad options are rejected here, before any row is printed.
        RunContext(self._exec_options, environ).network()
        self._named = bool(names)
        chosen = [(n, plugin_named(settings.profile(n).runtime)) for n in dict.fromkeys(names)]
        self._runtimes = chosen or [(plugin.name, plugin) for plugin in plugins()]
        self.names = [name for name, _ in self._runtimes]
        self._sandbox_findings: dict[str, tuple[Finding, Finding]] = {}

    def rows(self) -> Iterator[DoctorRow]:
        """Run the checks, and yield a row for each. Stop early when cancelled."""
        return takewhile(lambda _: not self._cancel.is_set(), self._rows())

    def _rows(self) -> Iterator[DoctorRow]:
        for name, plugin in self._runtimes:
            try:
                for check, finding in self._check_plugin(name, plugin):
                    yield DoctorRow(name, check, *finding)
            except Rejected as error:
                yield DoctorRow(name, "options", "fail", str(error))
            except Exception as error:
                cause = f"checking {plugin.name} of {plugin.source} raised {error!r}"
                yield DoctorRow(name, "plugin", "fail", f"{cause}; update or uninstall it")
        if not (self._named or self._sandbox_findings):
            sandbox, network = self._check_isolation(self._exec_options)
            yield DoctorRow(NO_RUNTIME, "sandbox", *sandbox)
            yield DoctorRow(NO_RUNTIME, "network", *network)

    def _check_plugin(self, name: str, plugin: Plugin) -> Iterator[tuple[str, Finding]]:
        if not (runtime := plugin.runtime):
            yield "plugin", Finding("fail", plugin.error or "")
            return
        if not (self._named or self._settings.profile(name).enabled):
            yield "options", Finding("skip", "its profile disables it")
            return
        _, options = self._settings.for_agent(name, self._given)
        if not runtime.version_tried:
            yield "plugin", Finding("skip", runtime_checks.UNVERIFIED)
        context = RunContext(options, self._environ)
        try:
            program, _ = find_program(runtime, context)
        except Rejected as error:
            yield "executable", Finding("fail" if self._named else "skip", str(error))
            return
        check_options(runtime, options)
        sandbox, network = self._check_isolation(options)
        # The CLI is never started outside the sandbox that was asked for.
        executable = Finding("skip", f"{program} was not started, since the sandbox failed")
        if sandbox.status != "fail":
            executable = self._in_scratch(options, partial(check_executable, runtime))
        yield "executable", executable
        for needed in runtime.needs:
            yield needed, runtime_checks.check_needed(runtime, needed, context)
        yield "login", runtime_checks.check_login(runtime, context)
        yield "sandbox", sandbox
        yield "network", network
        if executable.status == "ok":
            yield "turn", self._in_scratch(options, partial(check_turn, plugin.name, runtime))
        else:
            yield "turn", Finding("skip", "it needs a working executable and sandbox")

    def _check_isolation(self, options: Options) -> tuple[Finding, Finding]:
        """Check the sandbox and network, once for each set of options: no runtime is involved."""
        key = repr([getattr(options, name) for name in options_of("exec")])
        if key not in self._sandbox_findings:
            try:
                with scratch_project(options, self._environ, self._cancel) as project:
                    sandbox, kind = sandbox_checks.check_sandbox(project)
            except Rejected as error:
                sandbox, kind = Finding("fail", str(error)), "none"
            network = Finding("skip", "only a sandbox enforces the rules")
            if kind != "none":
                network = self._in_scratch(options, sandbox_checks.check_network)
            self._sandbox_findings[key] = sandbox, network
        return self._sandbox_findings[key]

    def _in_scratch(self, options: Options, check: Callable[[ScratchProject], Finding]) -> Finding:
        try:
            with scratch_project(options, self._environ, self._cancel) as project:
                return check(project)
        except Rejected as error:
            return Finding("fail", str(error))
