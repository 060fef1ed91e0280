"""The error that bad input raises, at every layer."""

from collections.abc import Iterable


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
