"""The variables and private files that make `kimi acp` run one turn unattended."""

import tomli_w

from agentrun.plugin import Invocation, Launch

HOME = ".kimi-code"
#: With an API key, kimi has no default model.
DEFAULT_MODEL = "kimi-k3"
_ENV = {
    "KIMI_DISABLE_TELEMETRY": "1",
    "KIMI_CODE_NO_AUTO_UPDATE": "1",
    "KIMI_LOOP_MAX_ATTEMPTS_PER_STEP": "3",
}
#: These need a person or a later turn, and an unattended run has neither.
_ATTENDED_TOOLS = (
    *("AskUserQuestion", "CronCreate", "CronDelete", "CronList"),
    *("CreateGoal", "GetGoal", "SetGoalBudget", "UpdateGoal"),
)


def plan(run: Invocation, opening: str) -> Launch:
    env = _ENV | {"KIMI_CODE_HOME": f"{run.home}/{HOME}"}
    if run.endpoint:
        env["KIMI_MODEL_NAME"] = run.model or DEFAULT_MODEL
        env["KIMI_MODEL_BASE_URL"] = run.endpoint.base_url
        env["KIMI_MODEL_API_KEY"] = run.endpoint.placeholder
    if run.context_window:
        env["KIMI_MODEL_MAX_CONTEXT_SIZE"] = str(run.context_window)
    if run.effort:
        env["KIMI_MODEL_THINKING_EFFORT"] = run.effort
    off = [
        *_ATTENDED_TOOLS,
        *([] if run.subagents else ["Agent", "AgentSwarm"]),
        *([] if run.repo_instructions else ["Skill"]),
        *([] if run.web_tools else ["WebSearch"]),
    ]
    files = {f"{HOME}/config.toml": tomli_w.dumps({"tools": {"disabled": off}})}
    if run.append_system_prompt:
        # The file is a template with no escape. An empty variable after each `$` serves as one.
        literal = run.append_system_prompt.replace("${", "$${role_additional}{")
        files[f"{HOME}/SYSTEM.md"] = "${base_prompt}\n\n" + literal
    return Launch(
        args=("acp", *run.args), env=env, files=files, input=opening, keep_input_open=True
    )
