"""Caches the validated settings in the state dir, where no agent can read or write.

An entry is valid for one digest of its inputs. It contains no secret: text is stored as its
position in the inputs. Any entry may be deleted, and one that cannot be used is computed again.
"""

import marshal
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.util import source_hash
from typing import Any

from agentrun._base.locations import make_state_dir, state_dir, user_home
from agentrun.errors import Rejected
from agentrun.options.values import OPTIONS
from agentrun.version import __version__

FOLDER = "settings"
#: The digest chooses one of this many files, so the cache cannot grow.
_SLOTS = 64


def cached(path: str, content: bytes, variables: Mapping[str, str], read: Callable[[], Any]) -> Any:
    """What `read` returns for this config file and these variables."""
    environ = os.environ
    installation = (__version__, os.stat(__file__).st_mtime_ns, list(OPTIONS))
    context = (installation, sys.getfilesystemencoding(), user_home(environ), path, variables)
    digest = source_hash(ascii(context).encode() + content)
    text = "\n".join([content.replace(b"\0", b"").decode(errors="replace"), *variables.values()])
    file = os.path.join(state_dir(environ), FOLDER, str(digest[0] % _SLOTS))
    with suppress(OSError, ValueError, EOFError, TypeError), open(file, "rb") as entry:
        found = os.fstat(entry.fileno())
        private = found.st_uid == os.geteuid() and not found.st_mode & 0o077
        if private and entry.read(len(digest)) == digest:
            return _restore(marshal.loads(entry.read()), text)
    settings = read()
    with suppress(OSError, ValueError, Rejected):  # the next run reads the settings again
        from pathlib import Path

        from agentrun._base.atomic import atomic_write

        data = digest + marshal.dumps(_hide(settings, text))
        make_state_dir(environ, FOLDER)
        with atomic_write(Path(file), mode=0o600) as draft:
            draft.write(data)
    return settings


def _hide(value: Any, text: str, sensitive: bool = False) -> Any:
    """Replace strings by their positions in `text`. Raises `ValueError` if a secret has none."""
    if isinstance(value, dict):
        return {
            key: _hide(item, text, sensitive or (key in OPTIONS and OPTIONS[key].sensitive))
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return type(value)(_hide(item, text, sensitive) for item in value)
    if not isinstance(value, str):
        return value
    parts = value.split("=")  # a TOML table gives a variable's name and value apart
    if all(part in text for part in parts):
        return " ".join(f"{text.index(part)}:{len(part)}" for part in parts).encode()
    if sensitive and not value.startswith(("/", "AGENTRUN_")):  # a path, or a value's source
        raise ValueError
    return value


def _restore(value: Any, text: str) -> Any:
    if isinstance(value, dict):
        return {key: _restore(item, text) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_restore(item, text) for item in value)
    if isinstance(value, bytes):
        spans = (map(int, span.split(b":")) for span in value.split())
        return "=".join(text[start : start + length] for start, length in spans)
    return value
