"""The command line and private settings that make `agy` run one turn unattended."""

import json

from agentrun.plugin import Invocation, Launch, McpServer

HOME = ".gemini/antigravity-cli"
# No `--print`: it takes the prompt as its value. This input format implies print mode.
_ARGS = (
    *("--input-format=stream-json", "--output-format=stream-json"),
    *("--dangerously-skip-permissions", "--disable-slash-commands"),
    "--print-timeout=8760h",  # agentrun has the timeout; older releases stop after 5 minutes
)


def plan(run: Invocation) -> Launch:
    # Without a workspace, its writes can land in a scratch folder.
    args = [*_ARGS, f"--add-dir={run.cwd}"]
    chosen = {"--model": run.model, "--effort": run.effort, "--conversation": run.resume}
    args += (f"{flag}={value}" for flag, value in chosen.items() if value)
    env, files = {"AGY_CLI_DISABLE_AUTO_UPDATE": "true"}, dict[str, str]()
    if run.endpoint:
        files[f"{HOME}/settings.json"] = json.dumps({"modelProvider": "gemini"})
        env["GOOGLE_GEMINI_BASE_URL"] = run.endpoint.base_url
        env["GEMINI_API_KEY"] = run.endpoint.placeholder
    if run.mcp_servers:
        servers = {name: _mcp_server(server) for name, server in run.mcp_servers.items()}
        files[".gemini/config/mcp_config.json"] = json.dumps({"mcpServers": servers})
    prompt = run.prompt_with_schema
    if run.output_schema and run.output_schema.get("type") == "object":
        files["schema.json"], prompt = json.dumps(run.output_schema), run.prompt
        args.append(f"--json-schema={run.home}/schema.json")
    message = json.dumps({"event": "user", "message": {"content": prompt}})
    return Launch(args=(*args, *run.args), env=env, files=files, input=message + "\n")


def _mcp_server(server: McpServer) -> object:
    if server.url:
        return {"serverUrl": server.url, "headers": dict(server.headers)}
    return server.to_dict()
