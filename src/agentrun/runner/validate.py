"""Validates a run and reads its inputs. It changes nothing on the host, and starts nothing."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from agentrun._base.secret_values import secrets_of
from agentrun._base.valueclass import valueclass
from agentrun.errors import Rejected, as_rejection
from agentrun.loading.runtimes import check_launch, check_options, load_runtime
from agentrun.network.rules import NetworkPolicy
from agentrun.options.values import Options
from agentrun.plugin import Adapter, Image, Invocation, Launch, McpServer, Runtime
from agentrun.runner.auth.access import ModelAccess
from agentrun.runner.auth.gateway_mode import resolve_gateway_mode
from agentrun.runner.auth.select import choose_access
from agentrun.runner.context import RunContext
from agentrun.runner.inputs import files
from agentrun.runner.output.raw import check_raw
from agentrun.runner.release import reject_old_release
from agentrun.sandbox.policy import NO_MOUNTS, Mounts

if TYPE_CHECKING:
    from agentrun.runner.inputs.output_schema import OutputSchema


@valueclass(kw_only=True)
class ValidRun:
    runtime: Runtime
    prompt: str
    options: Options
    context: RunContext
    #: The CLI's path, and the runtime args that are left for it.
    program: str
    args: tuple[str, ...]
    access: ModelAccess
    network: NetworkPolicy
    images: tuple[Image, ...]
    mcp_servers: Mapping[str, McpServer]
    schema: "OutputSchema | None"


@as_rejection()
def validate_run(
    name: str, prompt: str, options: Options, environ: Mapping[str, str], mounts: Mounts = NO_MOUNTS
) -> ValidRun:
    runtime = load_runtime(name)
    check_options(runtime, options)
    prompt = files.checked_prompt(prompt)
    context = RunContext(options, environ, mounts)
    runtime = resolve_gateway_mode(
        runtime, options, context.outer, context.passed, context.private.keys
    )
    images = tuple(map(files.read_image, options.image))
    servers, schema = {}, None
    if options.mcp_config:
        from agentrun.runner.inputs.mcp import read_mcp_servers

        servers = read_mcp_servers(options.mcp_config)
    if options.output_schema is not None:
        from agentrun.runner.inputs.output_schema import OutputSchema

        schema = OutputSchema(options.output_schema)
    if options.raw:
        check_raw(options.raw)
    if options.resume and not options.session_dir:
        cause = "--resume needs the folder of the session"
        raise Rejected(cause, fix="add --session-dir DIR", option="resume")
    program, args = find_program(runtime, context)
    reject_old_release(runtime, program)
    access = choose_access(runtime, options.replace(cwd=context.cwd_inside), context.outer)
    for secret in context.secrets:
        if secret.name in model_variables(runtime, access, context) - access.env.keys():
            cause = (
                f"--secret {secret.name}: agentrun uses that variable for {runtime.name}'s model"
            )
            fix = "for a key that the agent's tools need, use another name"
            raise Rejected(cause, fix=fix, option="secret")
    context.redactor.add(access.secrets)
    context.redactor.add(
        secret
        for server in servers.values()
        for key, value in {**server.env, **server.headers}.items()
        for secret in secrets_of(key, value.removeprefix("Bearer "))
    )
    return ValidRun(
        runtime=runtime,
        prompt=prompt,
        options=options,
        context=context,
        program=program,
        args=args,
        access=access,
        network=context.network(access.hosts),
        images=images,
        mcp_servers=servers,
        schema=schema,
    )


def model_variables(runtime: Runtime, access: ModelAccess, context: RunContext) -> set[str]:
    """The variables for keys and base URLs that agentrun uses itself, and does not pass on."""
    names = {service.base_url_variable or "" for service in runtime.services}
    names |= {key.variable for service in runtime.services for key in service.keys}
    names |= set(access.withheld)
    if runtime.services or runtime.key_variables:
        names |= context.private.keys
    return names


def plan_launch(run: ValidRun, home: str, tmp: str, gateway_port: int) -> tuple[Adapter, Launch]:
    """Ask a new adapter for the command line. It does no I/O, and may reject the run."""
    options, access = run.options, run.access
    invocation = Invocation(
        prompt=run.prompt,
        cwd=run.context.cwd_inside,
        home=home,
        tmp=tmp,
        endpoint=access.route.endpoint(gateway_port) if access.route else None,
        login=access.signed_in_at,
        limits=access.limits,
        model=access.model,
        effort=None if options.effort == "auto" else options.effort,
        context_window=options.context_window,
        model_settings=access.model_settings,
        images=run.images,
        resume=options.resume,
        subagents=not options.no_subagents,
        repo_instructions=options.repo_instructions,
        append_system_prompt=options.append_system_prompt,
        mcp_servers=run.mcp_servers,
        output_schema=run.schema.schema if run.schema else None,
        web_tools=options.network == "full",
        args=run.args,
    )
    try:
        adapter = run.runtime.adapter()
        check_launch(launch := adapter.plan(invocation))
    except Rejected:
        raise
    except (Exception, SystemExit) as error:
        cause = f"the adapter of {run.runtime.name} is broken ({type(error).__name__}: {error})"
        raise Rejected(cause, fix="update its plugin", failure="incompatible") from error
    if any(run.context.redactor.text(word) != word for word in (run.program, *launch.args)):
        cause = "a runtime argument contains a secret, which other users could see"
        raise Rejected(cause, fix="pass it by --env", option="args")
    return adapter, launch


def find_program(runtime: Runtime, context: RunContext) -> tuple[str, tuple[str, ...]]:
    """The CLI's path, and the runtime args that are left for it."""
    name, args = runtime.executable, context.options.args
    if name is None:
        if not args:
            raise Rejected(f"{runtime.name} needs a command", fix="add `-- COMMAND` at the end")
        name, args = args[0], args[1:]
    if program := context.find(name):
        return program, args
    install = f" (`{runtime.install}`)" if runtime.install else ""
    fix = f"install it{install}, or name its folder with --path"
    raise Rejected(f"{name} is not on PATH", fix=fix, failure="incompatible")
