"""Remembers until when a candidate is out of quota, for every delegation of this user."""

import contextlib
import hashlib
import os
import time
from collections.abc import Mapping
from pathlib import Path

from agentrun._base.atomic import read_note, write_note
from agentrun._base.locations import state_dir
from agentrun.errors import Rejected

FOLDER = "quotas"
#: If a model service asks for a longer wait than this, that is probably a mistake.
_LONGEST_S = 7 * 86400


class Quota:
    def __init__(self, account: object, environ: Mapping[str, str]) -> None:
        """`account` identifies the quota. Only its digest is stored."""
        name = hashlib.sha256(ascii(account).encode()).hexdigest()[:24]
        self._note = Path(state_dir(environ), FOLDER, f"{name}.json")

    def seconds_left(self) -> float:
        return seconds_left(self._note)

    def require_not_exhausted(self) -> None:
        if left := self.seconds_left():
            until = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(time.time() + left))
            raise Rejected(
                f"it is out of quota until {until}; wait, or remove {self._note}", failure="quota"
            )

    def mark_exhausted(self, retry_after_s: float) -> None:
        with contextlib.suppress(OSError):
            os.makedirs(self._note.parent, 0o700, exist_ok=True)
            write_note(self._note, {"until": time.time() + min(retry_after_s, _LONGEST_S)})

    def clear(self) -> None:
        with contextlib.suppress(OSError):
            self._note.unlink()


def seconds_left(note: Path) -> float:
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError, OverflowError):
        left = float(read_note(note)["until"]) - time.time()
        return left if 0 < left <= _LONGEST_S else 0
    return 0
