"""pi as an agentrun runtime."""

from agentrun.plugin import Runtime, hookimpl
from agentrun_pi.adapter import Pi
from agentrun_pi.launch import SESSIONS
from agentrun_services import ANTHROPIC, COMPATIBLE, GOOGLE, OPENAI, OPENROUTER


@hookimpl
def agentrun_runtime() -> Runtime:
    return Runtime(
        name="pi",
        executable="pi",
        adapter=Pi,
        install="npm install -g @earendil-works/pi-coding-agent",
        version_tried="1.10.0",
        help_needs={
            ("--help",): (
                *("--print", "--mode", "--offline", "--no-approve", "--no-extensions", "--model"),
                *("--no-skills", "--no-prompt-templates", "--no-context-files", "--thinking"),
                *("--session", "--session-dir"),
            )
        },
        options=frozenset(
            {"model", "effort", "image", "resume", "no_subagents", "repo_instructions"}
            | {"append_system_prompt", "mcp_config", "output_schema"}
        ),
        services=(ANTHROPIC, OPENAI, GOOGLE, OPENROUTER, COMPATIBLE),
        prefixed_models=True,
        session_paths=(SESSIONS,),
        resumes_in_place=True,
    )
