"""Saved sessions: the files of a private HOME that a runtime needs to resume.

    DIR/RUNTIME/ID/session.json     format, id, runtime, cwd, running_total, files
    DIR/RUNTIME/ID/files-XXXX/      the files, by their path in HOME

A session is saved by replacing session.json, so a crash leaves the old session intact. A run locks
the ID folder. Only regular files are copied, and no link is followed.
"""

import fcntl
import json
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path

from agentrun._base.atomic import atomic_write
from agentrun._base.paths import remove_tree
from agentrun._base.text import read_json
from agentrun._base.usage import Counts
from agentrun.errors import Rejected, about_option, nearest, reject_os_error
from agentrun.plugin import Runtime

FORMAT = 1
MAX_BYTES = 1 << 30
_INDEX = "session.json"
_CACHES = (".cache", ".npm", ".bun", ".cargo", ".gradle", ".m2", "go")


class Sessions:
    def __init__(self, directory: str, runtime: Runtime, cwd: str, cleanup: ExitStack) -> None:
        self._directory = directory
        self._runtime = runtime
        self._cwd = cwd
        self._cleanup = cleanup
        self._locked: set[str] = set()
        self._files: str | None = None
        self.root = os.path.join(os.path.realpath(directory), runtime.name)
        #: The runtime's usage total when the opened session was saved.
        self.running_total: Counts | None = None
        #: Whether a failure to save is worth a warning.
        self.asked_for = True

    def create(self) -> None:
        what = f"cannot use --session-dir {self._directory}"
        with reject_os_error(what, fix="choose another folder", option="session_dir"):
            os.makedirs(self.root, 0o700, exist_ok=True)
            if os.path.islink(self.root) or not os.access(self.root, os.W_OK | os.X_OK):
                raise OSError(0, f"{self.root} is a link, or not writable")

    @about_option("resume")
    def open(self, id: str) -> None:
        folder = self._folder(id)
        index = os.path.join(folder, _INDEX)
        if not os.path.isfile(index):
            known = os.listdir(self.root) if os.path.isdir(self.root) else []
            fix = "pass the session_id of an `end` event, and the same --session-dir"
            raise Rejected(f"no session {id!r}{nearest(id, known)} in {self.root}", fix=fix)
        try:
            self._lock(folder)
        except BlockingIOError:
            raise Rejected(f"session {id} is in use by another run; wait for it to end") from None
        saved = read_json(index, "the session file")
        try:
            if saved["format"] > FORMAT:
                raise Rejected(f"session {id} was saved by a newer agentrun; upgrade this one")
            self.running_total = Counts(**saved["running_total"]) + Counts()
            self._files = os.path.join(folder, os.path.basename(saved["files"]))
            cwd = saved["cwd"]
        except (KeyError, TypeError):
            raise Rejected(f"{index} is damaged; start a new session") from None
        if cwd != self._cwd and self._runtime.resumes_in_place:
            cause = f"session {id} ran in {cwd}, and {self._runtime.name} resumes only there"
            raise Rejected(cause, fix="pass that folder as --cwd")

    def restore(self, home: str) -> None:
        if self._files:
            try:
                _copy(self._files, home, os.listdir(self._files))
            except OSError as error:
                raise Rejected(f"cannot restore the session: {error}", option="resume") from None

    def save(
        self, id: str, home: str, running_total: Counts, mask: Callable[[str], None] | None = None
    ) -> None:
        """Save from a `home` that is no longer in use. `mask` edits the copy. Raises `OSError`."""
        folder = self._folder(id)
        os.makedirs(folder, 0o700, exist_ok=True)
        self._lock(folder)
        files = f"files-{os.urandom(4).hex()}"
        index = {"format": FORMAT, "id": id, "runtime": self._runtime.name, "cwd": self._cwd}
        index |= {"running_total": vars(running_total), "files": files}
        copy, index_path = os.path.join(folder, files), Path(folder, _INDEX)
        try:
            os.mkdir(copy, 0o700)
            paths = self._runtime.session_paths
            if "*" in paths:
                paths = tuple(name for name in os.listdir(home) if name not in _CACHES)
            if not _copy(home, copy, paths) and paths:
                raise OSError(f"{self._runtime.name} had not written it yet")
            if mask:
                mask(copy)
            with atomic_write(index_path) as file:
                file.write(json.dumps(index).encode())
        except OSError:
            remove_tree(copy if index_path.exists() else folder)
            raise
        for name in set(os.listdir(folder)) - {files, _INDEX}:
            remove_tree(os.path.join(folder, name))

    def _folder(self, id: str) -> str:
        name = re.sub(rb"^\.|[^\w.-]", lambda m: b"%%%02X" % m[0][0], id.encode(errors="replace"))
        return os.path.join(self.root, name.decode())

    def _lock(self, folder: str) -> None:
        if folder not in self._locked:
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            self._cleanup.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._locked.add(folder)


def _copy(source: str, target: str, names: Iterable[str]) -> int:
    """Copy these files and folders, and count the files. An existing file is not overwritten."""
    source = os.path.realpath(source)
    paths = (os.path.join(source, name) for name in names)
    pending = [path for path in paths if os.path.realpath(path) == path and os.path.exists(path)]
    files = size = 0
    while pending:
        found = os.lstat(path := pending.pop())
        if stat.S_ISDIR(found.st_mode):
            pending += (os.path.join(path, name) for name in os.listdir(path))
        elif stat.S_ISREG(found.st_mode):
            files, size = files + 1, size + found.st_size
            if size > MAX_BYTES:
                raise OSError(f"it is over {MAX_BYTES >> 30} GiB")
            copy = os.path.join(target, os.path.relpath(path, source))
            if os.path.lexists(copy):
                continue
            os.makedirs(os.path.dirname(copy), 0o700, exist_ok=True)
            shutil.copyfile(path, copy)
            os.utime(copy, ns=(found.st_atime_ns, found.st_mtime_ns))
    return files
