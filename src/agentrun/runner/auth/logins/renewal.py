"""Keeps a login's access token valid, while any number of other runs do the same.

Refresh tokens are single-use, and not every CLI locks its own exchange. So a run whose token is
about to expire takes a lock next to the login, reads it again, and only then lets the CLI refresh.
Only the stored login shows whether that worked. No refresh starts unless its result can be saved.

`steps` is a generator that yields where it would sleep, so that a thread or an event loop can drive
it and stop at any point.
"""

import os
import re
import threading
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, suppress

from agentrun._base.locks import try_lock
from agentrun.errors import Rejected
from agentrun.plugin.login import Token
from agentrun.runner.auth.logins.lookup import FoundLogin
from agentrun.runner.auth.logins.sources import TokenSource
from agentrun.runner.auth.logins.storage import LoginStorage

#: A little under the five minutes at which the CLIs agree to refresh.
MARGIN_S = 280.0
RETRY_S = 30.0
STEP_S = 0.05
LOCK = ".agentrun-refresh.lock"
_LOCK_WAIT_S = 150.0

#: Starts the CLI's refresh. Takes the storage, the old token and the lock's descriptor.
Refresher = Callable[[LoginStorage, Token, int], threading.Thread]


class Renewal:
    def __init__(
        self,
        found: FoundLogin,
        source: TokenSource,
        refresher: Refresher,
        on_token: Callable[[Token], None],
        warn: Callable[[str], None],
    ) -> None:
        """`on_token` is called with each new token before it is used."""
        self._found, self._source = found, source
        self._refresher, self._on_token, self._warn = refresher, on_token, warn
        self._last: Token | None = None
        self._retry_at = 0.0
        self._fix = f"log in again with {found.store.command}"
        self._cause = self._failure = f"its refresh failed; check the network, or {self._fix}"
        #: The refresher that this run started last.
        self.refreshing: threading.Thread | None = None

    def steps(self) -> Generator[Token | None, None, None]:
        """Yield None while it waits, then a token that has not expired. Raises `Rejected`."""
        token = self._read()
        if _expired(token, within_s=MARGIN_S) and time.time() >= self._retry_at:
            stale, self._cause = token, self._failure
            try:
                yield from self._renew(stale)
            except Rejected as error:
                self._cause = str(error)
            except OSError as error:
                self._cause = f"it cannot be refreshed ({error}); make its folder writable"
            token = self._read()
            self._retry_at = time.time() + RETRY_S
            if token.access == stale.access and not _expired(token):
                self._retry_at = min(self._retry_at, token.expires_at or 0)
                self._warn(f"the login in {self._source.label} expires soon, and {self._cause}")
        if _expired(token):
            message = f"the login in {self._source.label} has expired, and {self._cause}"
            raise Rejected(message, failure="auth")
        yield token

    def _read(self) -> Token:
        token = self._source.read()
        if token is None:
            message = f"the login in {self._source.label} has ended; {self._fix}"
            raise Rejected(message, failure="auth")
        if token != self._last:
            self._last = token
            self._on_token(token)
            if warning := self._source.warning(token):
                self._warn(warning)
        return token

    def _renew(self, stale: Token) -> Generator[None, None, None]:
        if not (stale.refresh and self._found.login.refresh):
            raise Rejected(f"it has no refresh token; {self._fix}")
        storage = self._source.prepare_refresh(stale)
        _check_savable(storage)
        with ExitStack() as stack:
            os.makedirs(storage.folder, 0o700, exist_ok=True)
            lock = os.open(os.path.join(storage.folder, LOCK), os.O_RDWR | os.O_CREAT, 0o600)
            stack.callback(os.close, lock)  # without unlocking: a refresher may hold it now
            last_attempt, deadline = os.fstat(lock).st_mtime_ns, time.monotonic() + _LOCK_WAIT_S
            while not try_lock(lock):
                if self._read().access != stale.access:
                    return
                if time.monotonic() >= deadline:
                    raise Rejected(f"another run's refresh hangs; end the process using {LOCK}")
                yield
            # An attempt that ended while we waited is not repeated, even if it failed.
            if self._read().access != stale.access or os.fstat(lock).st_mtime_ns != last_attempt:
                return
            self.refreshing = refreshing = self._refresher(storage, stale, lock)
        while refreshing.is_alive() and self._read().access == stale.access:
            yield


def _expired(token: Token, within_s: float = 0) -> bool:
    return token.expires_at is not None and token.expires_at <= time.time() + within_s


def _check_savable(storage: LoginStorage) -> None:
    """Reject a file that cannot be replaced. A CLI would notice only after using the token."""
    real = os.path.realpath(storage.file)
    if os.path.exists(real) and (not os.access(real, os.W_OK) or _is_mounted(real)):
        raise Rejected(
            "a new token could not be saved, since the file is read-only or mounted by itself; "
            "make it and its folder writable, and mount the whole folder"
        )


def _is_mounted(path: str) -> bool:
    """Whether it is a mount point. `os.path.ismount` misses a bind mount on one file system."""
    escaped = re.sub(rb"[ \t\n\\]", lambda m: b"\\%03o" % m[0][0], os.fsencode(path))
    with suppress(OSError), open("/proc/self/mountinfo", "rb") as mounts:
        return any(row.split(b" ")[4] == escaped for row in mounts)
    return False
