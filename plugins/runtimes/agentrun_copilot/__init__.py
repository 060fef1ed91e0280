"""GitHub Copilot CLI as an agentrun runtime, with a model service of the user's choice."""

from agentrun.plugin import STANDARD_OPTIONS, Runtime, hookimpl
from agentrun_copilot.adapter import Copilot
from agentrun_copilot.launch import HOME
from agentrun_copilot.settings import PROVIDER, TOKEN, read_settings


@hookimpl
def agentrun_runtime() -> Runtime:
    return Runtime(
        name="copilot",
        executable="copilot",
        adapter=Copilot,
        install="npm install -g @github/copilot",
        version_tried="1.0.102",
        oldest_version="1.0.66",
        package="@github/copilot",
        help_needs={
            ("--help",): (
                *("--output-format", "--allow-all", "--no-ask-user", "--no-auto-update"),
                *("--no-custom-instructions", "--excluded-tools", "--reasoning-effort"),
                *("--attachment", "--agent", "--resume"),
            )
        },
        options=STANDARD_OPTIONS,
        services=(PROVIDER,),
        protocols=("chat", "messages", "responses"),
        key_order=(TOKEN.variable,),
        read_settings=read_settings,
        subagent_headers=("x-interaction-type: conversation-subagent",),
        session_paths=(f"{HOME}/session-state",),
        caveats=(
            "a GitHub login or token is not used: it needs a model service of your own",
            "it runs in its offline mode, which has no web tools and no GitHub MCP server",
            "its stream shows no tokens",
        ),
    )
