"""The outcome of one check. `ok` is only for what was tried here and held."""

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
