"""Makes a kept workspace safe for the user's own git.

Setup and the agent may change the settings and hooks of its repository. So when the attempt ends,
whatever could make git run a program is renamed. No git runs here.
"""

import contextlib
import os
from pathlib import Path

from agentrun.delegation.git.checkout import CONFIG
from agentrun.delegation.git.object_store import store_in
from agentrun.delegation.git.repository import read
from agentrun.sandbox.git.nested import ACTIVE, set_aside


def disarm(workspace: str) -> None:
    """Nothing may be running in the workspace. This is safe to repeat."""
    own = read(os.path.join(store_in(os.path.dirname(workspace)), "config"))
    config = own.replace(b"bare = true", b"bare = false") + CONFIG.encode()
    for git_dir in _git_entries(workspace):
        with contextlib.suppress(OSError):
            _disarm_git_dir(git_dir, config)
    # If .git is broken, git tries the work tree itself as a git dir.
    if any(os.path.isfile(os.path.join(workspace, name)) for name in ACTIVE):
        with contextlib.suppress(OSError):
            set_aside(os.path.join(workspace, "HEAD"))


def _git_entries(workspace: str) -> list[Path]:
    """Every `.git`, at any depth. A folder that cannot be listed does not hide the others."""
    found, waiting = [], [workspace]
    while waiting:
        with contextlib.suppress(OSError):
            if not os.access(folder := waiting.pop(), os.R_OK | os.X_OK):
                os.chmod(folder, 0o700)
            for entry in list(os.scandir(folder)):
                if entry.name.lower() == ".git":  # a file system may ignore case
                    found.append(Path(entry.path))
                elif entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
    return found


def _disarm_git_dir(git_dir: Path, config: bytes) -> None:
    if git_dir.is_symlink() or not git_dir.is_dir():
        set_aside(str(git_dir))
        return
    git_dir.chmod(0o700)
    file = git_dir / "config"
    plain = not file.is_symlink() and file.is_file() and file.stat().st_size == len(config)
    intact = plain and read(str(file)) == config
    for name in (*ACTIVE, "modules", "worktrees"):
        if name != "config" or not intact:
            set_aside(str(git_dir / name))
    if not intact:
        file.write_bytes(config)
