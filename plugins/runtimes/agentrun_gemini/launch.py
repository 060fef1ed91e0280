"""The command line and private settings that make `gemini` run one turn unattended."""

import json
from collections.abc import Mapping
from typing import Any

import tomli_w

from agentrun.plugin import Invocation, Launch, McpServer
from agentrun_gemini import prompt

SESSION_PATHS = (".gemini/tmp", ".gemini/projects.json")
# --skip-trust takes effect after the settings are read, so the repo's stay out. A folder that is
# trusted in any other way, or a relaunch, would let them in; an untrusted one allows no git.
_ARGS = (
    *("--output-format", "stream-json", "--approval-mode", "yolo", "--skip-trust"),
    "--extensions=none",
)
_ENV = {"GEMINI_CLI_NO_RELAUNCH": "true", "GEMINI_SANDBOX": "false"}


def plan(run: Invocation) -> Launch:
    input, files = prompt.delivery(run)
    files[".gemini/settings.json"] = json.dumps(_settings(run))
    if run.append_system_prompt:
        files[".gemini/GEMINI.md"] = run.append_system_prompt
    off = [] if run.subagents else ["invoke_agent"]
    off += [] if run.web_tools else ["google_web_search"]
    if off:
        rule = {"toolName": off, "decision": "deny", "priority": 999}
        files[".gemini/policies/agentrun.toml"] = tomli_w.dumps({"rule": [rule]})
    env = dict(_ENV)
    if run.endpoint:
        env["GOOGLE_GEMINI_BASE_URL"] = run.endpoint.base_url
        env["GEMINI_API_KEY"] = run.endpoint.placeholder
    chosen = {"--model": run.model, "--resume": run.resume}
    args = (f"{flag}={value}" for flag, value in chosen.items() if value)
    return Launch(args=(*_ARGS, *args, *run.args), env=env, files=files, input=input)


def _settings(run: Invocation) -> dict[str, Any]:
    settings: dict[str, Any] = {
        # Its own check of the key, which useExternal skips, would load the repo's .gemini/.env.
        "security": {"auth": {"selectedType": "gemini-api-key", "useExternal": True}},
        "advanced": {"ignoreLocalEnv": True},
        "ui": {"showCompatibilityWarnings": False},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {
            "enableAutoUpdate": False,
            "enableAutoUpdateNotification": False,
            "maxAttempts": 3,
            "plan": {"enabled": False},  # nobody is there to approve one
            "sessionRetention": {"enabled": False},
        },
        # The CLI's current Pro model. Its `auto` spends a call on choosing one for each prompt.
        "model": {"name": "pro", "requestTimeoutMs": 86_400_000},  # the gateway has the deadline
        "hooksConfig": {"enabled": False},
        "skills": {"enabled": run.repo_instructions},
        "experimental": {"enableAgents": run.subagents, "directWebFetch": not run.web_tools},
        "context": {
            "fileName": ["GEMINI.md", *(["AGENTS.md"] if run.repo_instructions else [])],
            "importFormat": "flat",  # the default replaces each @word in the system prompt
            "includeDirectories": [f"~/{prompt.IMAGES}"] if run.images else [],
        },
        "mcpServers": {name: _mcp_server(server) for name, server in run.mcp_servers.items()},
    }
    if run.effort:
        thinking = {"thinkingConfig": {"thinkingLevel": run.effort.upper()}}
        override = {
            "match": {"overrideScope": "core"},
            "modelConfig": {"generateContentConfig": thinking},
        }
        settings["modelConfigs"] = {"customOverrides": [override]}
    return settings


def _mcp_server(server: McpServer) -> dict[str, object]:
    if server.url:
        return {"type": "http", "url": _literal(server.url), "headers": _literals(server.headers)}
    command, *args = map(_literal, (server.command or "", *server.args))
    return {"command": command, "args": args, "env": _literals(server.env)}


def _literal(value: str) -> str:
    """Escape `$`. gemini expands `$NAME` in settings, but leaves a default value as it is."""
    return value.replace("$", "${AGENTRUN_NEVER_SET:-$}")


def _literals(values: Mapping[str, str]) -> dict[str, str]:
    """These are expanded a second time, where a backslash escapes."""
    return {name: _literal(value.replace("$", "\\$")) for name, value in values.items()}
