"""The outcome of one check. `ok` means that the check really ran here and passed."""

from typing import Literal, NamedTuple

Status = Literal["ok", "skip", "fail"]


class Finding(NamedTuple):
    status: Status
    #: For a failure: the cause, then the fix.
    detail: str


class DoctorRow(NamedTuple):
    runtime: str
    check: str
    status: Status
    detail: str
