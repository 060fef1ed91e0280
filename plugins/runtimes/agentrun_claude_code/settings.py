"""Finds the model service that Claude Code would use, from its variables and settings.json."""

from agentrun.plugin import SettingsFile, SettingsRequest, UserSettings, text
from agentrun_services.settings import header_pairs, is_on, strings, unsupported

_FILE = ".claude/settings.json"
FILES = (SettingsFile(_FILE, (("CLAUDE_CONFIG_DIR", "settings.json"),)),)
#: The switches, which outrank every key and login, and the service that each stands for.
_CLOUDS = {
    "BEDROCK": "bedrock",
    "FOUNDRY": "foundry",
    "ANTHROPIC_AWS": "anthropic-aws",
    "ANTHROPIC_GOOGLE_CLOUD": "anthropic-google-cloud",
    "MANTLE": "bedrock",
    "VERTEX": "vertex",
    "GATEWAY": "claude-gateway",
}
_HEADERS = "ANTHROPIC_CUSTOM_HEADERS"
_KEYS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY")
_PASSED = (
    *("ANTHROPIC_DEFAULT_", "ANTHROPIC_SMALL_FAST_MODEL", "ANTHROPIC_BETAS"),
    *("CLAUDE_CODE_SUBAGENT_MODEL", "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"),
    *("CLAUDE_CODE_MAX_OUTPUT_TOKENS", "CLAUDE_CODE_MAX_CONTEXT_TOKENS", "DISABLE_PROMPT_CACHING"),
)
#: The variables of settings.json that can affect how the model is reached.
_RELEVANT = (
    *(*_PASSED, "ANTHROPIC_", "CLAUDE_CODE_USE_", "CLAUDE_CODE_SKIP_", "CLAUDE_CODE_API_KEY_"),
    *("CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_CLIENT_CERT", "AWS_", "AZURE_", "GOOGLE_", "GCLOUD_"),
    *("CLOUD_ML_", "VERTEX_", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "NODE_EXTRA_CA_CERTS"),
)
#: Ways to reach a model that the gateway lacks.
_UNSUPPORTED = ("CLAUDE_CODE_CLIENT_CERT", "ANTHROPIC_UNIX_SOCKET")


def read_settings(request: SettingsRequest) -> UserSettings:
    file = dict(request.files.get(_FILE, {}))
    helper = text(file, "apiKeyHelper")
    own = strings(file, "env")
    own = own if helper else {name: own[name] for name in own if name.startswith(_RELEVANT)}
    environ = {**request.environ, **own}
    for name in filter(environ.get, _UNSUPPORTED):
        raise unsupported(f"agentrun's gateway does not support {name}", "unset it")
    cloud = next((name for name in _CLOUDS if is_on(environ, f"CLAUDE_CODE_USE_{name}")), None)
    if cloud == "BEDROCK" and text(file, "awsCredentialExport") and not request.service:
        cause = "agentrun does not run awsCredentialExport of settings.json"
        raise unsupported(cause, "set it as credential_process of an AWS profile")
    signs = cloud and not is_on(environ, f"CLAUDE_CODE_SKIP_{cloud}_AUTH")
    if signs or any(environ.get(name, "").strip() for name in _KEYS):
        helper = None
    ttl_ms = environ.get("CLAUDE_CODE_API_KEY_HELPER_TTL_MS", "")
    # Another server may know only the model that the settings name.
    saved = text(file, "model") if cloud or environ.get("ANTHROPIC_BASE_URL") else None
    return UserSettings(
        origin=f"CLAUDE_CODE_USE_{cloud}" if cloud else "settings.json",
        variables=own,
        service=cloud and _CLOUDS[cloud],
        key_command=helper,
        key_command_ttl_s=int(ttl_ms[:15]) / 1000 if ttl_ms.isdecimal() else None,
        key_origin="apiKeyHelper",
        headers=header_pairs(environ.get(_HEADERS, "").splitlines(), _HEADERS),
        header_variable=_HEADERS,
        model=environ.get("ANTHROPIC_MODEL", "").strip() or saved,
        passed={name: v for name, v in environ.items() if name.startswith(_PASSED) and v},
        withheld=tuple(f"CLAUDE_CODE_USE_{name}" for name in _CLOUDS),
    )
