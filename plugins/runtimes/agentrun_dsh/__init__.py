"""DeepSeek Harness as an agentrun runtime."""

from agentrun.plugin import STANDARD_OPTIONS, Key, Runtime, Service, hookimpl
from agentrun_dsh.adapter import Dsh
from agentrun_dsh.launch import HOME

DEEPSEEK = Service(
    name="deepseek",
    protocol="messages",
    base_url="https://api.deepseek.com/anthropic",
    keys=(Key("DEEPSEEK_API_KEY", "x-api-key", ""),),
    base_url_variable="DEEPSEEK_BASE_URL",
)


@hookimpl
def agentrun_runtime() -> Runtime:
    return Runtime(
        name="dsh",
        executable="dsh",
        adapter=Dsh,
        install="pipx install deepseek-harness-runtime-bin==0.2.1rc2",
        version_tried="0.2.1-rc.2",
        oldest_version="0.2.1-rc.2",
        package="deepseek-harness-runtime-bin",
        help_needs={
            ("--help",): ("--profile", "--patch"),
            ("--profile", "headless", "--help"): ("--json", "--session-id"),
        },
        help_homes=("DSH_HOME",),
        options=STANDARD_OPTIONS,
        services=(DEEPSEEK,),
        session_paths=(f"{HOME}/sessions", f"{HOME}/attachments"),
        resumes_in_place=True,
        caveats=(
            "it has no switch for the working directory's .env, and does not start if that sets "
            "PATH, PYTHONPATH or the like; --deny-read .env keeps out an untracked one",
            "its commands get no variable whose name contains KEY, TOKEN, SECRET or PASSWORD",
            "its stream does not show what subagents do",
        ),
    )
