"""Gemini CLI as an agentrun runtime."""

from agentrun.plugin import STANDARD_OPTIONS, Runtime, hookimpl
from agentrun_gemini.adapter import Gemini
from agentrun_gemini.launch import SESSION_PATHS
from agentrun_gemini.settings import FILES, read_settings
from agentrun_services import GOOGLE


@hookimpl
def agentrun_runtime() -> Runtime:
    return Runtime(
        name="gemini",
        executable="gemini",
        adapter=Gemini,
        install="npm install -g @google/gemini-cli",
        version_tried="0.72.0",
        oldest_version="0.51.0",
        package="@google/gemini-cli",
        help_needs={
            ("--help",): (
                *("--output-format", "stream-json", "--approval-mode", "--skip-trust"),
                *("--extensions", "--model", "--resume"),
            )
        },
        options=STANDARD_OPTIONS,
        always_reads_instructions=True,
        instruction_files={"GEMINI.md": "always", "AGENTS.md": "on_request"},
        services=(GOOGLE,),
        protocols=("gemini",),
        settings_files=FILES,
        read_settings=read_settings,
        session_paths=SESSION_PATHS,
        resumes_in_place=True,
        caveats=(
            "it has no switch for the repo's GEMINI.md, which always loads",
            "unattended, it denies its edit tools build files such as package.json, and denies "
            "some commands that repeat a tool's output",
            "its stream shows neither a command's exit code nor what subagents do",
        ),
    )
