"""Lists and reads a workspace's files without git, so that no setting from the agent applies.

No link is followed and nothing is run. A file cannot be changed without changing its ctime, which
only the kernel sets, so two scans show every file that was touched between them.
"""

import os
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

MAX_FILE_BYTES = 256 << 20
_LONGEST_TICK_S = 2.1

#: Mode, size, inode, mtime and ctime.
Stamp = tuple[int, int, int, int, int]
#: The stamp of a nested `.git`, whose content is not scanned.
REPOSITORY: Stamp = (0, 0, 0, 0, 0)


def scan(root: str, *, repairs: bool = True) -> dict[str, Stamp]:
    """Stamp everything except folders, by relative path. Nothing may be running in `root`.

    With `repairs`, an unreadable folder is made readable to its owner again.
    """
    found: dict[str, Stamp] = {}
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        folder = f"{root}/{prefix}"
        if repairs and not os.access(folder, os.R_OK | os.X_OK):
            os.chmod(folder, os.stat(folder).st_mode | stat.S_IRWXU)
        with _listed(folder) as entries:
            for entry in entries:
                if entry.name == ".git":
                    if prefix:
                        found[prefix + entry.name] = REPOSITORY
                elif entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{prefix}{entry.name}/")
                else:
                    s = entry.stat(follow_symlinks=False)
                    stamp = (s.st_mode, s.st_size, s.st_ino, s.st_mtime_ns, s.st_ctime_ns)
                    if not stat.S_ISCHR(s.st_mode):  # an overlay's mark for a removed file
                        found[prefix + entry.name] = stamp
    return found


@contextmanager
def _listed(folder: str) -> Iterator[Iterator[os.DirEntry[str]]]:
    """List a folder by descriptor, so that the kernel does not resolve its path for each entry."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with os.scandir(descriptor) as entries:
            yield entries
    finally:
        os.close(descriptor)


def touched(before: Mapping[str, Stamp], after: Mapping[str, Stamp]) -> list[str]:
    changed = [path for path, stamp in after.items() if before.get(path) != stamp]
    return sorted([*changed, *(before.keys() - after.keys())])


def wait_for_clock_tick(stamps: Mapping[str, Stamp], folder: str) -> None:
    """Wait for the file system's next clock tick. An edit in the same tick would be missed."""
    newest = max((stamp[4] for stamp in stamps.values()), default=0)
    deadline = time.monotonic() + _LONGEST_TICK_S
    while time.monotonic() < deadline:
        os.utime(folder)
        if os.stat(folder).st_ctime_ns > newest:
            return
        time.sleep(0.002)


def git_mode(stamp: Stamp) -> str | None:
    """The file's mode in git, or None for what git cannot store, such as a socket."""
    if stat.S_ISREG(stamp[0]):
        return "100755" if stamp[0] & stat.S_IXUSR else "100644"
    return "120000" if stat.S_ISLNK(stamp[0]) else None


def content(root: str, path: str, stamp: Stamp) -> bytes:
    """A regular file's bytes, or the target that a link names."""
    file = f"{root}/{path}"
    if stat.S_ISLNK(stamp[0]):
        return os.fsencode(os.readlink(file))
    if not os.access(file, os.R_OK):
        Path(file).chmod(stat.S_IMODE(stamp[0]) | stat.S_IRUSR)
    with open(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as opened:
        return opened.read(MAX_FILE_BYTES + 1)
