"""The command line, variables and files that make `copilot` run one turn unattended."""

import json

from agentrun.plugin import Endpoint, Invocation, Launch, McpServer

HOME = ".copilot"
# Without --trust-folder, it loads none of the repo's hooks, plugins and MCP servers.
_ARGS = ("--output-format", "json", "--allow-all", "--no-ask-user", "--no-auto-update")
#: For each protocol: the CLI's provider type and API, and a model, since it has no default.
_PROVIDERS = {
    "chat": ("openai", "completions", "gpt-5.5"),
    "responses": ("openai", "responses", "gpt-5.5"),
    "messages": ("anthropic", "completions", "claude-sonnet-5-5"),
}
_SUBAGENT_TOOLS = ("task", "read_agent", "list_agents", "write_agent")
_AGENT = "agentrun"


def plan(run: Invocation) -> Launch:
    args, files = list(_ARGS), dict[str, str | bytes]()
    env = {"COPILOT_HOME": f"{run.home}/{HOME}", "COPILOT_OFFLINE": "true"}
    if run.endpoint:
        env |= _provider(run.endpoint, run.model)
    chosen = {"--reasoning-effort": run.effort, "--resume": run.resume}
    args += (f"{flag}={value}" for flag, value in chosen.items() if value)
    if not run.repo_instructions:
        args.append("--no-custom-instructions")
    off = [
        *([] if run.subagents else _SUBAGENT_TOOLS),
        *([] if run.repo_instructions else ["skill"]),
    ]
    if off:
        args.append(f"--excluded-tools={','.join(off)}")
    if run.append_system_prompt:
        # --no-custom-instructions also skips the user's instructions file, but not a custom agent.
        header = f"---\nname: {_AGENT}\ndescription: The main agent\ndisable-model-invocation: true"
        files[f"{HOME}/agents/{_AGENT}.agent.md"] = f"{header}\n---\n{run.append_system_prompt}"
        args.append(f"--agent={_AGENT}")
    if run.mcp_servers:
        servers = {name: _mcp_server(server) for name, server in run.mcp_servers.items()}
        files[f"{HOME}/mcp-config.json"] = json.dumps({"mcpServers": servers})
    for number, image in enumerate(run.images, 1):
        files[f"image-{number}{image.suffix}"] = image.data
        args.append(f"--attachment={run.home}/image-{number}{image.suffix}")
    return Launch(args=(*args, *run.args), env=env, files=files, input=run.prompt_with_schema)


def _provider(endpoint: Endpoint, model: str | None) -> dict[str, str]:
    kind, api, default_model = _PROVIDERS[endpoint.service.protocol]
    return {
        "COPILOT_PROVIDER_TYPE": kind,
        "COPILOT_PROVIDER_WIRE_API": api,
        "COPILOT_PROVIDER_BASE_URL": endpoint.base_url,
        "COPILOT_PROVIDER_API_KEY": endpoint.placeholder,
        "COPILOT_MODEL": model or default_model,
    }


def _mcp_server(server: McpServer) -> dict[str, object]:
    return server.to_dict() | {"type": "http" if server.url else "local", "tools": ["*"]}
