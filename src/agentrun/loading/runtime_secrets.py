"""Reads the `private.txt` of every installed runtime and model service, without importing it.

One agent must not read another's login, so each run needs this for all plugins. The file is in
the plugin's top package, and each of its lines is a comment or one of:

    path ~/.acme            a login or history; it may also start with a variable, as $ACME_HOME/x
    key ACME_API_KEY        a variable that contains a model key
    marker ACME_SESSION_*   variables that tell the CLI that it was started by itself
"""

import functools
import importlib.util
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from agentrun.errors import Rejected, nearest
from agentrun.install.discovery import RUNTIMES, SERVICES, entries

FILE = "private.txt"
#: For each keyword, the pattern of its value and a description of it.
_VALUES = {
    "path": (r"(?!.*\s#)(~|\$\w+)(/[^\0]*)?", "one path that starts with ~/ or $VARIABLE"),
    "key": (r"\w+", "one variable name"),
    "marker": (r"\w+\*?", "one variable name, which may end in *"),
}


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
        """A variable that moves a runtime's files also counts: it would point outside HOME."""
        return f"${name}" in self.paths or any(
            name.startswith(marker[:-1]) if marker.endswith("*") else name == marker
            for marker in self.markers
        )


def read_all(*more_packages: str) -> RuntimeSecrets:
    """Read every plugin's file. A faulty one is rejected, since its secrets would be exposed."""
    plugins = (*entries(RUNTIMES), *entries(SERVICES))
    targets = {*(entry.target for entry in plugins), *more_packages}
    packages = sorted({target.replace(":", ".").partition(".")[0] for target in targets})
    files = _all_files(tuple(packages), tuple(sys.path))
    lines = [line for path in files for line in _lines(path, _read(path))]
    paths, keys, markers = (tuple(v for word, v in lines if word == kind) for kind in _VALUES)
    return RuntimeSecrets(paths, frozenset(keys), markers)


@functools.cache  # a delegation asks for each of its sandboxes
def _all_files(packages: tuple[str, ...], _search_path: tuple[str, ...]) -> list[str]:
    return [path for package in packages for path in _files(package)]


def _files(package: str) -> list[str]:
    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):  # a broken entry point is reported when its runtime is used
        return []
    folders = spec.submodule_search_locations if spec else None
    return [os.path.join(folder, FILE) for folder in folders or ()]


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", 0) as file:
            return file.read()
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not os.path.islink(path):
            return b""
        raise _faulty(f"cannot read {path}: {error.strerror}") from None


@functools.cache
def _lines(path: str, content: bytes) -> list[tuple[str, str]]:
    return list(_parse(path, content))


def _parse(path: str, content: bytes) -> Iterator[tuple[str, str]]:
    for number, data in enumerate(content.splitlines(), 1):
        try:
            text = data.decode().removeprefix("\ufeff")
        except UnicodeDecodeError:
            raise _faulty(f"{path}, line {number}: it is not UTF-8") from None
        word, value = [*text.strip().split(maxsplit=1), "", ""][:2]
        if not word or word.startswith("#"):
            continue
        if word not in _VALUES:
            problem = f"the line must start with path, key or marker{nearest(word, _VALUES)}"
            raise _faulty(f"{path}, line {number}: {problem}")
        if not re.fullmatch(_VALUES[word][0], value):
            raise _faulty(f"{path}, line {number}: `{word}` takes {_VALUES[word][1]}")
        yield word, value


def _faulty(cause: str) -> Rejected:
    return Rejected(cause, fix="update or uninstall that plugin", failure="incompatible")
