"""The command line, variables and files that make `claude` run one turn unattended."""

import json
from collections.abc import Mapping

from agentrun.plugin import Invocation, Launch, Limit, McpServer, Service
from agentrun_services import ANTHROPIC

_ARGS = (
    *("--print", "--output-format", "stream-json", "--input-format", "stream-json", "--verbose"),
    # Load no settings, hooks, skills or MCP servers from the user or the repo.
    *("--dangerously-skip-permissions", "--setting-sources", "", "--strict-mcp-config"),
)
_ENV = {
    "IS_SANDBOX": "1",  # as root it would not start
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    "CLAUDE_CODE_MAX_RETRIES": "2",
}
#: The gateway holds a call while it waits out an outage, and has its own deadline on silence.
_NO_TIMEOUTS = {
    "API_TIMEOUT_MS": "86400000",
    "CLAUDE_STREAM_IDLE_TIMEOUT_MS": "86400000",
    "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS": "86400000",
    "API_FORCE_IDLE_TIMEOUT": "0",
}
#: These need a person or a later turn, and an unattended run has neither.
_ATTENDED_TOOLS = (
    *("AskUserQuestion", "ScheduleWakeup", "Monitor"),
    *("CronCreate", "CronDelete", "CronList"),
)
_LIMITS: Mapping[Limit, str] = {"max_turns": "--max-turns", "max_cost": "--max-budget-usd"}


def plan(run: Invocation) -> Launch:
    args, env, files = list(_ARGS), dict(_ENV), dict[str, str]()
    env["CLAUDE_CODE_TMPDIR"] = run.tmp  # on macOS it ignores TMPDIR, and would write to /tmp
    settings: Mapping[str, object] = {}
    if run.endpoint:
        env |= _NO_TIMEOUTS
        env["ANTHROPIC_BASE_URL"] = run.endpoint.base_url
        key = run.endpoint.key if run.endpoint.key in ANTHROPIC.keys else ANTHROPIC.keys[0]
        env[key.variable] = run.endpoint.placeholder
        if run.endpoint.upstream == ANTHROPIC.base_url:
            env["ENABLE_TOOL_SEARCH"] = "true"  # older releases turn it off for any other base URL
        if not run.web_tools:  # WebFetch would first ask Anthropic, which the proxy refuses
            settings = {"skipWebFetchPreflight": True}
    elif run.login:
        from agentrun_claude_code.login import SETTINGS

        env |= _signed_in(run.login, run.home)
        settings = SETTINGS
    if run.repo_instructions:  # a skill or a plugin can bring hooks
        settings = {**settings, "disableAllHooks": True}
    if settings:
        files["settings.json"] = json.dumps(settings)
        args += ["--settings", f"{run.home}/settings.json"]
    if run.context_window:
        # The first is for a model that claude does not know, and the second for one that it does.
        names = ("CLAUDE_CODE_MAX_CONTEXT_TOKENS", "CLAUDE_CODE_AUTO_COMPACT_WINDOW")
        env |= dict.fromkeys(names, str(run.context_window))
    chosen = {"--model": run.model, "--effort": run.effort, "--resume": run.resume}
    chosen |= {flag: str(run.limits[name]) for name, flag in _LIMITS.items() if name in run.limits}
    args += (word for flag, value in chosen.items() if value for word in (flag, value))
    if run.append_system_prompt:
        files["system-prompt.md"] = run.append_system_prompt
        args += ["--append-system-prompt-file", f"{run.home}/system-prompt.md"]
    if native_schema(run):
        args += ["--json-schema", json.dumps(run.output_schema)]
    # These flags take lists, so without `=` they would consume the runtime args.
    if run.mcp_servers:
        servers = {name: _mcp_server(server) for name, server in run.mcp_servers.items()}
        files["mcp.json"] = json.dumps({"mcpServers": servers})
        args.append(f"--mcp-config={run.home}/mcp.json")
    if run.repo_instructions:
        env["CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"] = "1"
        # It finds AGENTS.md and skills only with the repo's settings, whose `env` would apply too.
        files["instructions/CLAUDE.md"] = f"@{run.cwd}/AGENTS.md\n".replace(" ", "\\ ")
        args += (f"--add-dir={folder}" for folder in (run.cwd, f"{run.home}/instructions"))
        args.append(f"--plugin-dir={run.cwd}/.claude")
    off = [
        *_ATTENDED_TOOLS,
        *([] if run.subagents else ["Agent", "Workflow"]),
        *([] if run.web_tools else ["WebSearch"]),
    ]
    args.append(f"--disallowedTools={','.join(off)}")
    return Launch(args=(*args, *run.args), env=env, files=files, input=_message(run))


def _signed_in(service: Service, home: str) -> dict[str, str]:
    return {
        # On macOS this also keeps it from the user's keychain item.
        "CLAUDE_SECURESTORAGE_CONFIG_DIR": f"{home}/.claude",
        "CLAUDE_CODE_MAX_RETRIES": "4",  # there is no gateway to retry
        **({} if service == ANTHROPIC else {"ANTHROPIC_BASE_URL": service.base_url}),
    }


def native_schema(run: Invocation) -> bool:
    """Whether --json-schema can be used: the schema must be an object, and must fit in argv."""
    schema = run.output_schema
    return bool(schema and schema.get("type") == "object" and len(json.dumps(schema)) < 100_000)


def _message(run: Invocation) -> str:
    prompt = run.prompt if native_schema(run) else run.prompt_with_schema
    images = [
        {
            "type": "image",
            "source": {"type": "base64", "media_type": i.media_type, "data": i.base64},
        }
        for i in run.images
    ]
    # A leading space keeps it from being run as a slash command.
    text = {"type": "text", "text": f" {prompt}" if prompt.startswith("/") else prompt}
    message = {"role": "user", "content": [*images, text]}
    return json.dumps({"type": "user", "message": message}) + "\n"


def _mcp_server(server: McpServer) -> object:
    return server.to_dict() | ({"type": "http"} if server.url else {})
