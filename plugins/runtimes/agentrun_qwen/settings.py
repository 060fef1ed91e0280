"""Finds the model service that Qwen Code would use, from its variables and settings.json."""

from collections.abc import Mapping
from dataclasses import replace

from agentrun.plugin import (
    Json,
    Key,
    Service,
    SettingsFile,
    SettingsRequest,
    UserSettings,
    objects,
    text,
)
from agentrun_services import ANTHROPIC, COMPATIBLE
from agentrun_services.settings import strings, unsupported

SETTINGS = SettingsFile(".qwen/settings.json", (("QWEN_HOME", "settings.json"),))
DASHSCOPE = Service(
    name="dashscope",
    protocol="chat",
    base_url="https://dashscope.aliyuncs.com/compatible-mode/v1",
    keys=(Key("DASHSCOPE_API_KEY"),),
)
#: For each auth type that agentrun supports: its service, and the variables that name its model.
_AUTH_TYPES = {
    "openai": (COMPATIBLE, ("OPENAI_MODEL", "QWEN_MODEL")),
    "anthropic": (ANTHROPIC, ("ANTHROPIC_MODEL",)),
}
#: Without a type in the settings, the CLI uses the first whose variables are all set.
_IMPLIED_TYPES = (
    ("qwen-oauth", ("QWEN_OAUTH",)),
    ("openai", ("OPENAI_API_KEY", "OPENAI_BASE_URL")),
    ("gemini", ("GEMINI_API_KEY", "GEMINI_MODEL")),
    ("vertex-ai", ("GOOGLE_API_KEY", "GOOGLE_MODEL")),
    ("vertex-ai", ("GOOGLE_CLOUD_PROJECT", "GOOGLE_MODEL")),
    ("anthropic", ("ANTHROPIC_API_KEY", "ANTHROPIC_MODEL", "ANTHROPIC_BASE_URL")),
)


def read_settings(request: SettingsRequest) -> UserSettings:
    if request.service:
        return UserSettings()
    file = dict(request.files.get(SETTINGS.file, {}))
    own = {name: v for name, v in strings(file, "env").items() if not request.environ.get(name)}
    environ = {**request.environ, **own}
    implied = (kind for kind, names in _IMPLIED_TYPES if all(map(environ.get, names)))
    selected = text(file, "security", "auth", "selectedType")
    if not (kind := selected or next(implied, None)):
        return UserSettings(variables=own, model=text(file, "model", "name"))
    origin = f"qwen's auth type {kind!r:.40}"
    if kind not in _AUTH_TYPES:
        raise unsupported(f"agentrun does not support {origin}", "choose one with --service")
    service, model_variables = _AUTH_TYPES[kind]
    saved = text(file, "model", "name")
    model = request.model or saved or next(filter(None, map(environ.get, model_variables)), None)
    settings = UserSettings(origin=origin, variables=own, service=service, model=model)
    if provider := _provider(file, kind, model):
        return _with_provider(settings, service, provider)
    # These are older settings, and the variables override them.
    url, key = (text(file, "security", "auth", name) for name in ("baseUrl", "apiKey"))
    return settings._replace(
        base_url=None if environ.get(service.base_url_variable or "") else url,
        key=None if environ.get(service.keys[0].variable) else key,
    )


def _provider(file: Json, kind: str, model: str | None) -> Json | None:
    """The model's entry in `modelProviders`. If there are several, the saved URL decides."""
    kinds: Mapping[str, str] = {kind: kind, **strings(file, "providerProtocol")}
    entries = [
        entry
        for name in kinds
        for entry in objects(file, "modelProviders", name)
        if kinds[name] == kind and model and entry.get("id") == model
    ]
    saved = (entry for entry in entries if entry.get("baseUrl") == text(file, "model", "baseUrl"))
    return next(saved, entries[0] if entries else None)


def _with_provider(settings: UserSettings, service: Service, provider: Json) -> UserSettings:
    if text(provider, "wireApi") == "responses":
        cause = "agentrun does not support the wireApi 'responses' of qwen's settings.json"
        raise unsupported(cause, "set it to chat-completions")
    if variable := text(provider, "envKey"):
        service = replace(service, keys=(replace(service.keys[0], variable=variable),))
    return settings._replace(
        origin="modelProviders of qwen's settings.json",
        service=service,
        base_url=text(provider, "baseUrl"),
        headers=strings(provider, "generationConfig", "customHeaders"),
    )
