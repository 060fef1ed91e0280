"""Reads setup's result before it is saved: for its size, for secrets and for its own path.

A sandbox without mounts runs each checkout at another path. There the path is rewritten in text
files and links, which is enough for a Python virtual environment.
"""

import mmap
import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence

from agentrun._base.paths import within
from agentrun.delegation.workspace.setup.outputs import Unsavable
from agentrun.redact import Redactor

_BLOCK = 4096
_MAX_TEXT_BYTES = 64 << 20
_NO_MOUNTS = "and only bubblewrap can give each checkout the same path"


class Contents:
    def __init__(self, redactor: Redactor, places: Sequence[str]) -> None:
        """`places` are the folders whose paths will change, relative to the state dir."""
        forms = redactor.forms.items()
        self._secrets = {form: origin.variable for form, origin in forms if origin.distinctive}
        self._places = [os.fsencode(place) for place in places]
        # The delegation's id shows a path in any other spelling, such as with `\\/` or `%2F`.
        self._ids = {place.split(b"/")[1] for place in self._places}
        self.bytes = 0

    def examine(self, root: str, names: Iterable[str], since_ns: int = 0) -> list[str]:
        """Return the files that name a place. Only those changed since that time are read."""
        found = []
        for name, status in _walk(root, names):
            self.bytes += -(-status.st_size // _BLOCK) * _BLOCK
            is_new = status.st_ctime_ns >= since_ns and not stat.S_ISDIR(status.st_mode)
            if is_new and self._names_a_place(root, name, status):
                found.append(name)
            if is_new and since_ns and self._places and name.endswith("/pyvenv.cfg"):
                # Poetry finds it by a hash of the checkout's path.
                raise Unsavable(f"it made a virtual environment in HOME, {_NO_MOUNTS}")
        return found

    def _names_a_place(self, root: str, name: str, status: os.stat_result) -> bool:
        path = f"{root}/{name}"
        if stat.S_ISLNK(status.st_mode):
            target = os.readlink(path)
            leaves = not within(os.path.normpath(f"{os.path.dirname(path)}/{target}"), root)
            if self._places and leaves and not os.path.isabs(target):
                raise Unsavable(f"the link {name} leads out of its folder, {_NO_MOUNTS}")
            return self._search(name, os.fsencode(target))
        if not stat.S_ISREG(status.st_mode):
            raise Unsavable(f"{name} is a socket or a pipe")
        if not (status.st_size and (self._secrets or self._places)):
            return False
        with open(path, "rb", buffering=0) as file:
            if status.st_size <= _MAX_TEXT_BYTES:
                return self._search(name, file.read())
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return self._search(name, data)

    def _search(self, name: str, data: bytes | mmap.mmap) -> bool:
        for secret, variable in self._secrets.items():
            if data.find(secret) >= 0:
                raise Unsavable(f"it wrote {variable or 'a secret'} into {name}")
        if all(data.find(id) < 0 for id in self._ids):
            return False
        if is_rebuilt(name):
            return True
        if isinstance(data, bytes) and b"\0" not in data:
            rest = _replaced(data, dict.fromkeys(self._places, b""))
            if not any(id in rest for id in self._ids):
                return True
        raise Unsavable(f"{name} has the checkout's path in a form that is not text, {_NO_MOUNTS}")


def is_rebuilt(name: str) -> bool:
    """Whether the file can be left out, since Python makes it again."""
    return name.endswith(".pyc") and "/__pycache__/" in f"/{name}"


def relocate(path: str, places: Mapping[str, str]) -> None:
    """Replace each old place with the new one, in a text file or a link of a fresh copy."""
    pairs = {os.fsencode(old): os.fsencode(new) for old, new in places.items()}
    status = os.lstat(path)
    if stat.S_ISLNK(status.st_mode):
        target = _replaced(os.fsencode(os.readlink(path)), pairs)
        os.unlink(path)
        os.symlink(target, os.fsencode(path))
        return
    os.chmod(path, 0o600)
    with open(path, "r+b") as file:
        data = _replaced(file.read(), pairs)
        file.seek(0)
        file.write(data)
        file.truncate()
    os.chmod(path, status.st_mode)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def _replaced(data: bytes, pairs: Mapping[bytes, bytes]) -> bytes:
    for old, new in pairs.items():
        data = data.replace(old, new)
    return data


def _walk(root: str, names: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
    waiting = list(names)
    while waiting:
        status = os.lstat(f"{root}/{(name := waiting.pop())}")
        yield name, status
        if stat.S_ISDIR(status.st_mode):
            waiting += (f"{name}/{each}" for each in os.listdir(f"{root}/{name}"))
