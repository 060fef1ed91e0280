"""Reads the `COPILOT_PROVIDER_*` variables, which give Copilot CLI a model service."""

from collections.abc import Mapping
from dataclasses import replace

from agentrun.plugin import Key, Service, SettingsRequest, UserSettings
from agentrun_services.settings import header_pairs, unsupported

_URL = "COPILOT_PROVIDER_BASE_URL"
_KEY = "COPILOT_PROVIDER_API_KEY"
TOKEN = Key("COPILOT_PROVIDER_BEARER_TOKEN")
_COMMAND = "COPILOT_PROVIDER_API_KEY_COMMAND"
_HEADERS = "COPILOT_PROVIDER_HEADERS"
_MODELS = ("COPILOT_PROVIDER_WIRE_MODEL", "COPILOT_MODEL", "COPILOT_PROVIDER_MODEL_ID")
_LIMITS = ("COPILOT_PROVIDER_MAX_PROMPT_TOKENS", "COPILOT_PROVIDER_MAX_OUTPUT_TOKENS")
#: The only default. Copilot CLI itself never uses a vendor's variable, such as OPENAI_API_KEY.
PROVIDER = Service(
    name="copilot-provider",
    protocol="chat",
    base_url="https://api.openai.com/v1",
    keys=(Key(_KEY), TOKEN),
    base_url_variable=_URL,
    needs_url=True,
    needs_key=False,
)


def read_settings(request: SettingsRequest) -> UserSettings:
    environ = {name: value.strip() for name, value in request.environ.items() if value.strip()}
    passed = _LIMITS if request.model else (*_LIMITS, "COPILOT_PROVIDER_MODEL_ID")
    settings = UserSettings(
        origin=_URL,
        key_command=None if TOKEN.variable in environ else environ.get(_COMMAND),
        key_origin=_COMMAND,
        headers=header_pairs(environ.get(_HEADERS, "").replace("\\n", "\n").splitlines(), _HEADERS),
        header_variable=_HEADERS,
        model=next(filter(None, map(environ.get, _MODELS)), None),
        passed={name: environ[name] for name in passed if name in environ},
    )
    if _URL not in environ or request.service not in (None, PROVIDER.name):
        return settings
    service = _service(environ)
    if environ.get("COPILOT_PROVIDER_TYPE") == "azure":
        return settings._replace(service=service, base_url=_azure_url(environ))
    return settings if service == PROVIDER else settings._replace(service=service)


def _service(environ: Mapping[str, str]) -> Service:
    kind = environ.get("COPILOT_PROVIDER_TYPE", "openai")
    api = environ.get("COPILOT_PROVIDER_WIRE_API", "completions")
    if kind == "anthropic":
        keys = (Key(_KEY, "x-api-key", ""), TOKEN)
        return replace(
            PROVIDER, protocol="messages", base_url="https://api.anthropic.com", keys=keys
        )
    if kind not in ("openai", "azure"):
        cause = f"agentrun does not know COPILOT_PROVIDER_TYPE={kind!r:.40}"
        raise unsupported(cause, "set it to openai, azure or anthropic")
    if api not in ("completions", "responses"):
        cause = f"agentrun does not know COPILOT_PROVIDER_WIRE_API={api!r:.40}"
        raise unsupported(cause, "set it to completions or responses")
    key = Key(_KEY, "api-key", "") if kind == "azure" else Key(_KEY)
    return replace(
        PROVIDER, protocol="responses" if api == "responses" else "chat", keys=(key, TOKEN)
    )


def _azure_url(environ: Mapping[str, str]) -> str:
    if "COPILOT_PROVIDER_AZURE_API_VERSION" in environ:
        cause = "agentrun does not support COPILOT_PROVIDER_AZURE_API_VERSION"
        raise unsupported(cause, "unset it, to use Azure's v1 API")
    return environ[_URL].partition("/openai/")[0].rstrip("/").removesuffix("/openai") + "/openai/v1"
