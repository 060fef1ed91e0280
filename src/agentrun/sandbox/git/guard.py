"""Lets an agent commit, but not change the files in a git dir that make git run a program.

A mount point must exist, so a guarded name that is missing gets a placeholder that has no effect
on git. Runs share a lock on the git dir, and the last run to finish removes the placeholders.
"""

import contextlib
import os
import re
import stat
import time
from collections.abc import Callable, Collection, Sequence

from agentrun._base.locks import lockable, release, try_lock
from agentrun._base.paths import within_any
from agentrun.errors import Rejected
from agentrun.sandbox.git.nested import (
    ACTIVE,
    git_dir_of,
    nested_git_entries,
    read_start,
    set_aside,
)

_FOLDERS = ("hooks", "modules", "worktrees")
_EMPTY_CONFIG = b"# placeholder of a running agentrun\n"
_FILES = {"config": _EMPTY_CONFIG, "config.worktree": _EMPTY_CONFIG, "commondir": b"./\n"}
#: Each repository needs eight mounts, or two if its git dir is read-only, and mounts are slow.
MAX_WRITABLE, MAX_FOUND = 32, 500


class GitGuard:
    def __init__(
        self,
        allowed: Collection[str],
        record: Callable[[str], None],
        find_git: Callable[[], str | None],
    ) -> None:
        """`allowed` are the paths in --allow-write. `record` is called with each git dir before
        it gets placeholders, so that they can be removed after a crash."""
        self._allowed = allowed
        self._record = record
        self._find_git = find_git
        #: Missing HEAD files that, if created, would make git treat the work tree as a git dir.
        self._heads: list[str] = []
        self._locks: dict[str, int] = {}
        #: The work trees and git dirs of all guarded repositories.
        self.tops: list[str] = []
        self.git_dirs: list[str] = []
        self.writable: list[str] = []
        self.protected: list[str] = []
        self.warnings: list[str] = []

    def add(self, top: str, *, writable: bool) -> None:
        """Guard the repository whose work tree is `top`. `writable` is the access to `top`."""
        dot_git = os.path.join(top, ".git")
        if os.path.islink(dot_git):
            if writable and dot_git not in self._allowed:
                raise Rejected(
                    f"{dot_git} is a symbolic link, which an agent could point at hooks of its "
                    f"own; work in a clone, or accept that with --allow-write {dot_git}"
                )
            return
        if os.path.isdir(dot_git):
            self._open(dot_git)
        else:
            self._protect(dot_git)
            self._open_linked(top, dot_git)
        self._watch(top)

    def add_found(self, tops: Sequence[str], bare: Sequence[str], writable: Sequence[str]) -> None:
        """Guard the repositories in the `writable` folders. This opens nothing outside those."""
        if len(tops) + len(bare) > MAX_FOUND:
            cause = f"over {MAX_FOUND} git repositories would be writable, too many to guard"
            raise Rejected(cause, fix="choose a smaller folder", option="cwd")
        closed = []
        for top in (*tops, *bare):
            entry = top if top in bare else os.path.join(top, ".git")
            if top in self.tops or entry in self._allowed or within_any(entry, self.protected):
                continue
            if os.path.islink(entry):
                self.warnings.append(
                    f"{entry} is a symbolic link, so its hooks and config are not guarded; "
                    f"--allow-write {entry} accepts that"
                )
                continue
            if os.path.isdir(entry) and len(self._locks) < MAX_WRITABLE:
                self._open(entry)
            elif os.path.isdir(entry):
                self.git_dirs.append(entry)
                self._protect(entry)
                closed.append(top)
            else:
                self._protect(entry)
                if within_any(git_dir := git_dir_of(top), writable) and os.path.isdir(git_dir):
                    self._open_linked(top, entry)
            if entry != top:
                self._watch(top)
        if closed:
            self.warnings.append(
                f"git can commit in only {MAX_WRITABLE} repositories, so not in {closed[0]} and "
                f"{len(closed) - 1} more; choose a smaller --cwd"
            )

    def disarm(self, could_write: Callable[[str], bool], created: Sequence[str] = ()) -> list[str]:
        """After the agent exits, rename new git files that could run a program. Return warnings.

        `created` are the work trees that appeared during the run.
        """
        aside: list[str | None] = []
        try:
            for head in self._heads:
                beside = (os.path.join(os.path.dirname(head), name) for name in ACTIVE)
                if could_write(head) and any(map(os.path.isfile, beside)):
                    aside.append(set_aside(head))
            for top in self.tops:
                for nested in nested_git_entries(top, self._find_git):
                    is_known = nested in self._allowed or nested in self._locks
                    if not is_known and could_write(nested):
                        aside += _disarm(nested, could_write)
            for top in created:
                from agentrun.sandbox.git.created import disarm_created

                if could_write(os.path.join(top, ".git")):
                    aside += disarm_created(top, could_write)
        except OSError as error:
            return [f"run no git in this folder until you have looked at {error.filename}: {error}"]
        return [
            f"the agent made a file that could have your git run a program; it is now {path}"
            for path in filter(None, aside)
        ]

    def close(self) -> None:
        for git_dir, lock in self._locks.items():
            release(lock)
            remove_placeholders(git_dir)

    def _watch(self, top: str) -> None:
        """Protect the repositories that its index names, and look for new ones after the run."""
        self.tops.append(top)
        self._heads += [] if os.path.lexists(head := os.path.join(top, "HEAD")) else [head]
        for nested in nested_git_entries(top, self._find_git):
            self.git_dirs.append(git_dir_of(os.path.dirname(nested)))
            self._protect(nested)

    def _open_linked(self, top: str, dot_git: str) -> None:
        """An agent may have written this file, so the git dir must point back at the work tree."""
        git_dir = git_dir_of(top)
        parent = os.path.dirname(git_dir)
        submodule = re.search(r"(?m)^\s*worktree\s*=\s*\"?(.+?)\"?\s*$", _read(git_dir, "config"))
        back_link = _resolve(git_dir, _read(git_dir, "gitdir").strip())
        if os.path.basename(parent) == "worktrees" and back_link == dot_git:
            if self._open(os.path.dirname(parent)):
                self._open(git_dir)
                self._protect(os.path.join(git_dir, "gitdir"))
        elif git_dir in self._allowed or (submodule and _resolve(git_dir, submodule[1]) == top):
            self._open(git_dir)
        else:
            self.protected += [git_dir] if git_dir != top and within_any(git_dir, [top]) else []
            self.warnings.append(
                f"{git_dir} does not name {top} as its work tree, so git cannot commit; "
                f"run `git worktree repair`, or pass --allow-write {git_dir}"
            )

    def _open(self, git_dir: str) -> bool:
        """Make the git dir writable except its guarded names. On failure, leave it read-only."""
        if git_dir in self._locks:
            return True
        self.git_dirs.append(git_dir)
        guarded = [os.path.join(git_dir, name) for name in (*_FOLDERS, *_FILES)]
        guarded = [path for path in guarded if path not in self._allowed]
        try:
            if link := next(filter(os.path.islink, guarded), None):
                raise OSError(f"{link} is a symbolic link; --allow-write {link} accepts that")
            self._record(git_dir)
            self._locks[git_dir] = _lock_shared(git_dir)
            for path in guarded:
                _create_placeholder(path)
        except OSError as error:
            self.protected.append(git_dir)
            self.warnings.append(f"{git_dir} is read-only, so git cannot commit: {error}")
            return False
        self.writable.append(git_dir)
        self.protected += guarded
        return True

    def _protect(self, path: str) -> None:
        if path not in self._allowed:
            self.protected.append(path)


