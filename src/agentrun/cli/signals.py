"""Turns the signals that ask a command to stop into a `Cancel`."""

import signal

from agentrun._base.cancel import Cancel


class Interrupted(BaseException):
    """A signal arrived before anything was started."""


class Signals:
    def __init__(self, *, started: bool = False) -> None:
        self.cancel = Cancel()
        #: Until this is set, a signal raises `Interrupted`, which ends a blocking read.
        self.started = started
        signal.signal(signal.SIGINT, self._handle)
        signal.signal(signal.SIGTERM, self._handle)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
            signal.signal(signal.SIGHUP, self._handle)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))

    def _handle(self, signum: int, _: object) -> None:
        self.cancel.set(signum)
        if not self.started:
            self.started = True
            raise Interrupted
