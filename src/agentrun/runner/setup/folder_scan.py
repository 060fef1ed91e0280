"""Finds the repositories and env files below the writable folders, within a fixed budget."""

import os
from collections import deque
from collections.abc import Collection, Iterable, Mapping

#: How many folders are listed, nearest first: inside work trees, and outside them.
MAX_INSIDE, MAX_OUTSIDE = 400, 5000
#: Tools clone into these, and must be able to remove their clones again.
_GENERATED = frozenset(
    {".git", "node_modules", "__pycache__", "site-packages", ".cache", ".tox", ".nox", ".gradle"}
    | {".terraform", ".terragrunt-cache", ".build", ".next", ".bundle", ".cargo", ".lake", ".pio"}
)
_GENERATED_IN_WORK_TREE = _GENERATED | {"build", "_build", "deps", "_deps", "target", "vendor"}
#: A container's cwd is often `/`.
_SYSTEM = ("/proc", "/sys", "/dev", "/usr/lib", "/usr/local/lib", "/usr/share", "/usr/include")
_GENERATED_MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG", "CMakeCache.txt")
_BARE = {"HEAD", "objects", "refs"}


class FolderScan:
    """Links are not followed. A folder comes before its contents in each list."""

    def __init__(self, skipped: Collection[str]) -> None:
        self._skipped = {*skipped, *_SYSTEM}
        #: Each folder that was listed, and whether it is inside a work tree.
        self._listed: dict[str, bool] = {}
        self.work_trees: list[str] = []
        self.bare_repositories: list[str] = []
        self.env_files: list[str] = []
        #: False if folders outside work trees were left out.
        self.complete = True

    def walk(self, roots: Mapping[str, bool]) -> None:
        """`roots` says for each folder whether it counts as inside a work tree."""
        left = {True: MAX_INSIDE, False: MAX_OUTSIDE}
        waiting = deque(roots.items())
        while waiting:
            folder, inside = waiting.popleft()
            if folder in self._listed:
                continue
            if not left[inside]:
                self.complete &= inside
                self._skipped.add(folder)
                continue
            left[inside] -= 1
            self._listed[folder] = inside
            waiting += self._visit(folder, inside)

    def changed_since(self, time: float) -> "FolderScan":
        """A scan of the folders that have changed, and of the new ones below them."""
        changed = {path: inside for path, inside in self._listed.items() if _is_newer(path, time)}
        scan = FolderScan({*self._skipped, *self._listed})
        scan.walk(changed)
        return scan

    def _visit(self, folder: str, inside: bool) -> Iterable[tuple[str, bool]]:
        try:
            with os.scandir(folder) as listing:
                is_folder = {each.name: each.is_dir(follow_symlinks=False) for each in listing}
        except OSError:
            return ()
        prefix = folder.rstrip("/") + "/"
        self.env_files += [
            prefix + name for name in is_folder if ".env" in name and not is_folder[name]
        ]
        if ".git" in is_folder:
            self.work_trees.append(folder)
            inside = True
        elif not inside and is_folder.keys() >= _BARE:  # in a work tree it is a test's fixture
            self.bare_repositories.append(folder)
            del is_folder["objects"], is_folder["refs"]
        elif inside and any(marker in is_folder for marker in _GENERATED_MARKERS):
            return ()
        generated = _GENERATED_IN_WORK_TREE if inside else _GENERATED
        paths = sorted(prefix + n for n in is_folder if is_folder[n] and n not in generated)
        return [(path, inside) for path in paths if path not in self._skipped]


def _is_newer(path: str, time: float) -> bool:
    try:
        return os.lstat(path).st_ctime >= time
    except OSError:
        return False
