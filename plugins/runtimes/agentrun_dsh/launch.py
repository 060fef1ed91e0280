"""The command line and profile patch that make `dsh` run one turn unattended."""

import json
from collections.abc import Iterator
from typing import Any

from agentrun.plugin import Invocation, Launch, McpServer, Rejected
from agentrun_dsh.companion import SOURCE

HOME = ".dsh"
_EFFORTS = ("off", "low", "high", "max")
_VISION_MODEL = "deepseek-flash"
_MAX_SERVER_NAME = 32
_OFF = (
    "session-title-llm",  # it makes an extra model call
    "session-telemetry-otel",
    "tool-goal",  # a goal needs later turns, and dsh exits after the first
    # These two would add the session's log and the list of plugins to each request.
    "session-log-deepseek",
    "plugin-package-inventory-deepseek",
)
_SUBAGENTS = (
    *("tool-subagent", "tool-subagent-fork", "tool-subagent-control"),
    *("tool-subagent-list-agents", "tool-workflow"),
)
_REPO_INSTRUCTIONS = ("agent-instructions", "skill-filesystem")


def plan(run: Invocation) -> Launch:
    _check(run)
    images = {f"image-{n}{image.suffix}": image for n, image in enumerate(run.images, 1)}
    companion = {
        "home": f"{run.home}/{HOME}",
        "systemPrompt": run.append_system_prompt,
        "images": [
            {"path": f"{run.home}/{name}", "mediaType": image.media_type}
            for name, image in images.items()
        ],
    }
    added = [
        {"id": "agentrun", "name": "./agentrun.mjs", "config": companion},
        *(_mcp_client(name, server) for name, server in run.mcp_servers.items()),
    ]
    patch = [*_changes(run), {"insert": added}]
    files: dict[str, str | bytes] = {
        **{name: image.data for name, image in images.items()},
        f"{HOME}/agentrun.mjs": SOURCE,
        f"{HOME}/agentrun.yml": json.dumps(patch),  # JSON is YAML
    }
    # In any other mode its own sandbox refuses every command.
    env = {"DSH_HOME": f"{run.home}/{HOME}", "DSH_PERMISSION_MODE": "danger-full-access"}
    if run.endpoint:
        env["DEEPSEEK_API_KEY"] = run.endpoint.placeholder
    # The launcher's flags, such as a user's --patch, must come before those of the profile's app.
    args = ["--profile", "headless", "--patch", f"{run.home}/{HOME}/agentrun.yml", *run.args]
    args += ["--json", *([f"--session-id={run.resume}"] if run.resume else [])]
    return Launch(args=tuple(args), env=env, files=files, input=run.prompt_with_schema)


def _check(run: Invocation) -> None:
    long_names = [name for name in run.mcp_servers if len(name) > _MAX_SERVER_NAME]
    if run.effort and run.effort not in _EFFORTS:
        cause = f"dsh has no --effort {run.effort}; choose one of: {', '.join(_EFFORTS)}"
    elif run.images and run.model not in (None, _VISION_MODEL):
        cause = f"dsh withholds images from {run.model}; pass --model {_VISION_MODEL}"
    elif long_names:
        cause = f"dsh allows an MCP server's name {_MAX_SERVER_NAME} characters; "
        cause += f"shorten {long_names[0]!r}"
    else:
        return
    raise Rejected(cause, failure="incompatible")


def _changes(run: Invocation) -> Iterator[dict[str, Any]]:
    """Each replaces a field of the profile's entry with that id."""
    off = [*_OFF, *(() if run.subagents else _SUBAGENTS)]
    off += () if run.repo_instructions else _REPO_INSTRUCTIONS
    yield from ({"id": id, "disabled": True} for id in off)
    yield {"id": "headless-runner", "inject": ["headlessStartup", "agentrun"]}
    yield {"id": "tool-web", "config": {"search": run.web_tools, "searchTimeoutMs": 60_000}}
    if run.model:
        model = {"provider": "deepseek-official", "model": run.model}
        yield {"id": "agent-default-model", "config": model}
    service: dict[str, Any] = {"retryPolicy": {"mode": "normal", "maxRetries": 2}}
    if run.effort:
        service["reasoningEffort"] = run.effort
    if run.endpoint:
        service["baseURL"] = run.endpoint.base_url
        service["streamIdleTimeoutMs"] = 86_400_000  # the gateway has the deadline
        yield {"id": "web-search-deepseek", "config": {"baseURL": f"{run.endpoint.base_url}/v1"}}
    yield {"id": "llm-deepseek", "config": service}


def _mcp_client(name: str, server: McpServer) -> dict[str, object]:
    transport = "streamable-http" if server.url else "stdio"
    config = {"serverName": name, "transport": transport, **server.to_dict()}
    return {"id": f"agentrun-mcp-{name}", "name": "@deepseek-ai/dsh-mcp-client", "config": config}
