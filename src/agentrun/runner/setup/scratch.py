"""A run's temporary folder: its private HOME and temp dir.

All of a user's runs share one parent folder, which every sandbox denies. A run locks its folder.
An unlocked folder was left by a killed run, and the next run removes it.
"""

import contextlib
import fcntl
import os
import stat
from collections.abc import Mapping

from agentrun._base.locks import lockable, try_lock
from agentrun._base.paths import remove_tree
from agentrun._base.text import utf8_bytes
from agentrun.errors import reject_os_error
from agentrun.sandbox.git.guard import remove_placeholders

_KEEP = "keep"
_GIT_DIRS = "git-dirs"


class Scratch:
    def __init__(self, environ: Mapping[str, str], *, keep: bool = False) -> None:
        chosen = environ.get("TMPDIR", "")
        #: The caller's temp dir.
        self.host_tmp = root = os.path.realpath(chosen if os.path.isdir(chosen) else "/tmp")
        if root.startswith("/private/var/folders/"):  # macOS's is too long for a Unix socket's name
            root = "/private/tmp"
        self.parent = os.path.join(root, f"agentrun-{os.geteuid()}")
        self._keep = keep
        with self._rejecting():
            self.path, self._lock = _claim(self.parent)
            self.home, self.tmp = os.path.join(self.path, "home"), os.path.join(self.path, "tmp")
            try:
                for folder in (self.home, self.tmp, *([f"{self.path}/{_KEEP}"] if keep else [])):
                    os.mkdir(folder, 0o700)
            except OSError:
                self.close()
                raise

    def write(self, files: Mapping[str, str | bytes]) -> None:
        """Put files into the private HOME, before anything runs there. Text becomes UTF-8."""
        for name, content in files.items():
            path = os.path.join(self.home, name)
            with self._rejecting():
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(path, "wb", opener=lambda at, flags: os.open(at, flags, 0o600)) as file:
                    file.write(utf8_bytes(content) if isinstance(content, str) else content)

    def save_copy(self, original: str, content: bytes) -> str:
        """Save a file with the original's mode, outside the private HOME. Return its path."""
        path = os.path.join(self.path, f"copy-{os.urandom(6).hex()}")
        with self._rejecting(), open(path, "xb") as file:
            file.write(content)
            os.fchmod(file.fileno(), os.stat(original).st_mode & 0o777)
        return path

    def note_git_dir(self, git_dir: str) -> None:
        with open(os.path.join(self.path, _GIT_DIRS), "ab") as notes:
            notes.write(os.fsencode(git_dir) + b"\0")

    def sweep(self) -> None:
        """Remove the folders of killed runs. Call it while the command runs."""
        with contextlib.suppress(OSError, ImportError):
            import shutil  # noqa: F401 - `close` needs it, and would delay the exit

            for name in os.listdir(self.parent):
                if (path := os.path.join(self.parent, name)) != self.path:
                    _clear_if_abandoned(path)

    def close(self) -> None:
        if not self._keep:
            remove_tree(self.path)
        os.close(self._lock)
        with contextlib.suppress(OSError):
            os.rmdir(self.parent)

    def _rejecting(self) -> contextlib.AbstractContextManager[None]:
        fix = "set TMPDIR to a writable folder with free space"
        return reject_os_error(f"cannot use the temp dir {os.path.dirname(self.parent)}", fix=fix)


def _claim(parent: str) -> tuple[str, int]:
    """Create and lock a folder. Retry, as another run may remove it or its parent before that."""
    for _ in range(100):
        with contextlib.suppress(FileExistsError):
            os.mkdir(parent, 0o700)
        with contextlib.suppress(FileNotFoundError):
            _check_own(parent)
            path = os.path.join(parent, os.urandom(6).hex())
            os.mkdir(path, 0o700)
            lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            fcntl.flock(lock, fcntl.LOCK_EX)
            if os.path.isdir(path):
                _check_own(parent)  # now that it can no longer be removed and recreated
                return path, lock
            os.close(lock)
    raise OSError(0, "its folders keep being removed")


def _check_own(parent: str) -> None:
    found = os.lstat(parent)
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o022:
        raise OSError(0, f"{parent} is not a private folder of yours")


def _clear_if_abandoned(path: str) -> None:
    with contextlib.suppress(OSError), lockable(path) as lock:
        if os.path.islink(path) or not try_lock(lock):
            return
        with contextlib.suppress(OSError), open(os.path.join(path, _GIT_DIRS), "rb") as notes:
            os.unlink(notes.name)
            for git_dir in notes.read().split(b"\0")[:-1]:
                remove_placeholders(os.fsdecode(git_dir))
        if not os.path.exists(os.path.join(path, _KEEP)):
            remove_tree(path)
