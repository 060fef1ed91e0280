"""Reads a login's newest token from the CLI's own storage, or from a variable.

A variable cannot be written to. So a login that came in one is copied to the state dir before its
first refresh, and is read from there afterwards:

    STATE/logins/DIGEST/FILE    a copy, named after the refresh token in the variable
    STATE/logins/DIGEST         or a link to the folder that has the token which replaced it

No refresh token is ever in two places that agentrun would refresh.
"""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from agentrun._base.atomic import write_note
from agentrun._base.locations import make_state_dir, state_dir
from agentrun.errors import Rejected
from agentrun.plugin import LoginStore
from agentrun.plugin.login import Login, Token
from agentrun.runner.auth.logins.storage import LoginStorage, cli_storage, parse_body


def unquoted(value: str) -> str:
    """Strip quotes, which `docker --env-file` and the forms of CI services keep."""
    value = value.strip()
    return value[1:-1] if value[:1] in ("'", '"') and value.endswith(value[0]) else value


class TokenSource:
    """A login in the CLI's own storage."""

    def __init__(self, store: LoginStore, login: Login, environ: Mapping[str, str]) -> None:
        self._store, self._login, self._environ = store, login, environ
        self._own = cli_storage(store, login, environ)
        #: A variable's name or a path, for messages.
        self.label = self._own.label
        #: None while the login is only in a variable.
        self.storage: LoginStorage | None = self._own

    def read(self) -> Token | None:
        """Read the current token. Writes nothing."""
        return self._login.read(self._own.read(self._store))

    def prepare_refresh(self, token: Token) -> LoginStorage:
        """Return the storage to refresh in. Raises `Rejected` if the new token would be lost."""
        return self._own

    def warning(self, token: Token) -> str | None:
        """The warning that a run with this token must give, if any."""
        return None


class VariableLogin(TokenSource):
    """A login in the store's `body_variable`."""

    def __init__(self, store: LoginStore, login: Login, environ: Mapping[str, str]) -> None:
        super().__init__(store, login, environ)
        self.label, self.storage = store.body_variable or "", None
        self._body = parse_body(unquoted(environ[self.label]), self.label, store)
        self._given = login.read(self._body)
        self._root = os.path.realpath(os.path.join(state_dir(environ), "logins"))

    def read(self) -> Token | None:
        if self._given and self._given.refresh:
            self.storage = self.storage or self._find(self._given)
        return self._login.read(self.storage.read(self._store)) if self.storage else self._given

    def prepare_refresh(self, token: Token) -> LoginStorage:
        environ = self._environ
        in_ci = environ.get("CI", "").lower() not in ("", "0", "false")
        if in_ci and self.storage != self._own and not environ.get("AGENTRUN_STATE_DIR"):
            raise Rejected(
                "a refresh would use up the variable's token, and the new one would be lost with "
                "this CI job; set AGENTRUN_STATE_DIR to a lasting folder, or update the variable"
            )
        make_state_dir(environ, "logins")
        if self.storage is None:
            if os.path.islink(self._entry(token)):
                raise Rejected("the file with its newer token is gone; update the variable")
            self.storage = self._storage_at(self._entry(token))
            os.makedirs(self.storage.folder, 0o700, exist_ok=True)
            write_note(Path(self.storage.file), self._body, once=True)
        folder = os.path.dirname(self.storage.file)
        target = folder if self.storage == self._own else os.path.basename(folder)
        for used in filter(None, (self._given, token)):
            with suppress(FileExistsError):
                os.symlink(target, self._entry(used))
        return self.storage

    def warning(self, token: Token) -> str | None:
        if not (self.storage and self._given) or token.refresh == self._given.refresh:
            return None
        return (
            f"the token in {self.label} is used up, and the login is now in {self.storage.file}; "
            "keep that file, or update the variable from it"
        )

    def _find(self, given: Token) -> LoginStorage | None:
        known = self._storage_at(self._entry(given))
        if os.path.isfile(known.file):
            return known
        for storage in self._storages():
            with suppress(Rejected):
                stored = self._login.read(storage.read(self._store))
                if stored and stored.refresh == given.refresh:
                    return storage
        return None

    def _storages(self) -> Iterator[LoginStorage]:
        yield self._own
        with suppress(OSError):
            entries = (os.path.join(self._root, name) for name in os.listdir(self._root))
            yield from (self._storage_at(entry) for entry in entries if not os.path.islink(entry))

    def _entry(self, token: Token) -> str:
        digest = hashlib.sha256(token.refresh.encode(errors="replace")).hexdigest()
        return os.path.join(self._root, digest[:32])

    def _storage_at(self, entry: str) -> LoginStorage:
        folder = os.path.realpath(entry)
        if folder == os.path.realpath(os.path.dirname(self._own.file)):
            return self._own
        return LoginStorage(os.path.join(folder, os.path.basename(self._store.file)), folder)
