"""Chooses the server that a Kimi key belongs to. The coding plan has its own keys and server."""

from agentrun.plugin import SettingsRequest, UserSettings

#: In the order in which they are used.
KEYS = ("KIMI_API_KEY", "MOONSHOT_API_KEY", "KIMI_MODEL_API_KEY")
_PLAN_PREFIX = "sk-kimi-"
_PLAN_URL = "https://api.kimi.com/coding/v1"
_PLAN_MODEL = "kimi-for-coding"


def read_settings(request: SettingsRequest) -> UserSettings:
    if request.service not in (None, "moonshot"):
        return UserSettings(model=_PLAN_MODEL if request.service == "kimi-coding" else None)
    given = {name: value.strip() for name, value in request.environ.items() if value.strip()}
    key = next((name for name in KEYS if name in given), None)
    model = given.get("KIMI_MODEL_NAME")
    for variable in ("KIMI_MODEL_BASE_URL", "KIMI_BASE_URL"):
        if url := given.get(variable):
            is_plan = url.rstrip("/").endswith("/coding/v1")
            model = model or (_PLAN_MODEL if is_plan else None)
            return UserSettings(origin=variable, base_url=url, model=model)
    if key and given[key].startswith(_PLAN_PREFIX):
        return UserSettings(origin=key, base_url=_PLAN_URL, model=model or _PLAN_MODEL)
    return UserSettings(model=model)
