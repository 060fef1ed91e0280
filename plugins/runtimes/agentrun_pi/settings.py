"""Finds the model service that pi would use, from its settings.json, models.json and auth.json."""

import re
from collections.abc import Mapping

from agentrun.plugin import ProtocolName, SettingsFile, SettingsRequest, UserSettings, text
from agentrun_services.settings import custom_service, strings, table, unsupported

_SETTINGS, _MODELS, _AUTH = (f".pi/agent/{name}.json" for name in ("settings", "models", "auth"))
FILES = tuple(
    SettingsFile(file, (("PI_CODING_AGENT_DIR", file.rpartition("/")[2]),))
    for file in (_SETTINGS, _MODELS, _AUTH)
)
#: pi's name for each protocol.
APIS: Mapping[ProtocolName, str] = {
    "chat": "openai-completions",
    "messages": "anthropic-messages",
    "responses": "openai-responses",
    "gemini": "google-generative-ai",
}
#: The fields of a model that say what it can do. Others may contain a secret.
_TRAITS = ("contextWindow", "maxTokens", "input", "reasoning", "thinkingLevelMap", "compat", "cost")
#: Their entries in auth.json are read as logins.
_LOGINS = ("anthropic", "openai", "openai-codex", "google", "openrouter")
#: The services whose models pi knows, under the same name and in a protocol of the gateway.
BUILT_IN = (
    *(*_LOGINS, "baseten", "cerebras", "deepseek", "fireworks", "groq", "huggingface"),
    *("kimi-coding", "minimax", "mistral", "moonshotai", "moonshotai-cn", "nvidia", "opencode"),
    *("opencode-go", "together", "vercel-ai-gateway", "xai", "zai"),
)


def read_settings(request: SettingsRequest) -> UserSettings:
    settings, environ = request.files.get(_SETTINGS), request.environ
    default = None if request.service or request.model else text(settings, "defaultProvider")
    providers = table(request.files.get(_MODELS), "providers")
    if not (name := request.service or default or _owner(providers, request.model)):
        if changed := [each for each in _LOGINS if text(providers, each, "baseUrl")]:
            cause = f"pi's models.json has its own baseUrl for {changed[0]}"
            raise unsupported(cause, "name the service with --model SERVICE/MODEL")
        return UserSettings()
    model = request.model or (default and text(settings, "defaultModel"))
    provider = table(providers, name)
    entry = next((each for each in _models(provider) if each.get("id") == model), {})
    url = text(entry, "baseUrl") or text(provider, "baseUrl")
    origin = f"{name} in pi's models.json" if provider else "defaultProvider in pi's settings.json"
    found = UserSettings(origin if provider or default else "", service=name, model=model)
    if url and name not in BUILT_IN:
        api = text(entry, "api") or text(provider, "api")
        if not (protocol := next((each for each in APIS if APIS[each] == api), None)):
            raise unsupported(f"{origin} has the api {api!r}, which agentrun's gateway lacks")
        found = found._replace(service=custom_service(name, protocol))
    variables = strings(request.files.get(_AUTH), name, "env")  # such as a cloud's profile
    environ = {**environ, **variables}
    stored = None if name in _LOGINS else text(request.files.get(_AUTH), name, "key")
    key = stored or text(provider, "apiKey") or ""
    headers = strings(provider, "headers") | strings(entry, "headers")
    if any(value.startswith("!") for value in headers.values()):
        raise unsupported(f"{origin} has a header that is a command", "pass it with --header")
    headers = {header: _expand(value, environ, origin) for header, value in headers.items()}
    literal = None if key.startswith("!") else _expand(key, environ, origin)
    if literal and provider.get("authHeader") is True:
        headers["authorization"] = f"Bearer {literal}"
    traits = {**entry, "compat": {**table(provider, "compat"), **table(entry, "compat")}}
    return found._replace(
        base_url=url and url.rstrip("/").removesuffix("/v1beta"),
        variables=variables,
        key=literal or None,
        key_command=key[1:] if key.startswith("!") else None,
        key_origin="pi's auth.json" if stored else "",
        headers=headers,
        model_settings={field: traits[field] for field in _TRAITS if field in traits},
    )


def _models(provider: object) -> list[dict[str, object]]:
    models = table(provider).get("models")
    return [each for each in models if isinstance(each, dict)] if isinstance(models, list) else []


def _owner(providers: Mapping[str, object], model: str | None) -> str | None:
    """The provider in models.json that lists a model with no prefix."""
    owners = (n for n, each in providers.items() for m in _models(each) if m.get("id") == model)
    return next(owners, None) if model else None


def _expand(value: str, environ: Mapping[str, str], origin: str) -> str:
    def replacement(match: re.Match[str]) -> str:
        if not (found := match[1] or environ.get(name := match[2] or match[3])):
            raise unsupported(f"{origin} needs the variable {name}", "set it")
        return found

    return re.sub(r"\$(?:([$!])|\{(\w+)\}|([A-Za-z_]\w*))", replacement, value)
