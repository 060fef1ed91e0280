"""Codex's logins: a ChatGPT plan, or an API key that `codex login` has stored."""

import json

from agentrun.plugin import Json, number, text
from agentrun.plugin.login import Login, Refresh, Token, jwt_claims, unsigned_jwt
from agentrun_services import CHATGPT, OPENAI

_AUTH_CLAIM = "https://api.openai.com/auth"
_FACTS = ("chatgpt_account_id", "chatgpt_plan_type", "chatgpt_account_is_fedramp")
_ASKED = "agentrun-refresh"


def _mode(body: Json) -> str:
    return text(body, "auth_mode") or ("apikey" if text(body, "OPENAI_API_KEY") else "chatgpt")


def _read(body: Json) -> Token | None:
    if _mode(body) != "chatgpt" or not (access := text(body, "tokens", "access_token")):
        return None
    claims = jwt_claims(text(body, "tokens", "id_token") or "").get(_AUTH_CLAIM)
    facts = {name: claims[name] for name in _FACTS if isinstance(claims, dict) and name in claims}
    if account := text(body, "tokens", "account_id"):
        facts["chatgpt_account_id"] = account
    refresh = text(body, "tokens", "refresh_token") or ""
    return Token(access, refresh, number(jwt_claims(access), "exp"), facts)


def _write(token: Token) -> Json:
    tokens = {
        "id_token": unsigned_jwt({_AUTH_CLAIM: token.facts}),
        "access_token": token.access,
        "refresh_token": "",
        "account_id": token.facts.get("chatgpt_account_id"),
    }
    return {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2999-01-01T00:00:00Z"}


def _refresh(moved: str | None, work: str) -> Refresh:
    """codex reads the user's config.toml, so override settings that would bypass the login."""
    config = {
        "model_provider": "openai",
        "cli_auth_credentials_store": "file",
        "sqlite_home": work,
        "analytics.enabled": False,
        "features.plugins": False,
        "features.apps": False,
    }
    pairs = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in config.items())
    client = {"clientInfo": {"name": "agentrun", "version": "1"}}
    messages = (
        {"id": 0, "method": "initialize", "params": client},
        {"method": "initialized"},
        # With true it would refresh an expired login twice.
        {"id": _ASKED, "method": "account/read", "params": {"refreshToken": False}},
    )
    return Refresh(
        args=("app-server", *(word for pair in pairs for word in ("-c", pair))),
        env={"CODEX_HOME": moved} if moved else {},
        input="".join(json.dumps(message) + "\n" for message in messages),
        answer=json.dumps(_ASKED),
    )


def _read_key(body: Json) -> Token | None:
    key = text(body, "OPENAI_API_KEY")
    return Token(key) if key and _mode(body) == "apikey" else None


LOGINS = (
    Login(service=CHATGPT, read=_read, write=_write, refresh=_refresh),
    Login(service=OPENAI, read=_read_key),
)
