"""The error that bad input raises at every layer, and helpers that word its message."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_SHORTAGES = {
    errno.EMFILE: "raise `ulimit -n`",
    errno.ENFILE: "end other programs",
    errno.EAGAIN: "raise `ulimit -u`, or the container's limit on processes",
    errno.ENOMEM: "free some memory",
    errno.ENOSPC: "free some disk space",
    errno.EDQUOT: "free some disk space",
    errno.E2BIG: "pass fewer or shorter arguments and variables",
}


class Rejected(Exception):
    """A request that cannot be carried out. Its text is one line: the cause, then the fix.

    Callers read the attributes, never the text. Give `fix` separately where a caller needs the
    cause alone.
    """

    def __init__(
        self,
        message: str,
        *,
        failure: str | None = None,
        fix: str | None = None,
        option: str | None = None,
    ) -> None:
        super().__init__(f"{message}; {fix}" if fix else message)
        self.cause = message
        self.fix = fix
        #: The `end` event's failure kind, when the cause is the machine and not the request.
        self.failure = failure
        #: The name of the option that is wrong, such as `allow_host`.
        self.option = option


@contextmanager
def about_option(name: str) -> Iterator[None]:
    """Attribute any rejection in the block to this option, unless it already names one."""
    try:
        yield
    except Rejected as error:
        error.option = error.option or name
        raise


def closest(wrong: str, known: Iterable[str]) -> str | None:
    """The known name that `wrong` is probably a misspelling of."""
    import difflib

    names = {name.lstrip("-"): name for name in known}  # shared dashes are no similarity
    close = difflib.get_close_matches(wrong.lstrip("-"), names, n=1, cutoff=0.7)
    return names[close[0]] if close else None


def nearest(wrong: str, known: Iterable[str]) -> str:
    """A hint such as ` (did you mean 'codex'?)`, or nothing when no known name is close."""
    name = closest(wrong, known)
    return f" (did you mean {name!r}?)" if name else ""


def is_shortage(error: OSError) -> bool:
    return error.errno in _SHORTAGES


def shortage_fix(error: OSError) -> str | None:
    return _SHORTAGES.get(error.errno or 0)


def explain(error: OSError) -> str:
    """Describe a system error, with the fix if there is a usual one."""
    if error.errno == errno.ENOENT and error.filename is None and _cwd_is_gone():
        return "the current folder no longer exists; change to one that does"
    place = "" if error.filename is None else f"{error.filename}: "
    fix = shortage_fix(error)
    return f"{place}{error.strerror or error}" + (f"; {fix}" if fix else "")


def system_error(error: Exception) -> OSError | None:
    """The error, if it is the system's. Python reports a lack of threads as a `RuntimeError`."""
    if isinstance(error, RuntimeError) and error.args == ("can't start new thread",):
        return OSError(errno.EAGAIN, "cannot start a thread")
    return error if isinstance(error, OSError) else None


@contextmanager
def as_rejection() -> Iterator[None]:
    """Turn a system error into a rejection. For the steps before anything has started."""
    try:
        yield
    except OSError as error:
        raise Rejected(explain(error), failure="sandbox") from error


@contextmanager
def reject_os_error(
    what: str, *, fix: str | None = None, option: str | None = None
) -> Iterator[None]:
    """Turn a system error into the rejection `WHAT: the system's reason; FIX`.

    Without `fix`, a shortage gets its usual one.
    """
    try:
        yield
    except OSError as error:
        fix = fix or shortage_fix(error)
        raise Rejected(f"{what}: {error.strerror}", fix=fix, option=option) from None


def _cwd_is_gone() -> bool:
    try:
        os.getcwd()
    except OSError:
        return True
    return False