def _disarm(dot_git: str, could_write: Callable[[str], bool]) -> list[str | None]:
    if os.path.isdir(dot_git) and not os.path.islink(dot_git):
        os.chmod(dot_git, os.stat(dot_git).st_mode | 0o700)
        return [set_aside(os.path.join(dot_git, name)) for name in ACTIVE]
    target = git_dir_of(os.path.dirname(dot_git))
    return [set_aside(dot_git)] if could_write(target) or not os.path.isdir(target) else []


def work_tree(folder: str, ceilings: Collection[str]) -> str | None:
    """The top of the user's own repository that contains the folder, below every ceiling."""
    top = folder
    while not os.path.lexists(dot_git := os.path.join(top, ".git")):
        top = os.path.dirname(top)
        if top == "/" or top in ceilings:
            return None
    return top if top == folder or os.lstat(dot_git).st_uid == os.geteuid() else None


def remove_placeholders(git_dir: str) -> None:
    """Remove the placeholders, unless another run still uses them."""
    with contextlib.suppress(OSError), lockable(git_dir) as lock:
        if not try_lock(lock):
            return
        for name, content in _FILES.items():
            if _read(git_dir, name) == content.decode():
                os.unlink(os.path.join(git_dir, name))
        for path in (os.path.join(git_dir, name) for name in _FOLDERS):
            with contextlib.suppress(OSError):  # the user's git may have put something in it
                if os.lstat(path).st_mode & stat.S_ISVTX:
                    os.rmdir(path)


def _create_placeholder(path: str) -> None:
    if os.path.exists(path):
        return
    folder, name = os.path.split(path)
    with contextlib.suppress(FileExistsError):
        if name in _FOLDERS:
            os.mkdir(path, 0o777 | stat.S_ISVTX)  # the sticky bit marks it as ours
            return
        # git dies on an empty commondir, so the file is created atomically.
        draft = os.path.join(folder, f"tmp_{os.urandom(6).hex()}")
        try:
            with open(draft, "xb") as file:
                file.write(_FILES[name])
            os.link(draft, path)
        finally:
            with contextlib.suppress(OSError):
                os.unlink(draft)


def _lock_shared(git_dir: str) -> int:
    lock = os.open(git_dir, os.O_RDONLY | os.O_DIRECTORY)
    deadline = time.monotonic() + 10
    try:
        while not try_lock(lock, shared=True):
            if time.monotonic() > deadline:
                raise OSError("another process has locked it")
            time.sleep(0.005)
    except OSError:
        os.close(lock)
        raise
    return lock


def _resolve(folder: str, path: str) -> str:
    return os.path.realpath(os.path.join(folder, path))


def _read(folder: str, name: str) -> str:
    return os.fsdecode(read_start(os.path.join(folder, name))).replace("\0", "")
