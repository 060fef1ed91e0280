"""Finds the model service that Gemini CLI would use, from its variables and settings.json."""

import re

from agentrun.plugin import SettingsFile, SettingsRequest, UserSettings, text
from agentrun_services.settings import header_pairs, is_on

_FILE = ".gemini/settings.json"
FILES = (SettingsFile(_FILE, (("GEMINI_CLI_HOME", _FILE),)),)
_VERTEX, _HEADERS = "GOOGLE_GENAI_USE_VERTEXAI", "GEMINI_CLI_CUSTOM_HEADERS"


def read_settings(request: SettingsRequest) -> UserSettings:
    environ = request.environ
    selected = text(request.files.get(_FILE), "security", "auth", "selectedType")
    by_file = selected == "vertex-ai"
    by_variable = is_on(environ, _VERTEX) and selected != "gemini-api-key"
    # A comma starts a header only if a name and a colon follow it.
    lines = re.split(r",(?=\s*[^,:]+:)", environ.get(_HEADERS, ""))
    return UserSettings(
        origin="selectedType in settings.json" if by_file else _VERTEX,
        service="vertex" if by_file or by_variable else None,
        headers=header_pairs(lines, _HEADERS),
        header_variable=_HEADERS,
        model=environ.get("GEMINI_MODEL", "").strip() or None,
        withheld=(_VERTEX,),
    )
