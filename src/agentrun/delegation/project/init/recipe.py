"""What a detector reads, and what it returns. A detector does no other I/O, and runs nothing."""

import json
import tomllib
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple


class Key(NamedTuple):
    """The files that a setup reads, for `setup_key`, or why they cannot be listed.

    A setup that may build or copy the project's sources has none: its reused result would test
    old code. The patterns match at any depth. They also name files that do not exist yet.
    """

    patterns: tuple[str, ...] = ()
    obstacle: str | None = None

    @classmethod
    def of(cls, *patterns: str) -> "Key":
        return cls((*patterns, ".tool-versions", "*mise.toml"))

    @classmethod
    def unless(cls, obstacles: Iterator[str], patterns: tuple[str, ...]) -> "Key":
        return cls(obstacle=first) if (first := next(obstacles, None)) else cls.of(*patterns)


class Recipe(NamedTuple):
    """How to test one kind of project. The fields between `kind` and `key` are options."""

    kind: str
    check: tuple[str, ...]
    setup: tuple[str, ...] = ()
    #: Only presets: `init` trusts what it writes, so a repository must not choose a host.
    setup_allow_host: tuple[str, ...] = ()
    allow_host: tuple[str, ...] = ()
    key: Key = Key()


class Folder(NamedTuple):
    """The files of a commit, at or below one folder. A missing or broken file reads as empty."""

    paths: Collection[str]
    read: Callable[[str], bytes]
    #: The repository's root, if this is another folder.
    root: "Folder | None" = None

    def below(self, name: str) -> "Folder":
        paths = {path[len(name) + 1 :] for path in self.paths if path.startswith(f"{name}/")}
        return Folder(paths, lambda path: self.read(f"{name}/{path}"), self.root or self)

    def installed_paths(self, is_workspace: bool) -> list[str]:
        """The paths, from the root, whose manifests an install here may use."""
        if self.root:  # it may be a member of a workspace above
            return sorted(self.root.paths)
        return sorted(path for path in self.paths if is_workspace or "/" not in path)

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
