"""Claude Code as an agentrun runtime."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from agentrun.plugin import LoginStore, Runtime, hookimpl
from agentrun_claude_code.adapter import ClaudeCode
from agentrun_services import ANTHROPIC

if TYPE_CHECKING:
    from agentrun.plugin.login import Login


def _logins() -> "Sequence[Login]":
    from agentrun_claude_code.login import LOGINS

    return LOGINS


@hookimpl
def agentrun_runtime() -> Runtime:
    return Runtime(
        name="claude-code",
        executable="claude",
        adapter=ClaudeCode,
        install="npm install -g @anthropic-ai/claude-code",
        version_tried="2.1.358",
        help_needs={
            ("--help",): (
                *("--print", "--output-format", "--input-format", "--verbose", "--resume"),
                *("--dangerously-skip-permissions", "--setting-sources", "--strict-mcp-config"),
                *("--model", "--effort", "--json-schema"),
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
        services=(ANTHROPIC,),
        login=LoginStore(
            file=".claude/.credentials.json",
            command="`claude auth login`",
            logins=_logins,
            folder_variables=("CLAUDE_SECURESTORAGE_CONFIG_DIR", "CLAUDE_CONFIG_DIR"),
            token_variable="CLAUDE_CODE_OAUTH_TOKEN",
            keychain=True,
        ),
        subagent_headers=("x-claude-code-agent-id",),
        session_paths=(".claude/projects",),
    )
