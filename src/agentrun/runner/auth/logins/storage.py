"""Reads a CLI's stored logins from a file or, on macOS, first from a keychain item."""

import json
import os
import re
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from agentrun._base.locations import user_home
from agentrun._base.text import parse_json, read_text
from agentrun.errors import Rejected
from agentrun.plugin import Json, LoginStore
from agentrun.plugin.login import Login

_SECURITY = "/usr/bin/security"
_NO_SUCH_ITEM = 44
_KEYCHAIN_S = 10
_REREADS = 4


class LoginStorage(NamedTuple):
    file: str
    #: The folder, if a variable names it. None for the CLI's default.
    moved: str | None = None
    #: The command that finds the keychain item.
    keychain: Sequence[str] = ()
    #: Whether the item may be a bare key instead of JSON.
    bare: bool = False

    @property
    def folder(self) -> str:
        """The real file's folder, so that runs which reach it through a link share one lock."""
        return os.path.dirname(os.path.realpath(self.file))

    @property
    def label(self) -> str:
        return f"the keychain or {self.file}" if self.keychain else self.file

    def text(self) -> str:
        """The stored text, or an empty string if there is no login."""
        code, secret = self._ask_keychain("-w")
        if code == 0:
            secret = _from_hex(secret.strip())
            return json.dumps({"key": secret}) if self.bare and secret[:1] != "{" else secret
        if os.path.isfile(self.file):
            return read_text(self.file, "the login file")
        if code != _NO_SUCH_ITEM:
            fix = "run `security unlock-keychain`"
            raise Rejected("the keychain cannot be read", fix=fix, failure="auth")
        return ""

    def read(self, store: LoginStore) -> Json:
        for _ in range(_REREADS):
            text = self.text()
            if text.rstrip().endswith("}") or not os.path.isfile(self.file):
                break
            time.sleep(0.05)  # a CLI may be writing it in place
        return parse_body(text, self.label, store)

    def in_keychain(self) -> bool:
        """Whether the item exists. Does not read the secret, so macOS shows no dialog."""
        return self._ask_keychain()[0] == 0

    def _ask_keychain(self, *flags: str) -> tuple[int, str]:
        if not self.keychain:
            return _NO_SUCH_ITEM, ""
        import subprocess

        command = [*self.keychain, *flags]
        try:
            done = subprocess.run(command, input=b"", capture_output=True, timeout=_KEYCHAIN_S)
        except (OSError, subprocess.TimeoutExpired):
            return -1, ""
        return done.returncode, done.stdout.decode(errors="replace")


def cli_storage(store: LoginStore, login: Login, environ: Mapping[str, str]) -> LoginStorage:
    """Find where the user's CLI stores this login."""
    file, moved = store.locate(user_home(environ), environ)
    if login.file:
        file = login.file(user_home(environ), environ)
    if sys.platform != "darwin" or not login.keychain_item:
        return LoginStorage(file, moved)
    import pwd

    user = environ.get("USER") or pwd.getpwuid(os.getuid()).pw_name
    item = ("-a", user, "-s", login.keychain_item(moved))
    return LoginStorage(file, moved, (_SECURITY, "find-generic-password", *item), bool(login.file))


def parse_body(text: str, what: str, store: LoginStore) -> Json:
    """Parse a login file. The error shows none of its text."""
    with suppress(Rejected):
        if isinstance(body := parse_json(text.lstrip("\ufeff").strip() or "{}", what), dict):
            return body
    fix = f"log in again with {store.command}"
    raise Rejected(f"{what} is not the JSON of a login file", fix=fix, failure="auth")


def _from_hex(secret: str) -> str:
    """Decode the hex that `security` prints for a value that is not all printable ASCII."""
    if re.fullmatch("([0-9a-fA-F]{2})+", secret):
        return bytes.fromhex(secret).decode(errors="replace")
    return secret
