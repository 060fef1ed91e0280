"""Classifies a failed call: its failure kind, whether to retry, and whether the run must end."""

import math
import ssl
from collections.abc import Mapping
from typing import Literal

from agentrun._base.sanitize import one_line
from agentrun._base.valueclass import valueclass
from agentrun.gateway.error_bodies import ServiceError
from agentrun.gateway.protocols.base import Reading, Stop
from agentrun.gateway.reset_time import retry_after
from agentrun.network.client.outbound import describe
from agentrun.plugin import Failure, kind_of_status
from agentrun.plugin.failure import FailureKind

#: A message names a reset that is more than this many seconds away.
_LONG_RESET_S = 60
_FIXES = {
    "auth": "check the key or log in again",
    "quota": "wait for the reset, add credit or use another runtime",
    "model": "check --model and --base-url",
    "network": "try again later",
}
_STOPS = {
    "length": ("the model's answer was cut off at its length limit", "ask for smaller steps"),
    "paused": ("the model paused ({}) and was not asked to continue", "ask for smaller steps"),
    "refused": ("the model refused to answer ({})", "reword the task or use another model"),
    "failed": ("the model stopped abnormally ({})", "try again or use another model"),
}


@valueclass()
class Fault:
    kind: FailureKind
    cause: str
    fix: str
    retry_after_s: float | None = None
    #: A retry may succeed.
    transient: bool = False
    #: The calls on which it ends the run: any, those that offer tools, or none.
    fatal_for: Literal["any", "tools", "none"] = "none"
    #: The answer is sound so far, and the agent may ask for the rest.
    partial: bool = False

    @property
    def failure(self) -> Failure:
        return Failure(self.kind, f"{self.cause}; {self.fix}", self.retry_after_s)


CUT = Fault("network", "the model's answer broke off midway", "try again")


def of_status(status: int, headers: Mapping[str, str], body: bytes) -> Fault:
    """Classify an HTTP error response."""
    error = ServiceError.parse(body)
    if status == 407 or (status == 403 and error.is_page and not error.is_spent(status)):
        cause = f"a proxy or firewall answered {status}{_quoted(error)}, not the model service"
        return Fault("network", cause, "check --base-url and your proxy", fatal_for="tools")
    return _classify(status, f"answered {status}", error, headers)


def of_reading(reading: Reading) -> Fault | None:
    """Classify the fault in a response with a success status, if there is one."""
    if reading.error is not None:
        error = ServiceError.of(reading.error)
        return _classify(error.implied_status, "sent an error inside its answer", error, {})
    if reading.stop and reading.stop.kind != "unknown":
        return _of_stop(reading.stop)
    if reading.complete:
        return None
    if reading == Reading():
        cause = "the model service sent no answer in its protocol"
        return Fault("protocol", cause, "check --base-url")
    return CUT


def of_connection(host: str, error: OSError) -> Fault:
    """Classify a connection error that came before any response."""
    if isinstance(error, ssl.SSLCertVerificationError):
        cause = f"the certificate of {host} is not trusted ({error.verify_message.rstrip('.')})"
        fix = "check --base-url, or put its CA certificate in SSL_CERT_FILE"
        return Fault("network", cause, fix, fatal_for="any")
    cause = f"cannot reach the model service at {host}: {one_line(describe(error))}"
    return Fault("network", cause, "check the network and --base-url", transient=True)


def of_silence(seconds: float) -> Fault:
    cause = f"the model service sent nothing for {seconds:g} s"
    return Fault("network", cause, "raise --stall-timeout if the model is slow", transient=True)


def _of_stop(stop: Stop) -> Fault:
    reason = one_line(": ".join(filter(None, (stop.reason, stop.explanation)))[:300])
    if stop.kind == "overloaded":
        cause = f"the model service stopped its answer ({reason})"
        return Fault("network", cause, _FIXES["network"], transient=True)
    cause, fix = _STOPS[stop.kind]
    return Fault("model", cause.format(reason), fix, partial=stop.kind in ("length", "paused"))


def _classify(status: int, event: str, error: ServiceError, headers: Mapping[str, str]) -> Fault:
    speaker = "the server at the model service's address" if error.is_page else "the model service"
    cause = f"{speaker} {event}{_quoted(error)}"
    spent = error.is_spent(status)
    if not spent and (status == 401 or (status != 403 and 401 in error.statuses)):
        fix = "check the key and --header" if error.is_page else _FIXES["auth"]
        return Fault("auth", cause, fix, fatal_for="any")
    if not spent and error.blames_request(status):
        return Fault("model", cause, "change the task or use another model")
    kind = "quota" if spent else "network" if status == 408 else kind_of_status(status)
    wait = retry_after(status, headers, error.fields) if kind in ("quota", "network") else None
    if wait and wait > _LONG_RESET_S:
        cause += f", with a reset in {math.ceil(wait)} s"
    # A 402 with a delay means that calls in flight have reserved the credit.
    reserved = status == 402 and "retry-after" in headers
    passing = reserved or status in (408, 409, 429) or (status >= 500 and status not in (501, 505))
    if passing and not spent and headers.get("x-should-retry") != "false":
        return Fault(kind, cause, _FIXES[kind], wait, transient=True)
    fatal = kind in ("auth", "quota")
    fix = "check that the key may use this model" if kind == "auth" else _FIXES[kind]
    return Fault(kind, cause, fix, wait, fatal_for="tools" if fatal else "none")


def _quoted(error: ServiceError) -> str:
    return f" ({error.message})" if error.message else ""
