"""opencode as an agentrun runtime."""

from agentrun.plugin import STANDARD_OPTIONS, Runtime, hookimpl
from agentrun_opencode.adapter import OpenCode
from agentrun_opencode.launch import DATABASE
from agentrun_opencode.settings import FILES, read_settings
from agentrun_services import ANTHROPIC, COMPATIBLE, GOOGLE, OPENAI, OPENROUTER


@hookimpl
def agentrun_runtime() -> Runtime:
    return Runtime(
        name="opencode",
        executable="opencode",
        adapter=OpenCode,
        install="npm install -g opencode-ai",
        version_tried="1.19.5",
        oldest_version="1.17.18",
        package="opencode-ai",
        help_needs={
            ("run", "--help"): (
                *("--format", "--auto", "--pure", "--title", "--session", "--model", "--variant"),
                "--file",
            )
        },
        needs={"rg": "apt-get install ripgrep"},
        options=STANDARD_OPTIONS | {"context_window"},
        services=(ANTHROPIC, OPENAI, GOOGLE, OPENROUTER, COMPATIBLE),
        protocols=("chat", "messages", "responses", "gemini"),
        settings_files=FILES,
        read_settings=read_settings,
        prefixed_models=True,
        subagent_headers=("x-parent-session-id",),
        session_paths=(DATABASE, f"{DATABASE}-wal"),
        resumes_in_place=True,
        caveats=(
            "it has no switch for the repo's plugins (.opencode/plugins, opencode.json), "
            "which run inside the sandbox",
            "reading a file in a subfolder always brings in that folder's AGENTS.md",
            "its stream shows a tool or subagent only once it has ended, and nothing inside it",
        ),
    )
