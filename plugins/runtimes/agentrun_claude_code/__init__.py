"""Claude Code as an agentrun runtime."""

from importlib import import_module

from agentrun.plugin import STANDARD_OPTIONS, LoginStore, Runtime, hookimpl
from agentrun_claude_code.adapter import ClaudeCode
from agentrun_claude_code.settings import FILES, read_settings
from agentrun_services import ANTHROPIC


@hookimpl
def agentrun_runtime() -> Runtime:
    return Runtime(
        name="claude-code",
        executable="claude",
        adapter=ClaudeCode,
        install="npm install -g @anthropic-ai/claude-code",
        version_tried="2.1.358",
        oldest_version="2.1.193",
        package="@anthropic-ai/claude-code",
        help_needs={
            ("--help",): (
                *("--print", "--output-format", "--input-format", "--verbose", "--resume"),
                *("--dangerously-skip-permissions", "--setting-sources", "--strict-mcp-config"),
                *("--model", "--effort", "--json-schema"),
            )
        },
        options=STANDARD_OPTIONS | {"context_window"},
        services=(ANTHROPIC,),
        protocols=("messages",),
        key_order=("ANTHROPIC_AUTH_TOKEN",),
        settings_files=FILES,
        read_settings=read_settings,
        login=LoginStore(
            file=".claude/.credentials.json",
            command="`claude auth login`",
            logins=lambda: import_module("agentrun_claude_code.login").LOGINS,
            folder_variables=("CLAUDE_SECURESTORAGE_CONFIG_DIR", "CLAUDE_CONFIG_DIR"),
            token_variable="CLAUDE_CODE_OAUTH_TOKEN",
            keychain=True,
        ),
        subagent_headers=("x-claude-code-agent-id",),
        session_paths=(".claude/projects",),
    )
