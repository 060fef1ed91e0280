"""Codex as an agentrun runtime."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from agentrun.plugin import LoginStore, Runtime, hookimpl
from agentrun_codex.adapter import Codex
from agentrun_services import OPENAI

if TYPE_CHECKING:
    from agentrun.plugin.login import Login


def _logins() -> "Sequence[Login]":
    from agentrun_codex.login import LOGINS

    return LOGINS


@hookimpl
def agentrun_runtime() -> Runtime:
    return Runtime(
        name="codex",
        executable="codex",
        adapter=Codex,
        install="npm install -g @openai/codex",
        version_tried="0.177.3",
        help_needs={
            ("exec", "--help"): (
                *("--json", "--strict-config", "--skip-git-repo-check", "--ignore-rules", "resume"),
                *("--dangerously-bypass-approvals-and-sandbox", "--model", "--image"),
                "--output-schema",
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
        services=(OPENAI,),
        login=LoginStore(
            file=".codex/auth.json",
            command="`codex login`",
            logins=_logins,
            folder_variables=("CODEX_HOME",),
            body_variable="AGENTRUN_CODEX_AUTH",
        ),
        subagent_headers=("x-openai-subagent",),
        session_paths=(".codex/sessions",),
        caveats=("its stream shows neither the model's name nor what subagents do",),
    )
