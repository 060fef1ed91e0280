"""Any Agent Client Protocol agent as an agentrun runtime, and the client for plugins to share."""

from agentrun.plugin import STANDARD_OPTIONS, Runtime, hookimpl
from agentrun_acp.adapter import AnyAgent
from agentrun_acp.client import Client
from agentrun_acp.transcript import Transcript
from agentrun_services import ANTHROPIC, COMPATIBLE, GOOGLE, OPENAI, OPENROUTER

__all__ = ["Client", "Transcript"]


@hookimpl
def agentrun_runtime() -> Runtime:
    return Runtime(
        name="acp",
        executable=None,
        adapter=AnyAgent,
        version_tried="protocol 1",
        options=STANDARD_OPTIONS - {"no_subagents", "repo_instructions"},
        services=(ANTHROPIC, OPENAI, GOOGLE, OPENROUTER, COMPATIBLE),
        prefixed_models=True,
        gateway_optional=True,
        session_paths=("*",),
        caveats=(
            "which of the repo's instructions, hooks and plugins load is up to the agent",
            "an option that the agent turns out to lack fails the run before the prompt is sent",
        ),
    )
