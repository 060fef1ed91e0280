"""Sets up a valid run: its sandbox, private HOME, session and environment."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from agentrun._base.secret_values import distinctive
from agentrun._base.text import utf8_bytes
from agentrun._base.valueclass import valueclass
from agentrun.errors import as_rejection
from agentrun.plugin import Adapter, Launch
from agentrun.redact import MIN_LENGTH
from agentrun.runner.inputs.instructions import unread_instructions
from agentrun.runner.setup.environment import without
from agentrun.runner.setup.path_policy import ExtraPaths
from agentrun.runner.setup.sandbox_setup import SandboxSetup
from agentrun.runner.validate import ValidRun, model_variables, plan_launch

if TYPE_CHECKING:
    from agentrun.network.secrets import Interception
    from agentrun.runner.inputs.sessions import Sessions


@valueclass(kw_only=True)
class PreparedRun(ValidRun):
    """A run whose agent can be started."""

    cleanup: ExitStack
    sandbox_setup: SandboxSetup
    interception: "Interception | None"
    sessions: "Sessions | None"
    adapter: Adapter
    launch: Launch
    env: dict[str, str]
    warnings: list[str]
    #: Whether the agent cannot get the model's credential.
    shielded: bool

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
    paths = ExtraPaths(program=run.program, secrets=access.secrets if route else ())
    if must_check := access.settings_files or (route and (route.key_command or route.backend)):
        from agentrun.runner.auth import trust

        denied += trust.files_to_deny(access, environ)
        if route and route.key_command:
            variables = [key.variable for key in route.service.keys]
            sources = trust.key_command_files(access, environ)
            paths = paths._replace(key_sources=sources, key_variables=variables)
    if has_secrets := run.context.secrets or any(s.headers for s in run.mcp_servers.values()):
        from agentrun.runner.setup.secret_setup import mcp_files_to_deny

        denied += mcp_files_to_deny(run.context, run.mcp_servers)
    setup = SandboxSetup(run.context, cleanup, paths._replace(denied=denied), run.network)
    if must_check:
        access = trust.trusted(access, setup.policy, environ, confined=setup.confined)
    run = replace(run, access=replace(access, on_secrets=run.context.redactor.add))
    interception = None
    if has_secrets:
        run, interception = _with_placeholders(run, setup)
    if run.mcp_servers:
        from agentrun.runner.mcp_exits import FILES, logging_exits

        run = replace(run, mcp_servers=logging_exits(run.mcp_servers, setup.sandbox.home))
        setup.scratch.write(FILES)
    sandbox = setup.sandbox
    adapter, launch = plan_launch(run, sandbox.home, sandbox.tmp, sandbox.gateway_port)
    env = _without_credentials(run, setup.env) | dict(run.access.env)
    warnings = [*run.access.warnings, *setup.warnings, *setup.agent_warnings()]
    warnings += unread_instructions(run.runtime, run.options, run.context.cwd)
    named = {*run.context.passed, *(secret.name for secret in run.context.secrets)}
    warnings += (
        f"{name} is not passed on: {run.runtime.name} needs its own value"
        for name, value in launch.env.items()
        if name in named and env.get(name, value) != value
    )
    if is_told := _is_given(paths.secrets, launch):
        warnings.append("the agent gets a key in its prompt or MCP config; take it out there")
    if sessions:
        sessions.restore(setup.scratch.home)
    setup.scratch.write(launch.files)
    return PreparedRun(
        **vars(run),
        cleanup=cleanup,
        sandbox_setup=setup,
        interception=interception,
        sessions=sessions,
        adapter=adapter,
        launch=launch,
        env=env | dict(launch.env),
        warnings=warnings,
        shielded=not is_told and setup.hides(paths.secrets) and run.access.shielded(setup.policy),
    )


def _with_placeholders(run: ValidRun, setup: SandboxSetup) -> tuple[ValidRun, "Interception"]:
    """Replace the secrets in all that the agent is given."""
    from agentrun.runner.setup.secret_setup import SecretSetup

    secrets = SecretSetup(run.context, setup, run.mcp_servers)
    instructions = run.options.append_system_prompt
    return replace(
        run,
        prompt=secrets.hide(run.prompt),
        options=run.options.replace(
            append_system_prompt=instructions and secrets.hide(instructions)
        ),
        mcp_servers=secrets.mcp_servers,
        access=replace(run.access, env=secrets.hide_in(run.access.env)),
    ), secrets.interception


def _open_sessions(run: ValidRun, cleanup: ExitStack) -> "Sessions | None":
    if not run.options.session_dir:
        return None
    from agentrun.runner.inputs.sessions import Sessions

    sessions = Sessions(run.options.session_dir, run.runtime, run.context.cwd_inside, cleanup)
    if run.options.resume:
        sessions.open(run.options.resume)
    sessions.create()
    return sessions


def _is_given(secrets: Sequence[str], launch: Launch) -> bool:
    texts = (launch.input, *launch.env.values(), *launch.files.values())
    given = [utf8_bytes(text) if isinstance(text, str) else text for text in texts]
    return any(utf8_bytes(secret) in data for secret in distinctive(secrets) for data in given)


def _without_credentials(run: ValidRun, env: dict[str, str]) -> dict[str, str]:
    """Remove the keys and base URLs that agentrun uses itself."""
    names = model_variables(run.runtime, run.access, run.context)
    return without(env, names, [each for each in run.access.secrets if len(each) >= MIN_LENGTH])
