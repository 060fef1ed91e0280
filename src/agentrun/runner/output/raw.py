"""Checks and opens the `--raw` file."""

import os
from contextlib import ExitStack, suppress
from io import BufferedWriter

from agentrun.errors import Rejected, reject_os_error


def check_raw(path: str) -> None:
    """Check that the file can be written. Changes nothing, so that a dry run can call it."""
    place = path if os.path.exists(path) else os.path.dirname(path) or "."
    if os.path.isdir(path) or not os.access(place, os.W_OK):
        fix = "name a file in a folder that you can write to"
        raise Rejected(f"cannot write --raw {path}", fix=fix, option="raw")


def open_raw(path: str, cleanup: ExitStack) -> BufferedWriter:
    with reject_os_error(f"cannot write --raw {path}", option="raw"):
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    file = open(descriptor, "wb")  # noqa: SIM115
    cleanup.callback(_close, file)
    return file


def _close(file: BufferedWriter) -> None:
    with suppress(OSError):  # the write that failed has been reported
        file.close()
