"""A dispatch's files: the provider's folders, the log, the lock and the cancel request.

The lock shows that a runner is alive. It is taken before the dispatch is committed and passed to
the runner without a gap, and the kernel releases it when the runner dies. So liveness never depends
on a PID, and cancelling sends no signal.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agentrun._base.locks import release, try_lock
from agentrun.errors import Rejected
from agentrun.plugin.provider import Turn
from agentrun.work.model import Execution


class Folder:
    """The files of one dispatch of the Execution, by default its latest."""

    def __init__(self, state_dir: Path, execution: Execution, number: int | None = None) -> None:
        number = number or execution.latest.number
        root = state_dir / "executions" / execution.id
        self._own = root / str(number)
        #: This file exists once someone has asked to cancel.
        self.cancel_request = self._own / "cancel"
        self.turn = Turn(
            work_id=execution.work_id,
            execution_id=execution.id,
            number=number,
            folder=self._own / "files",
            execution_folder=root / "files",
            log=self._own / "log",
            refs=execution.refs,
        )

    def lock(self) -> int | None:
        """Take the lock and return its descriptor, or return None if a runner has it."""
        descriptor = self._open_lock()
        while not try_lock(descriptor):
            if not try_lock(descriptor, shared=True):
                os.close(descriptor)
                return None
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # only observers are in the way
            time.sleep(0.005)
        return descriptor

    def lock_new(self) -> int:
        """Lock an uncommitted dispatch. Any other owner is a caller whose commit failed."""
        descriptor = self._open_lock()
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        return descriptor

    @contextmanager
    def without_runner(self) -> Iterator[bool]:
        """Yield True if no runner has the dispatch. If so, none can take it during the block."""
        descriptor = self._open_lock()
        try:
            yield try_lock(descriptor, shared=True)
        finally:
            release(descriptor)

    def has_runner(self) -> bool:
        with self.without_runner() as vacant:
            return not vacant

    def _open_lock(self) -> int:
        try:
            for folder in (self.turn.execution_folder, self.turn.folder):
                folder.mkdir(0o700, parents=True, exist_ok=True)
            return os.open(self._own / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise Rejected(
                f"cannot use {self._own}: {error.strerror}; "
                "check the folder's permissions and free space"
            ) from None
