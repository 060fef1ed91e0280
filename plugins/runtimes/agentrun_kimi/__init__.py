"""Kimi Code as an agentrun runtime."""

from agentrun.plugin import STANDARD_OPTIONS, Key, Runtime, Service, hookimpl
from agentrun_kimi.adapter import Kimi
from agentrun_kimi.launch import HOME
from agentrun_kimi.settings import KEYS, read_settings

MOONSHOT = Service(
    name="moonshot",
    protocol="chat",
    base_url="https://api.moonshot.ai/v1",
    keys=tuple(map(Key, KEYS)),
    base_url_variable="KIMI_BASE_URL",
)


@hookimpl
def agentrun_runtime() -> Runtime:
    return Runtime(
        name="kimi",
        executable="kimi",
        adapter=Kimi,
        install="npm install -g @moonshot-ai/kimi-code",
        version_tried="2.1.0",
        oldest_version="0.36.0",
        package="@moonshot-ai/kimi-code",
        help_needs={("--help",): ("acp", "--auto")},
        needs={"rg": "apt-get install ripgrep"},
        options=STANDARD_OPTIONS | {"context_window"},
        always_reads_instructions=True,
        instruction_files={"AGENTS.md": "always"},
        services=(MOONSHOT,),
        protocols=("chat",),
        read_settings=read_settings,
        session_paths=(f"{HOME}/sessions", f"{HOME}/session_index.jsonl"),
        resumes_in_place=True,
        caveats=(
            "it has no switch for the repo's AGENTS.md and agent profiles, which always load",
            "its stream shows neither tokens nor what subagents do",
        ),
    )
