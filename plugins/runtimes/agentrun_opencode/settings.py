"""Finds the model service that opencode would use, from its global config and auth.json."""

import re
from collections.abc import Mapping
from typing import Any

from agentrun.plugin import ProtocolName, SettingsFile, SettingsRequest, UserSettings, text
from agentrun_services.settings import VERSIONS, custom_service, strings, table, unsupported

_AUTH = ".local/share/opencode/auth.json"
#: Later files override earlier ones. The last has no default place.
_CONFIGS = (
    *(
        SettingsFile(f".config/opencode/{name}", (("XDG_CONFIG_HOME", f"opencode/{name}"),))
        for name in ("config.json", "opencode.json", "opencode.jsonc")
    ),
    SettingsFile("", (("OPENCODE_CONFIG", ""),)),
)
FILES = (*_CONFIGS, SettingsFile(_AUTH, (("XDG_DATA_HOME", "opencode/auth.json"),)))
#: opencode's client for each protocol.
PACKAGES: Mapping[ProtocolName, str] = {
    "chat": "@ai-sdk/openai-compatible",
    "messages": "@ai-sdk/anthropic",
    "responses": "@ai-sdk/openai",
    "gemini": "@ai-sdk/google",
}
_VENDORS = ("anthropic", "openai", "google", "openrouter")
#: The services whose models opencode knows, under the same name and in a protocol of the gateway.
BUILT_IN = (
    *(*_VENDORS, "baseten", "cerebras", "deepseek", "fireworks-ai", "groq", "huggingface"),
    *("minimax", "mistral", "moonshotai", "moonshotai-cn", "nvidia", "ollama-cloud", "opencode"),
    *("opencode-go", "togetherai", "xai", "zai", "zai-coding-plan"),
)
_CLOUDS = ("amazon-bedrock", "azure", "google-vertex", "google-vertex-anthropic")
#: The options that choose a cloud's account, and the variables that the service plugins read.
_ACCOUNT = {
    "profile": "AWS_PROFILE",
    "region": "AWS_REGION",
    "project": "GOOGLE_CLOUD_PROJECT",
    "location": "GOOGLE_CLOUD_LOCATION",
    "resourceName": "AZURE_RESOURCE_NAME",
}
#: The fields of a model that say what it is and can do. Others may contain a secret.
_TRAITS = ("id", "limit", "modalities", "reasoning", "tool_call", "interleaved", "cost")


def read_settings(request: SettingsRequest) -> UserSettings:
    config: dict[str, Any] = {}
    for file in _CONFIGS:
        config = _merged(config, request.files.get(file.file, {}))
    name, model, environ = request.service, request.model, request.environ
    origin, variables = "", {}
    if google_key := environ.get("GOOGLE_GENERATIVE_AI_API_KEY"):
        variables["GEMINI_API_KEY"] = environ.get("GEMINI_API_KEY") or google_key
    if not (name or model) and (default := text(config, "model")):
        origin = "`model` in opencode's config"
        name, _, model = _expand(default, environ, origin).partition("/")
    if not name:
        for each in (n for n in _VENDORS if text(config, "provider", n, "options", "baseURL")):
            cause = f"opencode's config has its own baseURL for {each}"
            raise unsupported(cause, "name the service with --model SERVICE/MODEL")
        return UserSettings(variables=variables)
    provider = table(config, "provider", name)
    origin = f"the provider {name} in opencode's config" if provider else origin
    options = {k: _expand(v, environ, origin) for k, v in strings(provider, "options").items()}
    variables |= {_ACCOUNT[option]: options[option] for option in options.keys() & _ACCOUNT.keys()}
    found = UserSettings(origin, variables, service=name, model=model or None)
    url = (options.get("endpoint") or options.get("baseURL") or text(provider, "api") or "").rstrip(
        "/"
    )
    protocol: ProtocolName | None = "messages" if name in ("anthropic", "minimax") else None
    if url and name not in (*BUILT_IN, *_CLOUDS):
        package = text(provider, "npm") or PACKAGES["chat"]
        if not (protocol := next((each for each in PACKAGES if PACKAGES[each] == package), None)):
            raise unsupported(f"{origin} uses {package}, whose protocol agentrun does not know")
        names = provider["env"] if isinstance(provider.get("env"), list) else ()
        found = found._replace(service=custom_service(name, protocol, *map(str, names)))
    elif name == "zai":  # for pi, and so for the service plugin, this name is the coding plan
        found = found._replace(service=custom_service(name, "chat", "ZHIPU_API_KEY"))
        url = url or "https://api.z.ai/api/paas/v4"
    version = VERSIONS.get("gemini" if name == "google" else protocol or "", "")
    stored = text(request.files.get(_AUTH), name, "key")
    headers = strings(provider, "options", "headers")
    traits = table(provider, "models", model or "")
    return found._replace(
        model_settings={field: traits[field] for field in _TRAITS if field in traits},
        base_url=url.removesuffix(version) or None,
        key=options.get("apiKey") or stored,
        key_origin="" if options.get("apiKey") else "opencode's auth.json",
        headers={header: _expand(value, environ, origin) for header, value in headers.items()},
    )


def _merged(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    both = [key for key in upper if table(lower, key) and table(upper, key)]
    return {**lower, **upper} | {key: _merged(lower[key], upper[key]) for key in both}


def _expand(value: str, environ: Mapping[str, str], origin: str) -> str:
    if "{file:" in value:
        cause = f"{origin} uses {{file:...}}, which agentrun does not read"
        raise unsupported(cause, "use {env:NAME}, or --base-url and --key-command")

    def replacement(match: re.Match[str]) -> str:
        if not (found := environ.get(match[1])):
            raise unsupported(f"{origin} needs the variable {match[1]}", "set it")
        return found

    return re.sub(r"\{env:([^}]+)\}", replacement, value)
