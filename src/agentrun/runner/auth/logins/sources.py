"""Where one login's newest token is to be had: the CLI's own place, or a variable.

A variable cannot be written to. So a login that came in one is copied to the state dir before its
first refresh, and lives there from then on:

    STATE/logins/DIGEST/FILE    a copy, named for the refresh token that the variable held
    STATE/logins/DIGEST         or a link to the folder where that token's successor lives

No refresh token is ever in two places that agentrun would refresh.
"""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from agentrun._base.atomic import write_note
from agentrun._base.locations import make_state_dir, state_dir
from agentrun.errors import Rejected
from agentrun.plugin import Json, LoginStore
from agentrun.plugin.login import Login, Token
from agentrun.runner.auth.logins.storage import LoginStorage, cli_storage, parse_body


def unquoted(value: str) -> str:
    """`docker --env-file` and the forms of CI services keep the quotes that a shell would drop."""
    value = value.strip()
    return value[1:-1] if value[:1] in ("'", '"') and value.endswith(value[0]) else value


class TokenSource(Protocol):
    #: A variable's name or a path, for messages.
    label: str
    #: None while the login is in a variable alone.
    place: LoginStorage | None

    def read(self) -> Token | None:
        """Changes nothing."""

    def home_for(self, token: Token) -> LoginStorage:
        """The place in which to refresh it. Raises `Rejected` where the new one would be lost."""

    def remark(self, token: Token) -> str | None:
        """What a run that uses this token must tell the user."""


class StoredLogin:
    def __init__(self, store: LoginStore, login: Login, environ: Mapping[str, str]) -> None:
        self._store, self._login = store, login
        self._place = cli_storage(store, login, environ)
        self.label = self._place.label
        self.place: LoginStorage | None = self._place

    def read(self) -> Token | None:
        return self._login.read(self._place.read(self._store))

    def home_for(self, token: Token) -> LoginStorage:
        return self._place

    def remark(self, token: Token) -> str | None:
        return None


class VariableLogin:
    def __init__(
        self, name: str, store: LoginStore, login: Login, environ: Mapping[str, str]
    ) -> None:
        self._store, self._login, self._environ = store, login, environ
        self._body: Json = parse_body(unquoted(environ[name]), name, store)
        self._given = login.read(self._body)
        self._own = cli_storage(store, login, environ)
        self._root = os.path.realpath(os.path.join(state_dir(environ), "logins"))
        self.label = name
        self.place: LoginStorage | None = None

    def read(self) -> Token | None:
        if self._given and self._given.refresh:
            self.place = self.place or self._find(self._given)
        return self._login.read(self.place.read(self._store)) if self.place else self._given

    def home_for(self, token: Token) -> LoginStorage:
        environ = self._environ
        in_ci = environ.get("CI", "").lower() not in ("", "0", "false")
        if in_ci and self.place != self._own and not environ.get("AGENTRUN_STATE_DIR"):
            raise Rejected(
                "a refresh would spend the variable's token, and the new one would go with this CI "
                "job; set AGENTRUN_STATE_DIR to a folder that outlives it, or set the variable anew"
            )
        make_state_dir(environ, "logins")
        if self.place is None:
            if os.path.islink(self._entry(token)):
                raise Rejected("the file that took over from it is gone; set the variable anew")
            self.place = self._in(self._entry(token))
            os.makedirs(self.place.folder, 0o700, exist_ok=True)
            write_note(Path(self.place.file), self._body, once=True)
        folder = os.path.dirname(self.place.file)
        target = folder if self.place == self._own else os.path.basename(folder)
        for spent in filter(None, (self._given, token)):
            with suppress(FileExistsError):
                os.symlink(target, self._entry(spent))
        return self.place

    def remark(self, token: Token) -> str | None:
        if not (self.place and self._given) or token.refresh == self._given.refresh:
            return None
        return (
            f"the token in {self.label} is spent, and the login now lives in {self.place.file}; "
            "keep that file, or set the variable anew from it"
        )

    def _find(self, given: Token) -> LoginStorage | None:
        known = self._in(self._entry(given))
        if os.path.isfile(known.file):
            return known
        for place in self._places():
            with suppress(Rejected):
                held = self._login.read(place.read(self._store))
                if held and held.refresh == given.refresh:
                    return place
        return None

    def _places(self) -> Iterator[LoginStorage]:
        yield self._own
        with suppress(OSError):
            entries = (os.path.join(self._root, name) for name in os.listdir(self._root))
            yield from (self._in(entry) for entry in entries if not os.path.islink(entry))

    def _entry(self, token: Token) -> str:
        digest = hashlib.sha256(token.refresh.encode(errors="replace")).hexdigest()
        return os.path.join(self._root, digest[:32])

    def _in(self, entry: str) -> LoginStorage:
        folder = os.path.realpath(entry)
        if folder == os.path.realpath(os.path.dirname(self._own.file)):
            return self._own
        return LoginStorage(os.path.join(folder, os.path.basename(self._store.file)), folder)
