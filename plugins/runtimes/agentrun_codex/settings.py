"""Finds the model service that codex would use, from `model_provider` in its config.toml."""

from collections.abc import Mapping

from agentrun.plugin import Json, SettingsFile, SettingsRequest, UserSettings, number, text
from agentrun_services.settings import custom_service, strings, table, unsupported

_FILE = ".codex/config.toml"
FILES = (SettingsFile(_FILE, (("CODEX_HOME", "config.toml"),)),)


def read_settings(request: SettingsRequest) -> UserSettings:
    file = request.files.get(_FILE, {})
    config = {**file, **table(file, "profiles", text(file, "profile") or "")}  # older releases
    chosen = text(config, "model_provider") or "openai"
    name = request.service or chosen
    origin = f"model_provider {name} in config.toml"
    model = text(config, "model") if name == chosen else None
    if name == "openai":
        url = text(config, "openai_base_url")
        origin = "openai_base_url in config.toml"
        return UserSettings(origin, base_url=url, model=model) if url else UserSettings()
    provider = table(config, "model_providers", name)
    if not (text(provider, "base_url") or provider.get("requires_openai_auth") is True):
        origin = origin if provider or name == chosen else ""
        return _built_in(name, provider, origin, request.environ)._replace(model=model)
    if (api := provider.get("wire_api", "responses")) != "responses":
        raise unsupported(f"{origin} has wire_api {api!r}", "codex speaks only `responses`")
    for setting in filter(provider.get, ("aws", "gateway_oauth")):
        raise unsupported(f"agentrun does not support `{setting}` of {origin}")
    variable, token = text(provider, "env_key"), text(provider, "experimental_bearer_token")
    command = _command(table(provider, "auth"))
    is_openai = provider.get("requires_openai_auth") is True and not (variable or token or command)
    if is_openai and request.service:
        raise unsupported(f"{origin} uses codex's own login", "set it there, and drop --service")
    from_variables = strings(provider, "env_http_headers")
    found = {header: request.environ.get(each, "") for header, each in from_variables.items()}
    ttl_ms = number(provider, "auth", "refresh_interval_ms")
    return UserSettings(
        origin=origin,
        service=None if is_openai else custom_service(name, "responses", *filter(None, [variable])),
        base_url=text(provider, "base_url"),
        key=None if variable else token,
        key_command=command,
        key_command_ttl_s=ttl_ms / 1000 if ttl_ms else None,
        headers=strings(provider, "http_headers") | {h: v for h, v in found.items() if v.strip()},
        query=strings(provider, "query_params"),
        model=model,
        withheld=tuple(from_variables.values()),
    )


def _built_in(name: str, provider: Json, origin: str, environ: Mapping[str, str]) -> UserSettings:
    """A provider that needs no URL, such as `ollama`. A service plugin has the same name."""
    aws = {f"AWS_{k.upper()}": v for k, v in strings(provider, "aws").items()}
    for setting in table(provider, "aws").keys() - {"profile", "region"}:
        raise unsupported(f"agentrun does not support `aws.{setting}` of {origin}")
    url = None
    if name in ("ollama", "lmstudio"):
        port = environ.get("CODEX_OSS_PORT")
        url = environ.get("CODEX_OSS_BASE_URL") or (port and f"http://localhost:{port}/v1")
    return UserSettings(origin, variables=aws, service=name, base_url=url or None)


def _command(auth: Json) -> str | None:
    if not (program := text(auth, "command")):
        return None
    import shlex

    args = auth.get("args")
    line = shlex.join([program, *map(str, args if isinstance(args, list) else ())])
    return f"cd {shlex.quote(cwd)} && {line}" if (cwd := text(auth, "cwd")) else line
