"""pi as an agentrun runtime."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from agentrun.plugin import LoginStore, Runtime, hookimpl
from agentrun_pi.adapter import Pi
from agentrun_pi.launch import SESSIONS
from agentrun_services import ANTHROPIC, COMPATIBLE, GOOGLE, OPENAI, OPENROUTER

if TYPE_CHECKING:
    from agentrun.plugin.login import Login


def _logins() -> "Sequence[Login]":
    from agentrun_pi.login import LOGINS

    return LOGINS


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
            {
                "model",
                "effort",
                "image",
                "resume",
                "no_subagents",
                "repo_instructions",
                "append_system_prompt",
                "mcp_config",
                "output_schema",
            }
        ),
        services=(ANTHROPIC, OPENAI, GOOGLE, OPENROUTER, COMPATIBLE),
        prefixed_models=True,
        login=LoginStore(
            file=".pi/agent/auth.json",
            command="`/login` in pi",
            logins=_logins,
            folder_variables=("PI_CODING_AGENT_DIR",),
            body_variable="AGENTRUN_PI_AUTH",
            token_variable="ANTHROPIC_OAUTH_TOKEN",
        ),
        session_paths=(SESSIONS,),
        resumes_in_place=True,
    )
