"""Reads setup's result before it is saved: for its size, for secrets and for its own path.

A sandbox without mounts runs each checkout at another path. There the path is rewritten in text
files and links, which is enough for a Python virtual environment.
"""

import mmap
import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence

from agentrun.delegation.workspace.setup.outputs import Unsavable
from agentrun.redact import Redactor

_BLOCK = 4096
_MAX_TEXT_BYTES = 64 << 20
_NO_MOUNTS = "and only bubblewrap can give each checkout the same path"


class Contents:
    def __init__(
        self, redactor: Redactor, placeholders: Mapping[str, bytes], places: Sequence[str]
    ) -> None:
        """`places` are the folders whose paths will change, relative to the state dir."""
        forms = redactor.forms.items()
        self._secrets = {form: origin.variable for form, origin in forms if origin.distinctive}
        self._secrets |= {text: f"the placeholder of {name}" for name, text in placeholders.items()}
        self._places = [os.fsencode(place) for place in places]
        # The delegation's id shows a path in any other spelling, such as with `\\/` or `%2F`.
        self._ids = {place.split(b"/")[1] for place in self._places}
        self.bytes = 0

    def in_checkout(self, root: str, names: Iterable[str]) -> list[str]:
        """Examine these files and folders. Return the files that name a place."""
        found = []
        for name, is_link, data in self._read(root, names, 0):
            if is_link and self._places and _leads_out(name, os.fsdecode(data[:])):
                raise Unsavable(f"the link {name} leads out of the checkout, {_NO_MOUNTS}")
            if any(data.find(id) >= 0 for id in self._ids):
                if not (is_rebuilt(name) or self._can_rewrite(data)):
                    cause = f"{name} has the checkout's path in a form that cannot be rewritten"
                    raise Unsavable(f"{cause}, {_NO_MOUNTS}")
                found.append(name)
        return found

    def in_cache(self, root: str, since_ns: int) -> list[str]:
        """Examine what has changed since that time. Return the links that name a place.

        Its files are not rewritten. A cache may verify them, and expects to serve many paths.
        """
        found = []
        for name, is_link, data in self._read(root, os.listdir(root), since_ns):
            if self._places and name.endswith("/pyvenv.cfg"):  # Poetry names it after the path
                raise Unsavable(f"it made a virtual environment in HOME, {_NO_MOUNTS}")
            if is_link and any(data.find(place) >= 0 for place in self._places):
                found.append(name)
        return found

    def _read(
        self, root: str, names: Iterable[str], since_ns: int
    ) -> Iterator[tuple[str, bool, bytes | mmap.mmap]]:
        """Yield each new file, whether it is a link, and its content, which has no secret."""
        for name, status in _walk(root, names):
            self.bytes += -(-status.st_size // _BLOCK) * _BLOCK
            if stat.S_IFMT(status.st_mode) not in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK):
                raise Unsavable(f"{name} is a socket or a pipe")
            is_new = status.st_ctime_ns >= since_ns and not stat.S_ISDIR(status.st_mode)
            if is_new and (self._secrets or self._places):
                data = _content(f"{root}/{name}", status)
                for secret, variable in self._secrets.items():
                    if data.find(secret) >= 0:
                        raise Unsavable(f"it wrote {variable or 'a secret'} into {name}")
                yield name, stat.S_ISLNK(status.st_mode), data

    def _can_rewrite(self, data: bytes | mmap.mmap) -> bool:
        if not isinstance(data, bytes) or b"\0" in data:
            return False
        rest = _replaced(data, dict.fromkeys(self._places, b""))
        return not any(id in rest for id in self._ids)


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


def _content(path: str, status: os.stat_result) -> bytes | mmap.mmap:
    if stat.S_ISLNK(status.st_mode):
        return os.fsencode(os.readlink(path))
    with open(path, "rb", buffering=0) as file:
        if status.st_size <= _MAX_TEXT_BYTES:
            return file.read()
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _leads_out(link: str, target: str) -> bool:
    """Whether a relative link leaves the folder that its own path starts in."""
    return os.path.normpath(os.path.join(os.path.dirname(link), target)).split("/")[0] == ".."
