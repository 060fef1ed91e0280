"""The command line and private files that make `cursor-agent` run one turn unattended."""

import json

from agentrun.plugin import Invocation, Launch

HOME = ".cursor"
_ARGS = ("--print", "--output-format", "stream-json", "--force", "--trust", "--sandbox", "disabled")


def plan(run: Invocation) -> Launch:
    args, files = [*_ARGS, "--workspace", run.cwd], dict[str, str]()
    chosen = {"--model": run.model, "--resume": run.resume}
    args += (word for flag, value in chosen.items() if value for word in (flag, value))
    if run.mcp_servers:
        servers = {name: server.to_dict() for name, server in run.mcp_servers.items()}
        files[f"{HOME}/mcp.json"] = json.dumps({"mcpServers": servers})
        args.append("--approve-mcps")
    prompt = run.prompt_with_schema
    if prompt.lstrip().startswith("/"):  # or it could be taken for a command or a skill
        prompt = f"\N{WORD JOINER}{prompt}"
    env = {"CURSOR_CONFIG_DIR": f"{run.home}/{HOME}", "NO_OPEN_BROWSER": "1"}
    return Launch(args=(*args, *run.args), env=env, files=files, input=prompt)
