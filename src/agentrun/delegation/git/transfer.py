"""Runs a git command that talks to a remote. It is stopped if it stalls or is cancelled."""

import os
import re
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

from agentrun._base.cancel import Flag
from agentrun._base.sanitize import one_line
from agentrun.delegation.git.client import Git
from agentrun.errors import Rejected

#: A command that reports no progress for this long is stopped.
STALL_S = 120.0


class Transferred(NamedTuple):
    code: int
    stdout: str
    #: The end of stderr.
    log: str
    #: Set if it has failed on a full disk.
    fix: str | None = None

    @property
    def cause(self) -> str:
        """The line of the log that says why it failed."""
        faults = re.findall(r"^(?:fatal|error|ssh): (.*)|^(.*denied.*)", self.log, re.MULTILINE)
        if self.code < 0:
            return f"git was killed by signal {-self.code}"
        said = one_line("".join(faults[0]) if faults else self.log[-200:])[:300]
        return said or f"git exited {self.code}"


def transfer(git: Git, *args: str, url: str, cancel: Flag, tmp: str | None = None) -> Transferred:
    """`url` names the remote in errors. Pass `--progress` to a command that may take long."""
    # Files and not pipes, which an ssh that git started could keep open after git exits.
    with tempfile.TemporaryFile(dir=tmp) as stdout, tempfile.TemporaryFile(dir=tmp) as log:
        process = subprocess.Popen(
            [git.program, *git.options, *args],
            env=git.env,
            cwd=git.cwd,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=log,
            start_new_session=True,  # with no terminal, ssh cannot wait for a password
        )
        try:
            size, deadline = -1, 0.0
            while process.poll() is None:
                if cancel.is_set():
                    raise Rejected(f"the {args[0]} of {url} was interrupted")
                if size != (size := os.fstat(log.fileno()).st_size):
                    deadline = time.monotonic() + STALL_S
                if time.monotonic() > deadline:
                    raise Rejected(f"{url} sent nothing for {STALL_S:g} s; check the network")
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.1)
        finally:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
                process.wait()
        stdout.seek(0)
        log.seek(max(0, log.seek(0, os.SEEK_END) - 4096))
        text = log.read().decode(errors="replace").replace("\r", "\n")
        fix = git.disk_fix(text, tmp or tempfile.gettempdir()) if process.returncode else None
        return Transferred(process.returncode, os.fsdecode(stdout.read()), text, fix)
