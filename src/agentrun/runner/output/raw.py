"""The file of `--raw`."""

import os
from contextlib import ExitStack, suppress
from io import BufferedWriter

from agentrun.errors import Rejected


def check_raw(path: str) -> None:
    """Creates and empties nothing, so that a dry run can tell too."""
    place = path if os.path.exists(path) else os.path.dirname(path) or "."
    if os.path.isdir(path) or not os.access(place, os.W_OK):
        raise Rejected(f"cannot write --raw {path}; name a file in a folder that you can write to")


def open_raw(path: str, cleanup: ExitStack) -> BufferedWriter:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    except OSError as error:
        raise Rejected(f"cannot write --raw {path}: {error.strerror}; correct it") from None
    file = open(descriptor, "wb")  # noqa: SIM115
    cleanup.callback(_close, file)
    return file


def _close(file: BufferedWriter) -> None:
    with suppress(OSError):  # the write that failed has been reported
        file.close()
