"""Claude Code's Claude.ai login. Anthropic's terms keep it from passing through the gateway."""

import hashlib
import unicodedata

from agentrun.plugin import Json, number, text
from agentrun.plugin.login import REFRESHING, Login, Refresh, Token
from agentrun_services import ANTHROPIC

_ENTRY = "claudeAiOauth"
#: Without the plan, claude picks another default model.
_FACTS = ("scopes", "subscriptionType", "rateLimitTier")
_HOLD = {"type": "command", "command": f"while [ -e ~/.claude/{REFRESHING} ]; do sleep 0.1; done"}
#: Holds the next call back during a refresh: claude gives up on a 401 within two seconds.
SETTINGS = {"hooks": {"PostToolBatch": [{"hooks": [_HOLD]}]}}


def _read(body: Json) -> Token | None:
    if not (access := text(body, _ENTRY, "accessToken")):
        return None
    expires = number(body, _ENTRY, "expiresAt")
    facts = {name: body[_ENTRY][name] for name in _FACTS if name in body[_ENTRY]}
    refresh = text(body, _ENTRY, "refreshToken") or ""
    return Token(access, refresh, None if expires is None else expires / 1000, facts)


def _write(token: Token) -> Json:
    entry = {"accessToken": token.access, "refreshToken": None, "expiresAt": None}
    return {_ENTRY: {"scopes": ["user:inference"], **token.facts, **entry}}


def _refresh(moved: str | None, work: str) -> Refresh:
    """It refreshes as it starts. `auth status` would too, but drops an answer that takes 8 s."""
    return Refresh(
        args=(
            *("--print", "--input-format", "stream-json", "--output-format", "stream-json"),
            *("--verbose", "--setting-sources", "", "--strict-mcp-config"),
            "--no-session-persistence",
        ),
        env={
            # Only the login is the user's. Empty stands for its default place.
            "CLAUDE_CONFIG_DIR": work,
            "CLAUDE_SECURESTORAGE_CONFIG_DIR": moved or "",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        },
        busy=".oauth_refresh.lock",
    )


def _keychain_item(moved: str | None) -> str:
    if moved is None:
        return "Claude Code-credentials"
    digest = hashlib.sha256(unicodedata.normalize("NFC", moved).encode(errors="replace"))
    return f"Claude Code-credentials-{digest.hexdigest()[:8]}"


LOGINS = (
    Login(
        service=ANTHROPIC,
        read=_read,
        write=_write,
        refresh=_refresh,
        direct=True,
        limits=frozenset({"max_turns", "max_tokens", "max_cost"}),
        keychain_item=_keychain_item,
    ),
)
