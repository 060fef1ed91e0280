"""Antigravity's CLI as an agentrun runtime. Written from its documented formats; never run."""

from agentrun.plugin import Runtime, hookimpl
from agentrun_antigravity.adapter import Antigravity
from agentrun_antigravity.launch import HOME
from agentrun_services import GOOGLE


@hookimpl
def agentrun_runtime() -> Runtime:
    return Runtime(
        name="antigravity",
        executable="agy",
        adapter=Antigravity,
        install="curl -fsSL https://antigravity.google/cli/install.sh | bash",
        version_tried=None,
        help_needs={
            ("--help",): (
                *("--dangerously-skip-permissions", "--disable-slash-commands", "--add-dir"),
                *("--input-format", "--output-format", "--print-timeout", "--conversation"),
                *("--model", "--effort", "--json-schema"),
            )
        },
        options=frozenset(
            {"model", "effort", "resume", "repo_instructions", "mcp_config", "output_schema"}
        ),
        always_reads_instructions=True,
        services=(GOOGLE,),
        session_paths=(f"{HOME}/conversations", f"{HOME}/brain"),
        resumes_in_place=True,
        caveats=(
            "it has no switch for the repo's rules, AGENTS.md, hooks, plugins and MCP servers",
            "the scripted model does not know its tools: use `say` and `tool` steps",
        ),
    )
