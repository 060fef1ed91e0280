"""Qwen Code as an agentrun runtime."""

from agentrun.plugin import STANDARD_OPTIONS, Runtime, hookimpl
from agentrun_qwen.adapter import Qwen
from agentrun_qwen.launch import HOME
from agentrun_qwen.settings import DASHSCOPE, SETTINGS, read_settings
from agentrun_services import COMPATIBLE


@hookimpl
def agentrun_runtime() -> Runtime:
    return Runtime(
        name="qwen",
        executable="qwen",
        adapter=Qwen,
        install="npm install -g @qwen-code/qwen-code",
        version_tried="0.24.4",
        oldest_version="0.21.2",
        package="@qwen-code/qwen-code",
        help_needs={
            ("--help",): ("--acp", "--auth-type", "--extensions", "--allowed-mcp-server-names")
        },
        options=STANDARD_OPTIONS | {"context_window"},
        instruction_files={"QWEN.md": "on_request", "AGENTS.md": "on_request"},
        services=(DASHSCOPE, COMPATIBLE),
        protocols=("chat", "messages"),
        settings_files=(SETTINGS,),
        read_settings=read_settings,
        session_paths=(f"{HOME}/projects",),
        resumes_in_place=True,
        caveats=(
            "it adds `$version` to a .qwen/settings.json in the repo that has none",
            "with --mcp-config it also loads the repo's .env and .qwen folder, except their "
            "hooks, MCP servers and model services",
        ),
    )
