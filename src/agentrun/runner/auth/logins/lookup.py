"""Finds the login that a run would use. It writes nothing, and refreshes nothing."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from agentrun.errors import Rejected
from agentrun.plugin import LoginStore
from agentrun.plugin.login import Login, Token
from agentrun.runner.auth.logins.sources import TokenSource, VariableLogin, unquoted
from agentrun.runner.auth.logins.storage import cli_storage


@dataclass(frozen=True)
class FoundLogin:
    store: LoginStore
    login: Login
    token: Token
    #: None for a bare token in the store's `token_variable`.
    source: TokenSource | None

    @property
    def origin(self) -> str:
        return self.source.label if self.source else self.store.token_variable or ""


def find_login(
    store: LoginStore, logins: Sequence[Login], environ: Mapping[str, str]
) -> FoundLogin | None:
    """Return the first of these logins that the user has. A variable overrides the CLI's file."""
    bare = unquoted(environ.get(store.token_variable or "", ""))
    if bare and (direct := next((login for login in logins if login.direct), None)):
        return _checked(FoundLogin(store, direct, Token(bare), None))
    given = environ.get(store.body_variable or "", "").strip()
    for login in logins:
        source = (VariableLogin if given else TokenSource)(store, login, environ)
        if token := source.read():
            return _checked(FoundLogin(store, login, token, source))
    return None


def login_origin(
    store: LoginStore, logins: Sequence[Login], environ: Mapping[str, str]
) -> str | None:
    """Say where one of these logins is stored, if anywhere. A broken login counts as none."""
    if any(cli_storage(store, login, environ).in_keychain() for login in logins):
        return "the keychain"
    try:
        found = find_login(store, [replace(login, keychain_item=None) for login in logins], environ)
    except Rejected:
        return None
    return found.origin if found else None


def _checked(found: FoundLogin) -> FoundLogin:
    token, fix = found.token, f"log in again with {found.store.command}"
    if not (token.access.isascii() and token.access.isprintable()) or " " in token.access:
        cause = "contains a space, a line break or another character that no token has"
        raise Rejected(f"{found.origin} {cause}; {fix}", failure="auth")
    if not token.refresh and token.expires_at is not None and token.expires_at <= time.time():
        raise Rejected(f"the login in {found.origin} has expired; {fix}", failure="auth")
    return found
