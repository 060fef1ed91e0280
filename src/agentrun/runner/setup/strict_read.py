"""What `--strict-read` hides, and the system and toolchain folders that it still shows."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from agentrun._base.paths import links_towards, within, within_any
from agentrun.runner.setup.toolchains import installations

_SYSTEM = (
    *("/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/usr", "/etc", "/opt", "/snap"),
    *("/nix", "/gnu", "/proc", "/sys", "/dev", "/System", "/Library", "/Applications"),
    *("/var/cache/fontconfig", "/var/lib/ca-certificates", "/var/lib/dpkg", "/var/lib/rpm"),
    *("/var/lib/snapd/snap", "/var/db/dyld", "/var/db/timezone", "/var/db/xcode_select_link"),
    "/var/select",
)
#: Where a user's interpreters and tools are, although no folder on PATH leads to all of them.
_IN_HOME = (
    *(".local/lib", ".local/share/uv/python", ".local/share/pnpm", ".tool-versions"),
    ".m2/repository",
)
#: These have thousands of links, which all stay within the system.
_SYSTEM_PATH = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")


def outside_system(root: str = "/") -> list[str]:
    """The entries of the root folder that are not the system's. A link has no content to hide."""
    with os.scandir(root) as entries:
        return sorted(e.path for e in entries if f"/{e.name}" not in _SYSTEM and not e.is_symlink())


def needed_places(
    tools: Sequence[str], program: str | None, homes: Sequence[str], writable: Sequence[str]
) -> list[str]:
    """The system's folders, and the whole installation of each tool.

    What an agent can write is not followed, since it could point anywhere.
    """
    folders = [path for path in tools if path not in _SYSTEM_PATH and _is_fixed(path, writable)]
    links = [*(link for folder in folders for link in _links_in(folder)), program or "/"]
    links = [link for link in links if _is_fixed(link, writable)]
    programs = [path for path in map(os.path.realpath, links) if os.path.isfile(path)]
    folders = [*map(os.path.realpath, folders), *map(os.path.dirname, programs)]
    places = [*_SYSTEM, *(f"{home}/{name}" for home in homes for name in _IN_HOME), *links]
    places += installations(programs)
    for folder in dict.fromkeys(folders):
        prefix, name = os.path.split(folder)
        is_prefix = name == "bin" and os.path.isdir(f"{prefix}/lib") and _is_tool(prefix, homes)
        places += [prefix] if is_prefix else [folder] if _is_tool(folder, homes) else []
    return places


def _is_fixed(path: str, writable: Sequence[str]) -> bool:
    steps = (*links_towards([path]), os.path.realpath(path))
    return not any(within_any(step, writable) for step in steps)


def _is_tool(folder: str, homes: Sequence[str]) -> bool:
    """Whether the folder may be one tool's own, and so is neither a home nor a project."""
    has_home = any(within(f"{home}/.local/share", folder) for home in homes)
    return not has_home and folder != "/" and not os.path.lexists(f"{folder}/.git")


def _links_in(folder: str) -> Iterator[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        yield from (entry.path for entry in entries if entry.is_symlink())
