"""Reads and validates the variables that configure a cloud."""

import os
import re
from collections.abc import Iterator, Mapping

from agentrun.plugin import Rejected

#: A region, or another part of a host name.
LABEL = r"[A-Za-z0-9][A-Za-z0-9-]{0,63}"
_URL = r"(?i)https?://(\[[0-9a-f:.]+\]|[a-z0-9_.-]+)(:[0-9]{1,5})?(/[\w/%:@.~+=,-]*)?"


class Variables:
    """Each method takes alternative names, and uses the first that is set and not blank."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ

    def get(self, *names: str) -> str:
        return next((self._environ[name].strip() for name in self.set_among(*names)), "")

    def set_among(self, *names: str) -> Iterator[str]:
        return (name for name in names if self._environ.get(name, "").strip())

    def is_on(self, name: str) -> bool:
        return self.get(name).lower() in ("1", "true", "yes", "on")

    def matching(self, pattern: str, example: str, *names: str) -> str:
        """The value, which must match the pattern. The error does not repeat it."""
        for name in self.set_among(*names):
            if not re.fullmatch(pattern, self.get(name), re.ASCII):
                raise Rejected(f"{name} is not valid", fix=f"write it like {example}")
            return self.get(name)
        return ""

    def url(self, *names: str) -> str:
        example = "https://example.com/path, with no password or query"
        return self.matching(_URL, example, *names).rstrip("/")

    def path(self, name: str, default_in_home: str = "") -> str:
        value = self.get(name) or (default_in_home and f"~/{default_in_home}")
        return value and self.absolute(value)

    def absolute(self, path: str) -> str:
        if path.partition("/")[0] == "~":
            path = (self.get("HOME") or os.path.expanduser("~")) + path[1:]
        return os.path.abspath(path)

    def require_exported(self, library: str, *names: str) -> None:
        """Reject a value that the library would miss, and so sign in to another account."""
        for name in self.set_among(*names):
            if self._environ[name] != os.environ.get(name):
                cause = f"{library} reads {name} only from agentrun's own environment"
                raise Rejected(cause, fix="export it before you start agentrun", failure="auth")
