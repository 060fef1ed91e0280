"""What a detector reads, and what it returns. A detector does no other I/O, and runs nothing."""

import json
import tomllib
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, NamedTuple


class Recipe(NamedTuple):
    """How to test one kind of project. All fields after `kind` are options."""

    kind: str
    check: tuple[str, ...]
    setup: tuple[str, ...] = ()
    #: Only presets: `init` trusts what it writes, so a repository must not choose a host.
    setup_allow_host: tuple[str, ...] = ()
    allow_host: tuple[str, ...] = ()


class Folder(NamedTuple):
    """The files of a commit, at or below one folder. A missing or broken file reads as empty."""

    paths: Collection[str]
    read: Callable[[str], bytes]

    def below(self, name: str) -> "Folder":
        paths = {path[len(name) + 1 :] for path in self.paths if path.startswith(f"{name}/")}
        return Folder(paths, lambda path: self.read(f"{name}/{path}"))

    def first(self, *names: str) -> str | None:
        return next((name for name in names if name in self.paths), None)

    def text(self, name: str) -> str:
        return self.read(name).decode("utf-8-sig", "replace") if name in self.paths else ""

    def table(self, name: str, *keys: str) -> dict[str, Any]:
        """The object at these keys of a JSON or TOML file."""
        found: Any = None
        with suppress(ValueError, RecursionError):
            found = (json.loads if name.endswith(".json") else tomllib.loads)(self.text(name))
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found if isinstance(found, dict) else {}
