"""The command line and private settings that make `pi` run one turn unattended."""

import json
from collections.abc import Mapping

from agentrun.plugin import Endpoint, Invocation, Launch, McpServer, Rejected, Service
from agentrun_pi.settings import APIS, BUILT_IN
from agentrun_services import COMPATIBLE, OPENAI

SESSIONS = ".pi/sessions"
#: The type of the session entry in which `direct.py` reports a limit.
LIMIT_ENTRY = "agentrun-limit"
MCP = "builtin:mcp"
_AGENT = ".pi/agent"
_SKILLS = (".pi/skills", ".agents/skills")
_ARGS = (
    *("--print", "--mode", "json", "--offline", "--no-approve", "--no-extensions", "--no-skills"),
    "--no-prompt-templates",
)
_SETTINGS: dict[str, object] = {
    "retry": {"maxRetries": 2, "baseDelayMs": 500},
    "transport": "sse",  # the gateway does not support WebSocket
    "cacheWarming": "off",  # its calls would count as turns, or bypass a login's limits
}
#: The gateway holds a call while it waits out an outage, and has its own deadline on silence.
_NO_TIMEOUT = {"httpIdleTimeoutMs": 0}


def plan(run: Invocation) -> Launch:
    # A repo's settings can move the sessions even under --no-approve; the flag overrides them.
    args, env = [*_ARGS, "--session-dir", f"{run.home}/{SESSIONS}"], dict[str, str]()
    settings = _SETTINGS | (_NO_TIMEOUT if run.endpoint else {})
    if run.context_window:
        settings["compaction"] = _compaction(run, run.context_window)
    files: dict[str, str | bytes] = {f"{_AGENT}/settings.json": json.dumps(settings)}
    model = run.model
    if run.login:
        model = model and f"{run.login.name}/{model}"
        files[f"{_AGENT}/models.json"] = json.dumps({"providers": _signed_in(run.login, run)})
        if not run.endpoint:
            from agentrun_pi.direct import extension

            files["agentrun.mjs"] = extension(run.limits, f"{run.home}/{_AGENT}", LIMIT_ENTRY)
            args += ["-e", f"{run.home}/agentrun.mjs"]
    elif endpoint := run.endpoint:
        name = endpoint.service.name if endpoint.service.name in BUILT_IN else COMPATIBLE.name
        providers = {name: _provider(endpoint, run)}
        files[f"{_AGENT}/models.json"] = json.dumps({"providers": providers})
        if name in BUILT_IN:
            env[endpoint.service.keys[0].variable] = endpoint.placeholder
        model = model and f"{name}/{model}"
    chosen = {"--model": model, "--thinking": run.effort, "--session": run.resume}
    args += (word for flag, value in chosen.items() if value for word in (flag, value))
    if run.repo_instructions:  # by path, since --approve would load the repo's extensions too
        args += (word for folder in _SKILLS for word in ("--skill", f"{run.cwd}/{folder}"))
    else:
        args.append("--no-context-files")
    if run.append_system_prompt:
        files["system-prompt.md"] = run.append_system_prompt
        args += ["--append-system-prompt", f"{run.home}/system-prompt.md"]
    if run.mcp_servers:
        files[f"{_AGENT}/mcp.json"] = _mcp_config(run.mcp_servers)
        args += ["-e", MCP]
    for number, image in enumerate(run.images, 1):
        files[f"image-{number}{image.suffix}"] = image.data
        args.append(f"@{run.home}/image-{number}{image.suffix}")
    return Launch(args=(*args, *run.args), env=env, files=files, input=run.prompt_with_schema)


def _signed_in(service: Service, run: Invocation) -> dict[str, object]:
    provider: dict[str, object] = {"baseUrl": (run.endpoint or service).base_url}
    if service.name == OPENAI.name:
        # A plan's login is refused these, but pi leaves them out only at OpenAI's own URL.
        unsupported = ("MaxOutputTokens", "MidConvoEffort", "ExplicitPromptCacheMode")
        provider["compat"] = {f"supports{name}": False for name in unsupported}
    return {service.name: provider}


def _provider(endpoint: Endpoint, run: Invocation) -> dict[str, object]:
    service = endpoint.service
    # pi's Google client adds no API version to a base URL, and its Mistral client adds its own.
    url = endpoint.base_url + ("/v1beta" if service.protocol == "gemini" else "")
    if service.name in BUILT_IN:
        return {"baseUrl": url.removesuffix("/v1") if service.name == "mistral" else url}
    if not run.model:
        raise Rejected(f"pi needs a model's name here; pass --model {service.name}/MODEL")
    return {
        "baseUrl": url,
        "api": APIS[service.protocol],
        "apiKey": endpoint.placeholder,
        "models": [_model(run)],
    }


def _model(run: Invocation) -> dict[str, object]:
    """Declare a model that pi does not know. Undeclared, it drops images and --thinking."""
    model: dict[str, object] = {**run.model_settings, "id": run.model}
    if run.images:
        model["input"] = ["text", "image"]
    if run.effort and "reasoning" not in model:
        # A reasoning model gets its system prompt in the role `developer`, which few servers know.
        compat = {"supportsDeveloperRole": False, **run.model_settings.get("compat", {})}
        model |= {"reasoning": True, "compat": compat}
    if window := run.context_window:
        model |= {"contextWindow": window, "maxTokens": _share_of(window)}
    return model


def _compaction(run: Invocation, window: int) -> dict[str, int]:
    if run.login or (run.endpoint and run.endpoint.service.name in BUILT_IN):
        cause = "pi takes the context size of this service's models from its own catalogue"
        raise Rejected(cause, fix="drop --context-window", failure="incompatible")
    return dict.fromkeys(("reserveTokens", "keepRecentTokens"), _share_of(window))


def _share_of(window: int) -> int:
    """pi's default for these sizes, unless that would fill a small context."""
    return max(1, min(16_384, window // 4))


def _mcp_config(servers: Mapping[str, McpServer]) -> str:
    entries = {name: each.to_dict() | {"exposure": "direct"} for name, each in servers.items()}
    return json.dumps({"mcpServers": entries})
