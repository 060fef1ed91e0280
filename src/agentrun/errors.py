"""The error that bad input raises, at every layer, and words for what the system refuses."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_SHORTAGES = {
    errno.EMFILE: "raise `ulimit -n`",
    errno.ENFILE: "end other programs",
    errno.EAGAIN: "raise `ulimit -u`, or the container's limit on processes",
    errno.ENOMEM: "free some memory",
    errno.ENOSPC: "free some room",
    errno.EDQUOT: "free some room",
    errno.E2BIG: "pass fewer or shorter arguments and variables",
}


class Rejected(Exception):
    """A request that cannot be carried out. Its message is one line: the cause, then the fix."""

    def __init__(self, message: str, *, failure: str | None = None) -> None:
        super().__init__(message)
        #: The `end` event's failure kind, when the cause is the machine and not the request.
        self.failure = failure


def nearest(wrong: str, known: Iterable[str]) -> str:
    """A hint such as ` (did you mean 'codex'?)`, or nothing when no known name is close."""
    import difflib

    close = difflib.get_close_matches(wrong, list(known), n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""


def is_shortage(error: OSError) -> bool:
    return error.errno in _SHORTAGES


def explain(error: OSError) -> str:
    """The cause, then the fix."""
    if error.errno == errno.ENOENT and error.filename is None and _cwd_is_gone():
        return "the current folder no longer exists; change to one that does"
    place = "" if error.filename is None else f"{error.filename}: "
    return f"{place}{error.strerror or error}; {_SHORTAGES.get(error.errno or 0, 'correct that')}"


@contextmanager
def as_rejection() -> Iterator[None]:
    """For the steps before anything runs. It also serves as a decorator."""
    try:
        yield
    except OSError as error:
        raise Rejected(explain(error), failure="sandbox") from error


def _cwd_is_gone() -> bool:
    try:
        os.getcwd()
    except OSError:
        return True
    return False
