"""Changes the user's files from one tree to another, completely or not at all.

The new files are first written to a temporary folder in the checkout. Every later step is a
rename, so undoing it needs no disk space. After a kill, the folder shows how to go on:

    new/      the files to come, while the user's are moved to old/. Those are put back
    ready/    the same folder, once old/ is complete. The rest of it is moved into place
"""

import os
import signal
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from agentrun._base.locks import lockable, try_lock
from agentrun._base.paths import remove_tree, within
from agentrun.delegation.git.client import joined
from agentrun.delegation.git.object_store import Difference
from agentrun.delegation.git.working_tree import WorkingTree
from agentrun.delegation.phrases import named
from agentrun.errors import Rejected, explain

_PREFIX = ".agentrun-apply-"
_REGULAR, _EXECUTABLE = "100644", "100755"
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)

Changes = Mapping[str, Difference]


def in_the_way(files: WorkingTree, changes: Changes) -> list[str]:
    """The untracked and ignored files that are where a new file or its folder must go."""
    added = (path for path, change in changes.items() if not change.old)
    found = {other for path in added for other in _occupants(files, path)}
    return sorted(found - {path for path, change in changes.items() if not change.new})


def update_files(files: WorkingTree, id: str, tree: str, changes: Changes) -> None:
    """`changes` lead to `tree` from what is staged in `files`. `id` is the delegation's."""
    folder = Path(files.root, _PREFIX + id)
    with ExitStack() as cleanup:
        try:
            folder.mkdir(0o700)
            try_lock(cleanup.enter_context(lockable(folder)), shared=True)
            cleanup.callback(_remove_unless_needed, folder)
            (folder / "new").mkdir()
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


def recover_update(files: WorkingTree, id: str, known: Collection[str]) -> bool:
    """Undo or complete this delegation's update, if it was killed. Return whether it was.

    An agent can write to a checkout. So no link is followed, no file is replaced, and only paths
    that are tracked or among `known` are created. Otherwise the folder stays.
    """
    root, folder = Path(files.root), Path(files.root, _PREFIX + id)
    if folder.is_symlink() or not folder.is_dir():
        return False
    with suppress(OSError, Rejected), lockable(folder) as lock:
        if not try_lock(lock):
            return False
        source = folder / ("old" if os.path.lexists(folder / "new") else "ready")
        paths, replaced = list(_files_in(source)), list(_files_in(folder / "old"))
        if {*paths, *replaced} <= {*known, *files.git.records("ls-files", "-z")}:
            with ExitStack() as undo:
                _place(root, source, paths, undo)
                undo.pop_all()
            _finish(root, folder, replaced)
            return True
    return False


def require_no_unfinished_update(root: str) -> None:
    """Reject a checkout that may lack some of its files."""
    for folder in Path(root).glob(f"{_PREFIX}*"):
        again = f"agentrun apply {folder.name.removeprefix(_PREFIX)} --working-tree"
        raise Rejected(
            f"`{again}` has not finished",
            fix=f"run it again, or take the files that you miss from {folder}/old and remove "
            f"{folder.name}",
        )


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
    replaced = [path for path, change in changes.items() if change.old]
    with ExitStack() as undo:
        for path in replaced:
            (folder / "old" / path).parent.mkdir(parents=True, exist_ok=True)
            _move(root / path, folder / "old" / path, undo)
        _move(folder / "new", folder / "ready", undo)
        _place(root, folder / "ready", (path for path in changes if changes[path].new), undo)
        undo.pop_all()
    _finish(root, folder, replaced)


def _place(root: Path, source: Path, paths: Iterable[str], undo: ExitStack) -> None:
    """Move these files from `source` into the checkout, where only empty folders may be."""
    for path in paths:
        for parent in (root / each for each in reversed(Path(path).parents[:-1])):
            if parent.is_symlink() or not parent.is_dir():
                parent.mkdir()
                undo.callback(parent.rmdir)
        if os.path.lexists(root / path):
            if any(_files_in(root / path)):  # it is new, or its name differs only in case
                raise Rejected(f"{path} is in the way", fix="move it, and try again")
            _move(root / path, source.with_name(f"empty-{os.urandom(8).hex()}"), undo)
        _move(source / path, root / path, undo)


def _move(source: Path, target: Path, undo: ExitStack) -> None:
    source.rename(target)
    undo.callback(target.rename, source)


def _finish(root: Path, folder: Path, replaced: Iterable[str]) -> None:
    for path in (path for path in replaced if not os.path.lexists(root / path)):
        with suppress(OSError):  # as git does, remove the folders that became empty
            for parent in (root / each for each in Path(path).parents[:-1]):
                if parent.resolve() == parent and not within(os.getcwd(), str(parent)):
                    with suppress(FileNotFoundError):
                        parent.rmdir()
    remove_tree(str(folder))


def _files_in(top: Path) -> Iterator[str]:
    """The relative path of all that is not a folder. That is `.` if `top` is a file or a link."""
    waiting = [top] if os.path.lexists(top) else []
    while waiting:
        if (path := waiting.pop()).is_dir() and not path.is_symlink():
            waiting += path.iterdir()
        else:
            yield str(path.relative_to(top))


def _remove_unless_needed(folder: Path) -> None:
    """If a step could not be undone, the folder has the only copy of the user's file."""
    if any(_files_in(folder / "old")):
        raise Rejected(f"some files could not be put back; move them out of {folder}/old")
    remove_tree(str(folder))
