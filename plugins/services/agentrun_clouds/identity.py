"""The interface of a credential that a cloud's SDK finds and renews."""

import socket
from collections.abc import Sequence

from agentrun.plugin import Rejected
from agentrun.plugin.backend import Call

#: The time that a token server gets to answer.
TIMEOUT_S = 20
_MAX_MESSAGE = 400


class Identity:
    """The constructor only reads files. The first call gets the token."""

    origin: str
    secrets: Sequence[str] = ()
    files: Sequence[str] = ()
    commands: Sequence[str] = ()

    def authorize(self, call: Call) -> Call:
        """Add the credential. The call has its final `base_url`, headers and body."""
        raise NotImplementedError

    def discard_token(self) -> None:
        """Make the next call get a new token."""
        raise NotImplementedError

    def failure(self, error: Exception, fix: str, *, transient: bool = False) -> Exception:
        """Translate an SDK's error: `OSError` for an outage, else `Rejected`."""
        message = f"no credential from {self.origin}: {' '.join(str(error).split())}"
        for secret in self.secrets:
            message = message.replace(secret, "[redacted]")
        message = message[:_MAX_MESSAGE]
        cause: BaseException | None = error
        while cause and not transient:
            transient = isinstance(cause, ConnectionError | TimeoutError | socket.gaierror)
            inner = getattr(cause, "inner_exception", None)  # as the Azure SDK names a cause
            cause = cause.__cause__ or cause.__context__ or inner
        return OSError(message) if transient else Rejected(message, fix=fix, failure="auth")
