"""The command line and private settings that make `qwen --acp` run one turn unattended."""

import json
import posixpath
from typing import Any

from agentrun.plugin import Endpoint, Invocation, Launch, Rejected

HOME = ".qwen"
DEFAULT_MODEL = "qwen3.7-max"
#: The CLI's name for each protocol.
_AUTH_TYPES = {"chat": "openai", "messages": "anthropic"}
_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_KEY_VARIABLE = "QWEN_API_KEY"
_SYSTEM_PROMPT = "agentrun-system-prompt.md"
_ENV = {
    "QWEN_CODE_NO_RELAUNCH": "true",
    "QWEN_DISABLE_AUTO_TITLE": "1",
    "QWEN_SANDBOX": "false",
    "QWEN_USAGE_STATISTICS_ENABLED": "false",
}
#: These need a person or a later turn, or they move the work out of the working directory.
_ATTENDED_TOOLS = (
    *("ask_user_question", "enter_plan_mode", "exit_plan_mode", "loop_wakeup", "monitor"),
    *("get_goal", "update_goal", "enter_worktree", "exit_worktree", "send_message"),
)
#: A subagent in the background cannot ask for permission, so these need none.
_ALLOWED_TOOLS = ("run_shell_command", "Read", "Edit", "web_fetch", "agent", "skill", "mcp__*")


def plan(run: Invocation, opening: str) -> Launch:
    if run.effort and run.effort not in _EFFORTS:
        fix = f"choose one of: {', '.join(_EFFORTS)}"
        raise Rejected(f"qwen has no --effort {run.effort}", fix=fix, failure="incompatible")
    home = f"{run.home}/{HOME}"
    env = _ENV | {"QWEN_HOME": home, "QWEN_CODE_SYSTEM_SETTINGS_PATH": f"{home}/system.json"}
    if run.mcp_servers:  # or the turn begins without the tools of a server that starts slowly
        env["QWEN_CODE_LEGACY_MCP_BLOCKING"] = "1"
    args = ["--acp", "--extensions=none"]
    args += (f"--allowed-mcp-server-names={name}" for name in run.mcp_servers or [""])
    settings = _settings(run)
    if run.endpoint:
        env[_KEY_VARIABLE] = run.endpoint.placeholder
        settings |= _model_settings(run, run.endpoint)
        args.append(f"--auth-type={_AUTH_TYPES[run.endpoint.service.protocol]}")
    # System settings override the repo's.
    files = {f"{HOME}/system.json": json.dumps(settings)}
    if run.append_system_prompt:
        files[f"{HOME}/{_SYSTEM_PROMPT}"] = run.append_system_prompt
    return Launch(
        args=(*args, *run.args), env=env, files=files, input=opening, keep_input_open=True
    )


def _settings(run: Invocation) -> dict[str, Any]:
    off = [
        *_ATTENDED_TOOLS,
        *([] if run.subagents else ["agent", "list_agents"]),
        *([] if run.repo_instructions else ["skill"]),
        *([] if run.web_tools else ["web_search"]),
    ]
    return {
        # A folder that is not trusted gives it no settings, .env or hooks. But then it starts no
        # MCP server at all.
        "security": {"folderTrust": {"enabled": not run.mcp_servers}},
        "disableAllHooks": True,
        "skills": {"disabledLevels": [] if run.repo_instructions else ["project"]},
        "mcp": {"serverCommand": ""},
        "tools": {"disabled": off, "discoveryCommand": "", "approvalMode": "default"},
        "permissions": {"allow": _ALLOWED_TOOLS},
        "context": {"fileName": [_SYSTEM_PROMPT, *_instructions(run)], "importFormat": "flat"},
        "general": {"enableAutoUpdate": False, "preventSystemSleep": False},
        # Each of these makes model calls of its own.
        "ui": {"enableFollowupSuggestions": False},
        "memory": dict.fromkeys(
            ("enableManagedAutoMemory", "enableManagedAutoDream", "enableAutoSkill"), False
        ),
        "experimental": {"emitToolUseSummaries": False, "cron": False, "artifact": False},
    }


def _instructions(run: Invocation) -> list[str]:
    """The repo's instructions, by paths from the CLI's own folder, which it always trusts."""
    if not run.repo_instructions:
        return []
    folders = [run.cwd]
    while (parent := posixpath.dirname(folders[0])) != folders[0]:
        folders.insert(0, parent)
    to_root = "../" * f"{run.home}/{HOME}".count("/")
    return [
        to_root + posixpath.join(folder, name).lstrip("/")
        for folder in folders
        for name in ("QWEN.md", "AGENTS.md")
    ]


def _model_settings(run: Invocation, endpoint: Endpoint) -> dict[str, Any]:
    name = run.model or DEFAULT_MODEL
    # It drops images unless the model is known or declared to accept them.
    config = {"maxRetries": 2} | ({"modalities": {"image": True}} if run.images else {})
    config |= {"contextWindowSize": run.context_window} if run.context_window else {}
    provider = {
        "id": name,
        "baseUrl": endpoint.base_url,
        "envKey": _KEY_VARIABLE,
        "generationConfig": config,
    }
    effort = {"reasoningEffort": run.effort} if run.effort else {}
    return {
        "model": {"name": name, "baseUrl": endpoint.base_url, **effort},
        "modelProviders": {_AUTH_TYPES[endpoint.service.protocol]: [provider]},
        "modelFallbacks": "",
    }
