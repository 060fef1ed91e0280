"""Finds installed plugins without importing any.

`importlib.metadata` would take longer than the rest of start-up together, so this reads the
`entry_points.txt` files itself. A test holds the two to the same answer.
"""

import os
import sys
from typing import NamedTuple

from agentrun.errors import Rejected, nearest

RUNTIMES = "agentrun.runtimes"
PROVIDERS = "agentrun.providers"


class EntryPoint(NamedTuple):
    name: str
    #: `module` or `module:attribute`: the object that holds the hook implementations.
    target: str
    #: The distribution that declares it, with its version.
    source: str


def plugin_path() -> list[str]:
    """The folders that hold plugins which are not installed beside agentrun."""
    return list(filter(os.path.isabs, os.environ.get("AGENTRUN_PLUGIN_PATH", "").split(os.pathsep)))


def extend_path() -> None:
    sys.path.extend(folder for folder in plugin_path() if folder not in sys.path)


def entries(group: str) -> list[EntryPoint]:
    """Every entry point of the group, by name. A name that is taken twice is listed twice."""
    extend_path()
    found: list[EntryPoint] = []
    seen: set[str] = set()
    for folder in filter(os.path.isabs, sys.path):  # never the working directory's ""
        for info in _metadata_folders(folder):
            project, version, *_ = (*info.rpartition(".")[0].split("-"), "")
            project = project.lower().replace("_", "-").replace(".", "-")
            if project not in seen:  # the first on the path shadows the others
                seen.add(project)
                declared = _declared(os.path.join(folder, info, "entry_points.txt"), group)
                found += (EntryPoint(*pair, f"{project} {version}".strip()) for pair in declared)
    return sorted(found)


def find(group: str, name: str, noun: str) -> EntryPoint:
    """The one entry of that name. agentrun's own keep their names whatever else is installed."""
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


def _metadata_folders(folder: str) -> list[str]:
    try:
        return [name for name in os.listdir(folder) if name.endswith((".dist-info", ".egg-info"))]
    except OSError:
        return []


def _declared(path: str, group: str) -> list[tuple[str, str]]:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read()
    except OSError:
        return []
    pairs, inside = [], False
    for line in map(str.strip, text.splitlines() if f"[{group}]" in text else ()):
        name, equals, target = line.partition("=")
        if line.startswith("["):
            inside = line == f"[{group}]"
        elif inside and equals and not line.startswith("#"):
            pairs.append((name.strip(), "".join(target.partition("[")[0].split())))
    return pairs
