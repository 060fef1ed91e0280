"""Runs the checks in order. One that an earlier failure makes meaningless is a skip."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from agentrun._base.cancel import Flag
from agentrun.doctor import runtime_checks, sandbox_checks
from agentrun.doctor.catalog import Plugin, plugin_named, plugins
from agentrun.doctor.finding import DoctorRow, Finding
from agentrun.doctor.scratch_project import ScratchProject, scratch_project
from agentrun.errors import Rejected
from agentrun.loading.runtimes import check_options
from agentrun.network.rules import NetworkPolicy
from agentrun.options.settings import Settings
from agentrun.options.values import Options, options_of
from agentrun.plugin import Runtime
from agentrun.runner.context import RunContext
from agentrun.runner.validate import find_program

#: In the place of a runtime's name when there is none to check: the sandbox serves `exec` too.
NO_RUNTIME = "exec"
Findings = Iterator[tuple[str, Finding]]


class Doctor:
    """Raises `Rejected` for bad options, and for a name that is no runtime or profile."""

    def __init__(
        self,
        names: Sequence[str],
        settings: Settings,
        given: Options,
        environ: Mapping[str, str],
        cancel: Flag,
    ) -> None:
        self._settings, self._given, self._environ, self._cancel = settings, given, environ, cancel
        self._plain = settings.resolve("exec", given)
        NetworkPolicy.of(self._plain.network, self._plain.allow_host)
        RunContext(self._plain, environ)
        self._named = bool(names)
        chosen = [(n, plugin_named(settings.profile(n).runtime)) for n in dict.fromkeys(names)]
        self._runtimes = chosen or [(plugin.name, plugin) for plugin in plugins()]
        self._walls: dict[str, tuple[Finding, Finding]] = {}

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self._runtimes]

    def rows(self) -> Iterator[DoctorRow]:
        """Ends early if it is cancelled."""
        for name, check, finding in self._all():
            if self._cancel.is_set():
                return
            yield DoctorRow(name, check, *finding)

    def _all(self) -> Iterator[tuple[str, str, Finding]]:
        for name, plugin in self._runtimes:
            try:
                yield from ((name, *found) for found in self._examine(name, plugin))
            except Rejected as error:
                yield name, "options", Finding("fail", str(error))
            except Exception as error:
                cause = f"checking {plugin.name} of {plugin.source} raised {error!r}"
                yield name, "plugin", Finding("fail", f"{cause}; update or uninstall it")
        if not (self._named or self._walls):
            sandbox, network = self._check_walls(self._plain)
            yield from ((NO_RUNTIME, "sandbox", sandbox), (NO_RUNTIME, "network", network))

    def _examine(self, name: str, plugin: Plugin) -> Findings:
        if not (runtime := plugin.runtime):
            yield "plugin", Finding("fail", plugin.error or "")
            return
        if not (self._named or self._settings.profile(name).enabled):
            yield "options", Finding("skip", "its profile disables it")
            return
        _, request = self._settings.for_agent(name, self._given)
        if not runtime.version_tried:
            yield "plugin", Finding("skip", runtime_checks.UNVERIFIED)
        context = RunContext(request, self._environ)
        try:
            program, _ = find_program(runtime, context)
        except Rejected as error:
            yield "executable", Finding("fail" if self._named else "skip", str(error))
            return
        check_options(runtime, request)
        yield from self._installed(plugin.name, runtime, program, context)

    def _installed(
        self, name: str, runtime: Runtime, program: str, context: RunContext
    ) -> Findings:
        request = context.request
        sandbox, network = self._check_walls(request)
        # The CLI is never started outside the sandbox that was asked for.
        executable = Finding("skip", f"{program} was not started, since the sandbox failed")
        if sandbox.status != "fail":
            executable = self._on_bench(request, partial(runtime_checks.check_executable, runtime))
        yield "executable", executable
        for needed in runtime.needs:
            yield needed, runtime_checks.check_needed(runtime, needed, context)
        yield "login", _caught(partial(runtime_checks.check_login, runtime, request, self._environ))
        yield "sandbox", sandbox
        yield "network", network
        if executable.status == "ok":
            yield "turn", self._on_bench(request, partial(runtime_checks.check_turn, name, runtime))
        else:
            yield "turn", Finding("skip", "it needs a working executable and sandbox")

    def _check_walls(self, request: Options) -> tuple[Finding, Finding]:
        """They do not depend on the runtime, so each set of options is tried once."""
        key = repr([getattr(request, name) for name in options_of("exec")])
        if key not in self._walls:
            try:
                with scratch_project(request, self._environ, self._cancel) as project:
                    sandbox, kind = sandbox_checks.check_sandbox(project)
            except Rejected as error:
                sandbox, kind = Finding("fail", str(error)), "none"
            network = Finding("skip", "only a sandbox enforces the rules")
            if kind != "none":
                network = self._on_bench(request, sandbox_checks.check_network)
            self._walls[key] = sandbox, network
        return self._walls[key]

    def _on_bench(self, request: Options, check: Callable[[ScratchProject], Finding]) -> Finding:
        def on_bench() -> Finding:
            with scratch_project(request, self._environ, self._cancel) as project:
                return check(project)

        return _caught(on_bench)


def _caught(check: Callable[[], Finding]) -> Finding:
    try:
        return check()
    except Rejected as error:
        return Finding("fail", str(error))
