"""Finds installed plugins without importing any.

`importlib.metadata` would take longer than the rest of start-up together, so this reads the
`entry_points.txt` files itself. A test checks that both give the same result.
"""

import functools
import os
import sys
from typing import NamedTuple

from agentrun.errors import Rejected, nearest

RUNTIMES = "agentrun.runtimes"
PROVIDERS = "agentrun.providers"
SERVICES = "agentrun.services"
OBSERVERS = "agentrun.observers"
FORGES = "agentrun.forges"


class EntryPoint(NamedTuple):
    name: str
    #: `module` or `module:attribute`: the object that has the hook implementations.
    target: str
    #: The distribution that declares it, with its version.
    source: str


def plugin_path() -> list[str]:
    """The extra folders to search for plugins, from `AGENTRUN_PLUGIN_PATH`."""
    return list(filter(os.path.isabs, os.environ.get("AGENTRUN_PLUGIN_PATH", "").split(os.pathsep)))


def extend_path() -> None:
    sys.path.extend(folder for folder in plugin_path() if folder not in sys.path)


def entries(group: str) -> list[EntryPoint]:
    """List the group's entry points, sorted by name. A name that is used twice is listed twice."""
    extend_path()
    folders = tuple(filter(os.path.isabs, sys.path))  # never the working directory's ""
    return list(_entries(folders, group))


def find(group: str, name: str, noun: str) -> EntryPoint:
    """Find an entry point by name. If several have that name, the bundled one wins."""
    known = entries(group)
    matches = [entry for entry in known if entry.name == name]
    if not matches:
        names = sorted({entry.name for entry in known})
        raise Rejected(
            f"unknown {noun} {name!r}{nearest(name, names)}; choose one of: {', '.join(names)}"
        )
    if len(matches) > 1:
        own = [entry for entry in matches if entry.source == own_source()]
        if len(own) != 1:
            sources = " and ".join(entry.source for entry in matches)
            raise Rejected(f"the {noun} name {name!r} is taken by {sources}; uninstall one")
        return own[0]
    return matches[0]


def own_source() -> str | None:
    """agentrun's own distribution, whatever name it was published under."""
    scripts = entries("console_scripts")
    return next((s.source for s in scripts if s.target.startswith("agentrun.cli.")), None)


@functools.cache
def _entries(folders: tuple[str, ...], group: str) -> list[EntryPoint]:
    files = _scan(folders)
    return sorted(EntryPoint(*pair, source) for source, ini in files for pair in _parse(ini, group))


@functools.cache
def _scan(folders: tuple[str, ...]) -> list[tuple[str, str]]:
    """Read each distribution's name, version and `entry_points.txt`, once per process."""
    found: dict[str, tuple[str, str]] = {}
    for folder in folders:
        try:
            names = os.listdir(folder)
        except OSError:
            continue
        for info in names:
            if info.endswith((".dist-info", ".egg-info")):
                project, version, *_ = (*info.rpartition(".")[0].split("-"), "")
                project = project.lower().replace("_", "-").replace(".", "-")
                text = _read(os.path.join(folder, info, "entry_points.txt"))
                found.setdefault(project, (f"{project} {version}".strip(), text))  # the first wins
    return list(found.values())


def _read(path: str) -> str:
    try:
        with open(path, "rb", 0) as file:
            return file.read().decode(errors="replace").removeprefix("\ufeff")
    except OSError:
        return ""


def _parse(text: str, group: str) -> list[tuple[str, str]]:
    pairs, inside = [], False
    for line in map(str.strip, text.splitlines() if f"[{group}]" in text else ()):
        name, equals, target = line.partition("=")
        if line.startswith("["):
            inside = line == f"[{group}]"
        elif inside and equals and not line.startswith("#"):
            pairs.append((name.strip(), "".join(target.partition("[")[0].split())))
    return pairs
