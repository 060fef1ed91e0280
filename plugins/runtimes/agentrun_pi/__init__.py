"""pi as an agentrun runtime."""

from importlib import import_module

from agentrun.plugin import STANDARD_OPTIONS, LoginStore, Runtime, hookimpl
from agentrun_pi.adapter import Pi
from agentrun_pi.launch import SESSIONS
from agentrun_pi.settings import FILES, read_settings
from agentrun_services import ANTHROPIC, COMPATIBLE, GOOGLE, OPENAI, OPENROUTER


@hookimpl
def agentrun_runtime() -> Runtime:
    return Runtime(
        name="pi",
        executable="pi",
        adapter=Pi,
        install="npm install -g @earendil-works/pi-coding-agent",
        version_tried="1.10.0",
        oldest_version="0.80.10",
        package="@earendil-works/pi-coding-agent",
        help_needs={
            ("--help",): (
                *("--print", "--mode", "--offline", "--no-approve", "--no-extensions", "--model"),
                *("--no-skills", "--no-prompt-templates", "--no-context-files", "--thinking"),
                *("--session", "--session-dir"),
            )
        },
        options=STANDARD_OPTIONS | {"context_window"},
        services=(ANTHROPIC, OPENAI, GOOGLE, OPENROUTER, COMPATIBLE),
        protocols=("chat", "messages", "responses", "gemini"),
        key_order=("ANTHROPIC_AUTH_TOKEN",),
        settings_files=FILES,
        read_settings=read_settings,
        prefixed_models=True,
        login=LoginStore(
            file=".pi/agent/auth.json",
            command="`/login` in pi",
            logins=lambda: import_module("agentrun_pi.login").LOGINS,
            folder_variables=("PI_CODING_AGENT_DIR",),
            body_variable="AGENTRUN_PI_AUTH",
            token_variable="ANTHROPIC_OAUTH_TOKEN",
        ),
        session_paths=(SESSIONS,),
        resumes_in_place=True,
    )
