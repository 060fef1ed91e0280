"""Takes a request to the point where its agent can start: all is checked, read and in place."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING

from agentrun.errors import Rejected, as_rejection
from agentrun.loading.runtimes import check_launch, check_options, load_runtime
from agentrun.options.values import Options
from agentrun.plugin import Invocation, Launch, Runtime
from agentrun.redact import MIN_LENGTH, names_a_secret
from agentrun.runner.auth.gateway_mode import resolve_gateway_mode
from agentrun.runner.auth.select import choose_access
from agentrun.runner.inputs import files
from agentrun.runner.output.raw import check_raw
from agentrun.runner.setup.environment import without
from agentrun.runner.setup.path_policy import ExtraPaths
from agentrun.runner.setup.sandbox_setup import RunContext, SandboxSetup

if TYPE_CHECKING:
    from agentrun.runner.inputs.output_schema import OutputSchema
    from agentrun.runner.inputs.sessions import Sessions


class PreparedRun:
    """Raises `Rejected`. `cleanup` gets all that must be undone, in either case."""

    @as_rejection()
    def __init__(
        self,
        name: str,
        prompt: str,
        request: Options,
        environ: Mapping[str, str],
        cleanup: ExitStack,
    ) -> None:
        self.request = request
        self.cleanup = cleanup
        runtime = load_runtime(name)
        check_options(runtime, request)
        self.prompt = files.checked_prompt(prompt)
        self.context = context = RunContext(request, environ)
        self.runtime = runtime = resolve_gateway_mode(
            runtime, request, context.outer, context.passed, context.private.keys
        )
        images = tuple(map(files.read_image, request.image))
        servers = files.read_mcp_servers(request.mcp_config) if request.mcp_config else {}
        if request.raw:
            check_raw(request.raw)
        self.schema = self._schema()
        self.sessions = self._sessions()
        program, args = find_program(runtime, context)
        self.access = access = choose_access(runtime, request, context.outer)
        context.redactor.add(access.secrets)
        context.redactor.add(
            value.removeprefix("Bearer ")
            for server in servers.values()
            for key, value in {**server.env, **server.headers}.items()
            if names_a_secret(key) or key.lower() == "authorization"
        )

        if self.sessions:
            self.sessions.create()
        denied = [*access.files, *([self.sessions.root] if self.sessions else [])]
        needs = ExtraPaths(program=program, denied=denied)
        self.sandbox_setup = SandboxSetup(context, cleanup, needs, access.hosts)
        sandbox = self.sandbox_setup.sandbox
        self.warnings = [
            *access.warnings,
            *self.sandbox_setup.warnings,
            *self.sandbox_setup.surprises(),
        ]
        self.launch = self._plan(
            Invocation(
                prompt=self.prompt,
                cwd=context.cwd,
                home=sandbox.home,
                endpoint=access.route.endpoint(sandbox.gateway_port) if access.route else None,
                login=access.signed_in_at,
                limits=access.limits,
                model=access.model,
                effort=None if request.effort == "auto" else request.effort,
                images=images,
                resume=request.resume,
                subagents=not request.no_subagents,
                repo_instructions=request.repo_instructions,
                append_system_prompt=request.append_system_prompt,
                mcp_servers=servers,
                output_schema=self.schema.schema if self.schema else None,
                web_tools=request.network == "full",
                args=args,
            )
        )
        self.argv = (program, *self.launch.args)
        self.env = self._environment()
        if any(context.redactor.text(word) != word for word in self.argv):
            raise Rejected("a runtime argument holds a secret, for all to see; pass it by --env")
        if self.sessions:
            self.sessions.restore(self.sandbox_setup.scratch.home)
        self.sandbox_setup.scratch.write(self.launch.files)

    def _schema(self) -> "OutputSchema | None":
        if self.request.output_schema is None:
            return None
        from agentrun.runner.inputs.output_schema import OutputSchema

        return OutputSchema(self.request.output_schema)

    def _sessions(self) -> "Sessions | None":
        request = self.request
        if not request.session_dir:
            if request.resume:
                raise Rejected("--resume needs the folder that holds it; add --session-dir DIR")
            return None
        from agentrun.runner.inputs.sessions import Sessions

        sessions = Sessions(request.session_dir, self.runtime, self.context.cwd, self.cleanup)
        if request.resume:
            sessions.open(request.resume)
        return sessions

    def _plan(self, invocation: Invocation) -> Launch:
        try:
            self.adapter = self.runtime.adapter()
            launch = self.adapter.plan(invocation)
            check_launch(launch)
        except Rejected:
            raise
        except (Exception, SystemExit) as error:
            raise Rejected(
                f"the adapter of {self.runtime.name} is broken ({type(error).__name__}: {error}); "
                "update its plugin",
                failure="incompatible",
            ) from error
        return launch

    def _environment(self) -> dict[str, str]:
        env, runtime = self.sandbox_setup.env, self.runtime
        consumed = {service.base_url_variable or "" for service in runtime.services}
        consumed |= {key.variable for service in runtime.services for key in service.keys}
        if runtime.services or runtime.key_variables:
            consumed |= self.context.private.keys
        secrets = [secret for secret in self.access.secrets if len(secret) >= MIN_LENGTH]
        env = without(env, consumed, secrets) | dict(self.access.env)
        for name, value in self.launch.env.items():
            if name in self.context.passed and env.get(name, value) != value:
                self.warnings.append(f"{name} is not passed on: {runtime.name} needs its own value")
        return env | dict(self.launch.env)


def find_program(runtime: Runtime, context: RunContext) -> tuple[str, tuple[str, ...]]:
    """The CLI's path, and the runtime args that are left for it."""
    name, args = runtime.executable, context.request.args
    if name is None:
        if not args:
            raise Rejected(f"{runtime.name} needs a command; add `-- COMMAND` at the end")
        name, args = args[0], args[1:]
    if program := context.find(name):
        return program, args
    install = f" (`{runtime.install}`)" if runtime.install else ""
    raise Rejected(
        f"{name} is not on PATH; install it{install}, or name its folder with --path",
        failure="incompatible",
    )
