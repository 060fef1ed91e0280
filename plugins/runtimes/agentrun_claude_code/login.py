"""Claude Code's logins: a Claude.ai plan, or an API key from the Console.

Anthropic's terms forbid sending a Claude.ai login through the gateway.
"""

import hashlib
import unicodedata
from collections.abc import Mapping
from functools import partial

from agentrun.plugin import Json, number, text
from agentrun.plugin.login import REFRESHING, Login, Refresh, Token
from agentrun_services import ANTHROPIC

_ENTRY = "claudeAiOauth"
#: Without the plan, claude picks another default model.
_FACTS = ("scopes", "subscriptionType", "rateLimitTier")
_WAIT = {"type": "command", "command": f"while [ -e ~/.claude/{REFRESHING} ]; do sleep 0.1; done"}
#: Delays the next call during a refresh: claude gives up on a 401 within two seconds.
SETTINGS = {"hooks": {"PostToolBatch": [{"hooks": [_WAIT]}]}}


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
    """claude refreshes at start-up. `auth status` does too, but drops a reply that takes 8 s."""
    return Refresh(
        args=(
            *("--print", "--input-format", "stream-json", "--output-format", "stream-json"),
            *("--verbose", "--setting-sources", "", "--strict-mcp-config"),
            "--no-session-persistence",
        ),
        env={
            # Use only the user's login, not their settings. Empty means its default location.
            "CLAUDE_CONFIG_DIR": work,
            "CLAUDE_SECURESTORAGE_CONFIG_DIR": moved or "",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        },
        busy=".oauth_refresh.lock",
    )


def _keychain_item(name: str, moved: str | None) -> str:
    if moved is None:
        return name
    digest = hashlib.sha256(unicodedata.normalize("NFC", moved).encode(errors="replace"))
    return f"{name}-{digest.hexdigest()[:8]}"


def _config_file(home: str, environ: Mapping[str, str]) -> str:
    return f"{environ.get('CLAUDE_CONFIG_DIR') or home}/.claude.json"


def _read_key(body: Json) -> Token | None:
    """Read the API key that `claude auth login --console` has stored."""
    key = text(body, "primaryApiKey") or text(body, "key")
    return Token(key) if key else None


LOGINS = (
    Login(
        service=ANTHROPIC,
        read=_read,
        write=_write,
        refresh=_refresh,
        direct=True,
        limits=frozenset({"max_turns", "max_tokens", "max_cost"}),
        keychain_item=partial(_keychain_item, "Claude Code-credentials"),
    ),
    Login(
        service=ANTHROPIC,
        read=_read_key,
        file=_config_file,
        keychain_item=partial(_keychain_item, "Claude Code"),
    ),
)
