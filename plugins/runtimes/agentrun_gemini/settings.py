"""Finds the model service that Gemini CLI would use, from its variables and ~/.gemini."""

import re

from agentrun.plugin import SettingsFile, SettingsRequest, UserSettings, text
from agentrun_services.settings import header_pairs, is_on, strings

_FILE, _ENV = ".gemini/settings.json", ".gemini/.env"
FILES = tuple(SettingsFile(file, (("GEMINI_CLI_HOME", file),)) for file in (_FILE, _ENV))
_VERTEX, _HEADERS = "GOOGLE_GENAI_USE_VERTEXAI", "GEMINI_CLI_CUSTOM_HEADERS"
_NO_LOGIN = "gemini is set to use your Google login, which agentrun cannot, so the key is billed"


def read_settings(request: SettingsRequest) -> UserSettings:
    saved = strings(request.files, _ENV).items()
    own = {
        n: v for n, v in saved if n.startswith(("GEMINI_", "GOOGLE_")) and n not in request.environ
    }
    environ = {**request.environ, **own}
    selected = text(request.files.get(_FILE), "security", "auth", "selectedType")
    by_file = selected == "vertex-ai"
    by_variable = is_on(environ, _VERTEX) and selected != "gemini-api-key"
    # A comma starts a header only if a name and a colon follow it.
    lines = re.split(r",(?=\s*[^,:]+:)", environ.get(_HEADERS, ""))
    return UserSettings(
        origin="selectedType in settings.json" if by_file else _VERTEX,
        variables=own,
        service="vertex" if by_file or by_variable else None,
        headers=header_pairs(lines, _HEADERS),
        header_variable=_HEADERS,
        model=environ.get("GEMINI_MODEL", "").strip() or None,
        withheld=(_VERTEX,),
        warnings=(_NO_LOGIN,) if selected == "oauth-personal" and not by_variable else (),
    )
