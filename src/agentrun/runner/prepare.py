"""Sets up a valid run: its sandbox, private HOME, session and environment."""

from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from agentrun._base.valueclass import valueclass
from agentrun.errors import as_rejection
from agentrun.plugin import Adapter, Launch
from agentrun.redact import MIN_LENGTH
from agentrun.runner.setup.environment import without
from agentrun.runner.setup.path_policy import ExtraPaths
from agentrun.runner.setup.sandbox_setup import SandboxSetup
from agentrun.runner.validate import ValidRun, plan_launch

if TYPE_CHECKING:
    from agentrun.runner.inputs.sessions import Sessions


@valueclass(kw_only=True)
class PreparedRun(ValidRun):
    """A run whose agent can be started."""

    cleanup: ExitStack
    sandbox_setup: SandboxSetup
    sessions: "Sessions | None"
    adapter: Adapter
    launch: Launch
    env: dict[str, str]
    warnings: list[str]

    @property
    def argv(self) -> tuple[str, ...]:
        return (self.program, *self.launch.args)


@as_rejection()
def set_up_run(run: ValidRun, cleanup: ExitStack) -> PreparedRun:
    """Set up the run's sandbox. Undo steps are added to `cleanup`, even on failure."""
    sessions = _open_sessions(run, cleanup)
    access, route, environ = run.access, run.access.route, run.context.environ
    denied = [*access.files, *access.denied, *access.settings_files]
    denied += [sessions.root] if sessions else []
    if must_check := access.settings_files or (route and (route.key_command or route.backend)):
        from agentrun.runner.auth import trust

        denied += trust.files_to_deny(access, environ)
    paths = ExtraPaths(program=run.program, denied=denied)
    setup = SandboxSetup(run.context, cleanup, paths, run.network)
    if must_check:
        access = trust.trusted(access, setup.policy, environ, confined=setup.confined)
    run = replace(run, access=replace(access, on_secrets=run.context.redactor.add))
    if run.mcp_servers:
        from agentrun.runner.mcp_exits import FILES, logging_exits

        run = replace(run, mcp_servers=logging_exits(run.mcp_servers, setup.sandbox.home))
        setup.scratch.write(FILES)
    sandbox = setup.sandbox
    adapter, launch = plan_launch(run, sandbox.home, sandbox.tmp, sandbox.gateway_port)
    env = _without_credentials(run, setup.env) | dict(run.access.env)
    warnings = [*run.access.warnings, *setup.warnings, *setup.agent_warnings()]
    warnings += (
        f"{name} is not passed on: {run.runtime.name} needs its own value"
        for name, value in launch.env.items()
        if name in run.context.passed and env.get(name, value) != value
    )
    if sessions:
        sessions.restore(setup.scratch.home)
    setup.scratch.write(launch.files)
    return PreparedRun(
        **vars(run),
        cleanup=cleanup,
        sandbox_setup=setup,
        sessions=sessions,
        adapter=adapter,
        launch=launch,
        env=env | dict(launch.env),
        warnings=warnings,
    )


def _open_sessions(run: ValidRun, cleanup: ExitStack) -> "Sessions | None":
    if not run.options.session_dir:
        return None
    from agentrun.runner.inputs.sessions import Sessions

    sessions = Sessions(run.options.session_dir, run.runtime, run.context.cwd, cleanup)
    if run.options.resume:
        sessions.open(run.options.resume)
    sessions.create()
    return sessions


def _without_credentials(run: ValidRun, env: dict[str, str]) -> dict[str, str]:
    """Remove the keys and base URLs that agentrun uses itself."""
    runtime = run.runtime
    names = {service.base_url_variable or "" for service in runtime.services}
    names |= {key.variable for service in runtime.services for key in service.keys}
    names |= set(run.access.withheld)
    if runtime.services or runtime.key_variables:
        names |= run.context.private.keys
    return without(env, names, [each for each in run.access.secrets if len(each) >= MIN_LENGTH])
