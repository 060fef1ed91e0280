"""The three pipes between agentrun and an agent."""

import fcntl
import os
from contextlib import ExitStack, suppress
from io import FileIO

LARGEST_PIPE = 1 << 20


class Pipes:
    def __init__(self, cleanup: ExitStack) -> None:
        def pipe() -> tuple[FileIO, FileIO]:
            read, write = os.pipe()
            return cleanup.enter_context(FileIO(read)), cleanup.enter_context(FileIO(write, "w"))

        (stdin, self.stdin), (self.stdout, stdout), (self.stderr, stderr) = pipe(), pipe(), pipe()
        #: The command's ends, to be closed once it has started.
        self.theirs = (stdin, stdout, stderr)
        for ours in (self.stdin, self.stdout, self.stderr):
            os.set_blocking(ours.fileno(), False)
        # Some CLIs exit without waiting for a full pipe, and so lose their last lines.
        with suppress(OSError, AttributeError):  # only on Linux, and within the user's quota
            fcntl.fcntl(self.stdout, fcntl.F_SETPIPE_SZ, LARGEST_PIPE)
