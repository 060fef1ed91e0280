"""pi's logins: a Claude.ai or ChatGPT plan, or an API key that `/login` has stored."""

from dataclasses import replace
from functools import partial

from agentrun.plugin import Json, Service, number, text
from agentrun.plugin.login import Login, Refresh, Token, jwt_claims, unsigned_jwt
from agentrun_services import ANTHROPIC, CHATGPT, GOOGLE, OPENAI, OPENROUTER

_AUTH_CLAIM = "https://api.openai.com/auth"
_NEVER_MS = 1 << 52


def _read(service: str, body: Json) -> Token | None:
    if text(body, service, "type") != "oauth" or not (access := text(body, service, "access")):
        return None
    expires = number(body, service, "expires")
    refresh = text(body, service, "refresh") or ""
    return Token(access, refresh, None if expires is None else expires / 1000)


def _write(service: str, token: Token) -> Json:
    return {service: {"type": "oauth", "access": token.access, "refresh": "", "expires": _NEVER_MS}}


def _refresh(service: str, moved: str | None, work: str) -> Refresh:
    return Refresh(
        args=("auth", "print-bearer-token", "--provider", service, "--min-expiry", "5m"),
        env={"PI_CODING_AGENT_DIR": moved} if moved else {},
    )


def _with_account(token: Token, word: str) -> str:
    """Build a placeholder with the account id, which pi reads from the access token."""
    account = text(jwt_claims(token.access), _AUTH_CLAIM, "chatgpt_account_id")
    return unsigned_jwt({_AUTH_CLAIM: {"chatgpt_account_id": account}}, word)


def _read_key(service: str, body: Json) -> Token | None:
    """Read an API key, unless it names a command or variable. OpenRouter's sign-in gives a key."""
    if service == OPENROUTER.name and (token := _read(service, body)):
        return Token(token.access)
    key = text(body, service, "key") if text(body, service, "type") == "api_key" else None
    return Token(key) if key and not key.startswith("!") and "$" not in key else None


def _subscription(service: Service) -> Login:
    return Login(
        # pi itself sends a login to no base URL that a variable names.
        service=replace(service, base_url_variable=None),
        read=partial(_read, service.name),
        write=partial(_write, service.name),
        refresh=partial(_refresh, service.name),
    )


LOGINS = (
    # Anthropic's terms forbid sending a Claude.ai login through the gateway.
    replace(
        _subscription(ANTHROPIC),
        direct=True,
        limits=frozenset({"max_turns", "max_tokens", "max_cost"}),
    ),
    replace(_subscription(CHATGPT), placeholder=_with_account),
    _subscription(OPENAI),
    *(
        Login(service=service, read=partial(_read_key, service.name))
        for service in (ANTHROPIC, OPENAI, GOOGLE, OPENROUTER)
    ),
)
