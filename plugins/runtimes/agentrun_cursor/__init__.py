"""Cursor's CLI as an agentrun runtime. Written from its documented formats; never run."""

from agentrun.plugin import Runtime, hookimpl
from agentrun_cursor.adapter import Cursor
from agentrun_cursor.launch import HOME


@hookimpl
def agentrun_runtime() -> Runtime:
    return Runtime(
        name="cursor",
        executable="cursor-agent",
        adapter=Cursor,
        install="curl -fsS https://cursor.com/install | bash",
        version_tried=None,
        help_needs={
            ("--help",): (
                *("--print", "--output-format", "stream-json", "--force", "--trust", "--sandbox"),
                *("--workspace", "--model", "--resume", "--approve-mcps"),
            )
        },
        options=frozenset({"model", "resume", "repo_instructions", "mcp_config", "output_schema"}),
        always_reads_instructions=True,
        hosts=("*.cursor.sh",),
        key_variables=("CURSOR_API_KEY", "CURSOR_AUTH_TOKEN"),
        session_paths=(f"{HOME}/chats",),
        resumes_in_place=True,
        caveats=(
            "its model calls cannot pass the gateway, so the agent can read its key",
            "it has no switch for the repo's rules, AGENTS.md, hooks and MCP servers",
            "it may upload the repo for indexing, unless .cursorindexingignore forbids it",
        ),
    )
