"""Codex as an agentrun runtime."""

from importlib import import_module

from agentrun.plugin import STANDARD_OPTIONS, LoginStore, Runtime, hookimpl
from agentrun_codex.adapter import Codex
from agentrun_codex.settings import FILES, read_settings
from agentrun_services import OPENAI


@hookimpl
def agentrun_runtime() -> Runtime:
    return Runtime(
        name="codex",
        executable="codex",
        adapter=Codex,
        install="npm install -g @openai/codex",
        version_tried="0.177.3",
        oldest_version="0.149.0",
        package="@openai/codex",
        help_needs={
            ("exec", "--help"): (
                *("--json", "--strict-config", "--skip-git-repo-check", "--ignore-rules", "resume"),
                *("--dangerously-bypass-approvals-and-sandbox", "--model", "--image"),
                "--output-schema",
            )
        },
        options=STANDARD_OPTIONS | {"context_window"},
        services=(OPENAI,),
        protocols=("responses",),
        key_order=("CODEX_API_KEY",),
        settings_files=FILES,
        read_settings=read_settings,
        login=LoginStore(
            file=".codex/auth.json",
            command="`codex login`",
            logins=lambda: import_module("agentrun_codex.login").LOGINS,
            folder_variables=("CODEX_HOME",),
            body_variable="AGENTRUN_CODEX_AUTH",
        ),
        subagent_headers=("x-openai-subagent",),
        session_paths=(".codex/sessions",),
        caveats=("its stream shows neither the model's name nor what subagents do",),
    )
