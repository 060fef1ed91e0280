"""Turns what an attempt found into the text of its record."""

from dataclasses import replace
from typing import Any

from agentrun.delegation.receipt import Attempt, TestLists
from agentrun.redact import Redactor

_TEXTS = (
    *("reason", "diffstat", "changed_paths", "left_out", "out_of_scope", "warnings"),
    *("proof_reason", "proof_files", "tests"),
)


def redacted(attempt: Attempt, redactor: Redactor) -> Attempt:
    """Remove secrets, and escape bytes that are not UTF-8, as in `\\xff`."""

    def clean(value: Any) -> Any:
        if isinstance(value, TestLists):
            return TestLists(**{name: clean(each) for name, each in vars(value).items()})
        if isinstance(value, tuple):
            return tuple(map(clean, value))
        return value and escaped(redactor.text(value))

    return replace(attempt, **{name: clean(getattr(attempt, name)) for name in _TEXTS})


def escaped(name: str) -> str:
    try:
        return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:
        return name.encode(errors="backslashreplace").decode()
