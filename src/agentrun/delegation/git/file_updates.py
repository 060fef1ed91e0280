"""Changes the user's files from one tree to another, completely or not at all.

The new files are first written to a temporary folder in the checkout. Every later step is a
rename, so undoing it needs no disk space.
"""

import os
import signal
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from agentrun._base.paths import remove_tree, within
from agentrun.delegation.git.client import joined
from agentrun.delegation.git.object_store import Difference
from agentrun.delegation.git.working_tree import WorkingTree
from agentrun.delegation.phrases import named
from agentrun.errors import Rejected, explain

_REGULAR, _EXECUTABLE = "100644", "100755"
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)

Changes = Mapping[str, Difference]


def in_the_way(files: WorkingTree, changes: Changes) -> list[str]:
    """The untracked and ignored files that are where a new file or its folder must go."""
    added = (path for path, change in changes.items() if not change.old)
    found = {other for path in added for other in _occupants(files, path)}
    return sorted(found - {path for path, change in changes.items() if not change.new})


def update_files(files: WorkingTree, tree: str, changes: Changes) -> None:
    """`changes` lead to `tree` from what is staged in `files`."""
    with ExitStack() as cleanup:
        try:
            folder = Path(tempfile.mkdtemp(prefix=".agentrun-apply-", dir=files.root))
            cleanup.callback(_remove_unless_needed, folder)
            _check_out(files, tree, changes, folder / "new")
            edited = {path for code, path in files.status(untracked=False) if code[1] != " "}
            if paths := sorted(edited & changes.keys()):
                raise Rejected(f"{named(paths)} changed meanwhile", fix="try again")
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
            with ExitStack() as blocked:
                blocked.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
                _swap(Path(files.root), folder, changes)
        except OSError as error:
            raise Rejected(f"cannot change your files: {explain(error)}") from None


def _occupants(files: WorkingTree, path: str) -> Iterator[str]:
    for parent in map(str, Path(path).parents[:-1]):
        if (entry := files.entry(parent)) and not entry.is_dir(follow_symlinks=False):
            yield parent
    waiting = [entry] if (entry := files.entry(path)) else []
    while waiting:
        if (entry := waiting.pop()).is_dir(follow_symlinks=False):
            waiting += os.scandir(entry.path)
        else:
            yield os.path.relpath(entry.path, files.root)


def _check_out(files: WorkingTree, tree: str, changes: Changes, folder: Path) -> None:
    git = files.git.using(GIT_INDEX_FILE=f"{files.folder}/new.index")
    git.run("read-tree", tree)
    paths = [path for path, change in changes.items() if change.new]
    git.run("checkout-index", f"--prefix={folder}/", "-z", "--stdin", input=joined(paths))
    for path in paths:  # a private file stays private
        if {*(change := changes[path])} <= {_REGULAR, _EXECUTABLE}:
            bits = stat.S_IMODE(os.stat(os.path.join(files.root, path)).st_mode)
            if change.old != change.new:
                bits = bits | (bits & 0o444) >> 2 if change.new == _EXECUTABLE else bits & ~0o111
            (folder / path).chmod(bits)


def _swap(root: Path, folder: Path, changes: Changes) -> None:
    with ExitStack() as undo:

        def move(source: Path, target: Path) -> None:
            source.rename(target)
            undo.callback(target.rename, source)

        def set_aside(path: str, under: str) -> None:
            (folder / under / path).parent.mkdir(parents=True, exist_ok=True)
            move(root / path, folder / under / path)

        for path in (path for path, change in changes.items() if change.old):
            set_aside(path, "old")
        for path in (path for path, change in changes.items() if change.new):
            for parent in (root / each for each in reversed(Path(path).parents[:-1])):
                if parent.is_symlink() or not parent.is_dir():
                    parent.mkdir()
                    undo.callback(parent.rmdir)
            if os.path.lexists(root / path):
                if _has_files(root / path):  # it is new, or its name differs only in case
                    raise Rejected(f"{path} is in the way", fix="move it, and try again")
                set_aside(path, "empty")
            move(folder / "new" / path, root / path)
        undo.pop_all()
    remove_tree(str(folder))
    for path in (path for path, change in changes.items() if not change.new):
        with suppress(OSError):  # as git does, remove the folders that became empty
            for parent in (root / each for each in Path(path).parents[:-1]):
                if parent.resolve() == parent and not within(os.getcwd(), str(parent)):
                    parent.rmdir()


def _has_files(path: Path) -> bool:
    return path.is_symlink() or not path.is_dir() or any(map(_has_files, path.iterdir()))


def _remove_unless_needed(folder: Path) -> None:
    """If a step could not be undone, the folder has the only copy of the user's file."""
    if (folder / "old").exists() and _has_files(folder / "old"):
        raise Rejected(f"some files could not be put back; move them out of {folder}/old")
    remove_tree(str(folder))
