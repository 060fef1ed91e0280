"""pi's logins: a Claude.ai or ChatGPT plan, or an API key that `/login` has stored."""

from dataclasses import replace
from functools import partial

from agentrun.plugin import Json, Service, number, text
from agentrun.plugin.login import Login, Refresh, Token, jwt_claims, unsigned_jwt
from agentrun_services import ANTHROPIC, CHATGPT, GOOGLE, OPENAI, OPENROUTER

_AUTH_CLAIM = "https://api.openai.com/auth"
_NEVER_MS = 1 << 52


def _read(provider: str, body: Json) -> Token | None:
    if text(body, provider, "type") != "oauth" or not (access := text(body, provider, "access")):
        return None
    expires = number(body, provider, "expires")
    refresh = text(body, provider, "refresh") or ""
    return Token(access, refresh, None if expires is None else expires / 1000)


def _write(provider: str, token: Token) -> Json:
    return {
        provider: {"type": "oauth", "access": token.access, "refresh": "", "expires": _NEVER_MS}
    }


def _refresh(provider: str, moved: str | None, work: str) -> Refresh:
    return Refresh(
        args=("auth", "print-bearer-token", "--provider", provider, "--min-expiry", "5m"),
        env={"PI_CODING_AGENT_DIR": moved} if moved else {},
    )


def _with_account(token: Token, word: str) -> str:
    """pi takes the account that it names in each call from the access token."""
    account = text(jwt_claims(token.access), _AUTH_CLAIM, "chatgpt_account_id")
    return unsigned_jwt({_AUTH_CLAIM: {"chatgpt_account_id": account}}, word)


def _read_key(provider: str, body: Json) -> Token | None:
    """Not one that names a command or a variable. OpenRouter's sign-in yields a plain key."""
    if provider == OPENROUTER.name and (token := _read(provider, body)):
        return Token(token.access)
    key = text(body, provider, "key") if text(body, provider, "type") == "api_key" else None
    return Token(key) if key and not key.startswith("!") and "$" not in key else None


def _plan(service: Service) -> Login:
    return Login(
        # pi itself sends a login to no base URL that a variable names.
        service=replace(service, base_url_variable=None),
        read=partial(_read, service.name),
        write=partial(_write, service.name),
        refresh=partial(_refresh, service.name),
    )


LOGINS = (
    # Anthropic's terms keep a Claude.ai login from passing through the gateway.
    replace(
        _plan(ANTHROPIC), direct=True, limits=frozenset({"max_turns", "max_tokens", "max_cost"})
    ),
    replace(_plan(CHATGPT), placeholder=_with_account),
    _plan(OPENAI),
    *(
        Login(service=service, read=partial(_read_key, service.name))
        for service in (ANTHROPIC, OPENAI, GOOGLE, OPENROUTER)
    ),
)
