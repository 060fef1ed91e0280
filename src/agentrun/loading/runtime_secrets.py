"""What every installed runtime keeps private, read from its `private.txt` without importing it.

One agent must not read another's login, so each run needs this of all runtimes. The file lies in
the plugin's top package, and each of its lines is a comment or one of:

    path ~/.acme            a login or history; it may also start with a variable, as $ACME_HOME/x
    key ACME_API_KEY        a variable that holds a model key
    marker ACME_SESSION_*   variables by which the CLI knows that it runs inside itself
"""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from agentrun.install.discovery import RUNTIMES, entries

FILE = "private.txt"


class RuntimeSecrets(NamedTuple):
    paths: tuple[str, ...]
    keys: frozenset[str]
    markers: tuple[str, ...]

    def places(self, homes: Sequence[str], environ: Mapping[str, str]) -> Iterator[str]:
        for path in self.paths:
            start, slash, rest = path.partition("/")
            roots = homes if start == "~" else [environ.get(start.removeprefix("$"), "")]
            yield from (root + slash + rest for root in roots if os.path.isabs(root))

    def is_marker(self, name: str) -> bool:
        """A variable that moves a runtime's files counts too: it would lead out of HOME."""
        return f"${name}" in self.paths or any(
            name.startswith(marker[:-1]) if marker.endswith("*") else name == marker
            for marker in self.markers
        )


def read_all() -> RuntimeSecrets:
    packages = {entry.target.replace(":", ".").partition(".")[0] for entry in entries(RUNTIMES)}
    return parse("\n".join(map(_read, sorted(packages))))


def parse(text: str) -> RuntimeSecrets:
    lines = [line.strip().partition(" ") for line in text.splitlines() if "\0" not in line]
    paths, keys, markers = (
        tuple(value.strip() for word, _, value in lines if word == kind and value)
        for kind in ("path", "key", "marker")
    )
    return RuntimeSecrets(paths, frozenset(keys), markers)


def _read(package: str) -> str:
    for finder in sys.meta_path:
        try:
            if spec := finder.find_spec(package, None):
                folder = next(iter(spec.submodule_search_locations or ()))
                with open(os.path.join(folder, FILE), encoding="utf-8-sig") as file:
                    return file.read()
        except (OSError, ValueError, ImportError, AttributeError, StopIteration):
            continue
    return ""
