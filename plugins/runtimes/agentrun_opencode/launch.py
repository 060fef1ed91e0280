"""The command line and private config that make `opencode run` run one turn unattended."""

import json
import re
from pathlib import PurePosixPath
from typing import Any

from agentrun.plugin import Endpoint, Invocation, Launch, McpServer, Rejected
from agentrun_opencode.settings import BUILT_IN, PACKAGES
from agentrun_services import COMPATIBLE, OPENROUTER
from agentrun_services.settings import VERSIONS

DATABASE = ".local/share/opencode/opencode.db"
_CONFIG = ".config/opencode"
# Without a title it would ask a second model for one.
_ARGS = ("run", "--format", "json", "--pure", "--auto", "--title", "agentrun")
_DISABLED = (
    *("PROJECT_CONFIG", "AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"),
    *("CLAUDE_CODE_PROMPT", "CHANNEL_DB"),
)
#: At each start it fetches its plugin kit from npm, unless these say that it has it. Setting npm
#: offline would stop that too, but also the agent's own npm.
_PLUGIN_KIT = {
    f"{_CONFIG}/node_modules/.keep": "",
    f"{_CONFIG}/package-lock.json": json.dumps(
        {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    ),
}
#: The gateway holds a call while it waits out an outage, and has its own deadline on silence.
_NO_TIMEOUTS = {"headerTimeout": 86_400_000, "chunkTimeout": 86_400_000}


def plan(run: Invocation) -> Launch:
    args = [*_ARGS]
    env = {f"OPENCODE_DISABLE_{name}": "1" for name in _DISABLED}
    files: dict[str, str | bytes] = {
        **_PLUGIN_KIT,
        f"{_CONFIG}/opencode.json": _literal(_config(run)),
    }
    prefix = f"{_provider_name(run.endpoint)}/" if run.endpoint else ""
    model = run.model and prefix + run.model
    chosen = {"--model": model, "--variant": run.effort, "--session": run.resume}
    args += (f"{flag}={value}" for flag, value in chosen.items() if value)
    if not run.repo_instructions:
        env["OPENCODE_DISABLE_EXTERNAL_SKILLS"] = "1"
    if run.append_system_prompt:
        files[f"{_CONFIG}/AGENTS.md"] = run.append_system_prompt
    args += run.args  # before --file, which takes a list
    for number, image in enumerate(run.images, 1):
        files[f"image-{number}{image.suffix}"] = image.data
        args.append(f"--file={run.home}/image-{number}{image.suffix}")
    return Launch(args=tuple(args), env=env, files=files, input=run.prompt_with_schema)


def _config(run: Invocation) -> dict[str, Any]:
    config: dict[str, Any] = {
        "share": "disabled",
        "snapshot": False,
        "mcp": {name: _mcp_server(server) for name, server in run.mcp_servers.items()},
    }
    if not run.subagents:
        config["permission"] = {"task": "deny"}
    if run.repo_instructions:
        # The switch that keeps out the repo's config also ends the search for these.
        cwd = PurePosixPath(run.cwd)
        config["instructions"] = [
            str(folder / name)
            for folder in (*reversed(cwd.parents), cwd)
            for name in ("AGENTS.md", "CLAUDE.md")
        ]
    if endpoint := run.endpoint:
        name = _provider_name(endpoint)
        config |= {"enabled_providers": [name], "provider": {name: _provider(endpoint, run)}}
        if run.effort:
            config["agent"] = {"build": {"options": _effort(endpoint, run.effort)}}
    return config


def _provider_name(endpoint: Endpoint) -> str:
    """Under any other name that it knows, opencode would use a client that the gateway lacks."""
    return endpoint.service.name if endpoint.service.name in BUILT_IN else COMPATIBLE.name


def _provider(endpoint: Endpoint, run: Invocation) -> dict[str, object]:
    service = endpoint.service
    # Unlike the services' own SDKs, its clients add no API version to a base URL.
    version = VERSIONS.get(service.protocol, "")
    options = {"baseURL": endpoint.base_url + version, "apiKey": endpoint.placeholder}
    provider: dict[str, object] = {"options": {**options, **_NO_TIMEOUTS}}
    if run.model:
        provider["models"] = {run.model: _model(run)}
    elif run.context_window or service.name not in BUILT_IN:
        raise Rejected(f"opencode needs a model's name here; pass --model {service.name}/MODEL")
    if service.name not in BUILT_IN:
        provider["npm"] = PACKAGES[service.protocol]
    return provider


def _model(run: Invocation) -> dict[str, object]:
    """Declare the model, which may be missing from the catalogue."""
    model = dict(run.model_settings)
    if run.images:  # otherwise opencode silently drops them
        model["modalities"] = {"input": ["text", "image"], "output": ["text"]}
    if window := run.context_window:
        model["limit"] = {"context": window, "output": max(1, min(32_000, window // 4))}
    return model


def _effort(endpoint: Endpoint, effort: str) -> dict[str, object]:
    """Set effort in the service's own field. opencode silently drops an unknown --variant."""
    if endpoint.service.protocol == "messages":
        return {"effort": effort}
    if endpoint.service.protocol == "gemini":
        return {"thinkingConfig": {"thinkingLevel": effort}}
    if endpoint.service == OPENROUTER:
        return {"reasoning": {"effort": effort}}
    return {"reasoningEffort": effort}


def _mcp_server(server: McpServer) -> dict[str, object]:
    if server.url:
        headers = dict(server.headers)
        return {"type": "remote", "url": server.url, "headers": headers, "oauth": False}
    command = [server.command, *server.args]
    return {"type": "local", "command": command, "environment": dict(server.env)}


def _literal(config: object) -> str:
    """JSON in which opencode finds no `{env:NAME}` or `{file:PATH}` to replace."""
    return re.sub(r"\{(?=env:|file:)", r"\\u007b", json.dumps(config))
