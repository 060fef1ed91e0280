"""Restores the tracked files of a checkout that untrusted commands have run in.

Git is not run there and no link is followed, since a command may have planted either.
"""

import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cached_property

from agentrun._base.paths import remove_path
from agentrun.delegation.workspace.scan import Stamp, content, git_mode, scan, wait_for_clock_tick


class TrackedFiles:
    """The files of a new checkout. `check_out` makes an equal one, which is seldom needed."""

    def __init__(self, root: str, scratch: str, check_out: Callable[[str], object]) -> None:
        self._root, self._scratch, self._check_out = root, scratch, check_out
        os.mkdir(scratch)
        self._stamps: dict[str, Stamp | None] = {}
        self._remember({path: stamp for path, stamp in scan(root).items() if git_mode(stamp)})
        #: What setup left at each tracked path that it touched. None if it left no file.
        self.prepared: dict[str, bytes | None] = {}

    def keep_setup(self, unchanged: Collection[str]) -> None:
        """Accept what setup did to the tracked files. `restore` returns to this state."""
        touched = self._touched()
        for path in touched.keys() - unchanged:
            stamp = touched[path]
            self.prepared[path] = content(self._root, path, stamp) if stamp else None
            if stamp:
                _copy(path, self._root, f"{self._scratch}/prepared")
        self._remember(touched)

    def forget(self, paths: Iterable[str]) -> None:
        self._stamps |= dict.fromkeys(paths)

    def restore(self) -> None:
        paths = [path for path in self._touched() if self._stamps[path]]
        for path in paths:
            origin = f"{self._scratch}/prepared" if path in self.prepared else self._pristine
            _copy(path, origin, self._root)
        self._remember({path: self._stamp(path) for path in paths})

    @cached_property
    def _pristine(self) -> str:
        self._check_out(path := f"{self._scratch}/pristine")
        return path

    def _remember(self, stamps: dict[str, Stamp | None]) -> None:
        self._stamps |= stamps
        wait_for_clock_tick({path: each for path, each in stamps.items() if each}, self._scratch)

    def _touched(self) -> dict[str, Stamp | None]:
        folders = {os.path.dirname(f"{self._root}/{path}") for path in self._stamps}
        real = {folder for folder in folders if os.path.realpath(folder) == folder}
        now = (
            (path, self._stamp(path) if os.path.dirname(f"{self._root}/{path}") in real else None)
            for path in self._stamps
        )
        return {path: stamp for path, stamp in now if stamp != self._stamps[path]}

    def _stamp(self, path: str) -> Stamp | None:
        with suppress(OSError):
            s = os.lstat(f"{self._root}/{path}")
            stamp = (s.st_mode, s.st_size, s.st_ino, s.st_mtime_ns, s.st_ctime_ns)
            return stamp if git_mode(stamp) else None
        return None


def vacated(root: str, path: str) -> str:
    """Remove what is at `path`, make its parents real folders, and return its full path."""
    *folders, name = path.split("/")
    for part in ("", *folders):
        root = os.path.join(root, part).rstrip("/")
        if os.path.islink(root) or not os.path.isdir(root):
            remove_path(root)
            os.mkdir(root)
        os.chmod(root, os.stat(root).st_mode | stat.S_IRWXU)
    remove_path(target := os.path.join(root, name))
    if os.path.lexists(target):
        raise OSError(f"{target} cannot be removed")
    return target


def _copy(path: str, source: str, target: str) -> None:
    shutil.copy(f"{source}/{path}", vacated(target, path), follow_symlinks=False)
