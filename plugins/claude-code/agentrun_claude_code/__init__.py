"""Claude Code as an agentrun runtime."""

from agentrun.plugin import Runtime, hookimpl
from agentrun_claude_code.adapter import ClaudeCode
from agentrun_services import ANTHROPIC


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
            {"model", "effort", "image", "resume", "no_subagents", "repo_instructions"}
            | {"append_system_prompt", "mcp_config", "output_schema"}
        ),
        services=(ANTHROPIC,),
        subagent_headers=("x-claude-code-agent-id",),
        session_paths=(".claude/projects",),
    )
