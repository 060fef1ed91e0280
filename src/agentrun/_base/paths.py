"""Compares paths, finds programs and removes folders."""

import contextlib
import os
from collections.abc import Iterable


def within(path: str, folder: str) -> bool:
    """Whether the path is the folder or is inside it. Both must be absolute and normalised."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def within_any(path: str, folders: Iterable[str]) -> bool:
    return f"{path}/".startswith(tuple([folder.rstrip("/") + "/" for folder in folders]))


def links_towards(paths: Iterable[str]) -> list[str]:
    """List the symbolic links that resolving these paths follows, each in its real folder."""
    links: list[str] = []
    pending, seen = list(map(os.path.abspath, paths)), {"/"}
    while pending:
        if (path := pending.pop()) not in seen:
            seen.add(path)
            folder, name = os.path.split(path)
            pending.append(folder)
            if os.path.islink(path):
                folder = os.path.realpath(folder)
                links.append(os.path.join(folder, name))
                pending.append(os.path.normpath(os.path.join(folder, os.readlink(path))))
    return sorted(set(links))


def which(name: str, path: str, *, outside: Iterable[str] = ()) -> str | None:
    """Find a program on `path`. Skips relative entries and anything in the folders `outside`,
    because an agent that can write there must not choose what the host runs."""
    distrusted = tuple(outside)
    for folder in filter(os.path.isabs, path.split(os.pathsep)):
        found = os.path.join(folder, name)
        if is_program(found) and not any(
            within_any(os.path.realpath(place), distrusted) for place in (folder, found)
        ):
            return found
    return None


def is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def remove_path(path: str) -> None:
    """Remove a file, a link or a folder. Never raises."""
    remove_tree(path)
    with contextlib.suppress(OSError):
        os.unlink(path)


def remove_tree(path: str) -> None:
    """Remove a folder, whatever its modes and depth. Follows no link, and never raises."""
    if os.path.islink(path) or not os.path.isdir(path):
        return
    # Even an import can fail, when the process is out of descriptors.
    with contextlib.suppress(OSError, ImportError):
        try:
            import shutil

            shutil.rmtree(path)
        except (OSError, RecursionError):  # a folder is read-only, or the tree is very deep
            import subprocess

            for command in (["chmod", "-R", "u+rwx", path], ["rm", "-rf", path]):
                if program := which(command[0], os.defpath):
                    subprocess.run(command, executable=program, env={}, capture_output=True)
