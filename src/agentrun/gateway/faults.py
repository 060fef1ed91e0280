"""Classifies a failed call: its failure kind, whether to retry, and whether the run must end."""

import json
import math
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from agentrun._base.sanitize import one_line
from agentrun.gateway.protocols.base import Json, Reading, object_at
from agentrun.network.client.outbound import describe
from agentrun.plugin import Failure, count, kind_of_status, number, objects, text

#: The gateway waits for a rate limit that resets within this many seconds.
LONG_RESET_S = 60

_QUOTA_CODES = {
    "billing_error",
    "billing_hard_limit_reached",
    "billing_not_active",
    "credit_balance_exhausted",
    "exceeded_current_quota_error",
    "insufficient_quota",
    "usage_limit_reached",
    "usage_not_included",
}
# The Messages API reports spent credit as a 400 with no code of its own.
_QUOTA_MESSAGES = ("Your credit balance is too low", "You have reached your specified")
_BAD_KEY_CODES = {"API_KEY_INVALID", "authentication_error", "invalid_api_key"}
# The HTTP status for an error code inside a 200 response. Any other code counts as 500.
_STATUS_OF_CODE = (
    ("permission_error", 403),
    ("rate_limit", 429),
    ("invalid_|not_found|too_large|context_length|image|policy|residency", 400),
)
_FIXES = {
    "auth": "check the key or log in again",
    "quota": "wait for the reset, add credit or use another runtime",
    "model": "check --model and --base-url",
    "network": "try again later",
}
_UNITS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}


@dataclass(frozen=True)
class Fault:
    failure: Failure
    #: A retry may succeed.
    transient: bool = False
    #: The calls on which it ends the run: any, those that offer tools, or none.
    fatal_for: Literal["any", "tools", "none"] = "none"


def of_status(status: int, headers: Mapping[str, str], body: bytes) -> Fault:
    """Classify an HTTP error response."""
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        value = next(iter(objects(value)), {"message": body[:1000].decode("utf-8", "replace")})
    return _classify(status, f"answered {status}", _error_in(value), headers)


def of_reading(reading: Reading) -> Fault | None:
    """Classify the fault in a response with a success status, if there is one."""
    if reading.error is not None:
        error = _error_in(reading.error)
        status = count(error, "code") or 0
        if not 400 <= status <= 599:
            codes = " ".join(_codes(error))
            status = next((each for code, each in _STATUS_OF_CODE if re.search(code, codes)), 500)
        return _classify(status, "sent an error inside its answer", error, {})
    if reading.truncated:
        detail = "the model's answer was cut off at its length limit; ask for smaller steps"
        return Fault(Failure("model", detail))
    if reading.complete:
        return None
    if reading == Reading():
        detail = "the model service sent no answer in its protocol; check --base-url"
        return Fault(Failure("protocol", detail))
    return CUT


def of_connection(host: str, error: OSError) -> Fault:
    """Classify a connection error that came before any response."""
    if isinstance(error, ssl.SSLCertVerificationError):
        cause = f"the certificate of {host} is not trusted ({error.verify_message.rstrip('.')})"
        fix = "check --base-url, or put its CA certificate in SSL_CERT_FILE"
        return Fault(Failure("network", f"{cause}; {fix}"), fatal_for="any")
    cause = f"cannot reach the model service at {host}: {one_line(describe(error))}"
    return Fault(Failure("network", f"{cause}; check the network and --base-url"), transient=True)


CUT = Fault(Failure("network", "the model's answer broke off midway; try again"))


def _error_in(body: Json) -> Json:
    return object_at(body, "error", "detail") or body


def _classify(status: int, event: str, error: Json, headers: Mapping[str, str]) -> Fault:
    codes = set(_codes(error))
    message = text(error, "message") or text(error, "error") or text(error, "detail") or ""
    spent = bool(codes & _QUOTA_CODES) or message.startswith(_QUOTA_MESSAGES) or _is_daily(error)
    bad_key = status == 401 or (status != 403 and not spent and bool(codes & _BAD_KEY_CODES))
    kind = "auth" if bad_key else "quota" if spent else kind_of_status(status)
    wait = _retry_after(status, headers, error) if kind in ("quota", "network") else None
    long = wait is not None and wait > LONG_RESET_S
    quoted = f" ({one_line(message[:300])})" if message.strip() else ""
    reset = f", with a reset in {math.ceil(wait)} s" if wait and long else ""
    failure = Failure(kind, f"the model service {event}{quoted}{reset}; {_FIXES[kind]}", wait)
    if bad_key:
        return Fault(failure, fatal_for="any")
    if spent or status in (402, 403) or (status == 429 and long):
        return Fault(failure, fatal_for="tools")
    transient = status in (408, 409, 429) or status >= 500
    return Fault(failure, transient and not long and headers.get("x-should-retry") != "false")


def _codes(error: Json) -> Iterator[str]:
    yield from filter(None, (text(error, key) for key in ("code", "type", "status")))
    yield from filter(None, (text(detail, "reason") for detail in objects(error, "details")))


def _is_daily(error: Json) -> bool:
    """A spent daily quota comes with the same short retry delay as a rate limit."""
    return any(
        "PerDay" in (text(violation, "quotaId") or "")
        for detail in objects(error, "details")
        for violation in objects(detail, "violations")
    )


def _retry_after(status: int, headers: Mapping[str, str], error: Json) -> float | None:
    """Seconds until a call may succeed, from the most direct source available."""
    milliseconds = _seconds(headers.get("retry-after-ms"))
    delays = (_seconds(text(detail, "retryDelay")) for detail in objects(error, "details"))
    sources = (
        number(error, "resets_in_seconds"),
        _until(error.get("resets_at")),
        None if milliseconds is None else milliseconds / 1000,
        _until(headers.get("retry-after")),
        *delays,
        max(_resets(headers), default=None) if status == 429 else None,
    )
    return next((round(wait, 3) for wait in sources if wait is not None), None)


def _resets(headers: Mapping[str, str]) -> Iterator[float]:
    """Seconds until each exhausted limit resets. Servers also list limits that have room left."""
    for name, value in headers.items():
        if "ratelimit" in name and "reset" in name:
            remaining = headers.get(name.replace("reset", "remaining"), "0")
            status = headers.get(name.replace("reset", "status"), "rejected")
            if (remaining, status) == ("0", "rejected") and (wait := _until(value)) is not None:
                yield wait


def _until(value: object) -> float | None:
    """Seconds from a duration, a Unix time in seconds or milliseconds, or a date."""
    seconds = _seconds(value) if isinstance(value, str) else number(value)
    if seconds is None:
        seconds = _timestamp(value) if isinstance(value, str) else None
    elif seconds < 1e9:
        return seconds
    elif seconds >= 1e12:
        seconds /= 1000
    return None if seconds is None else max(0.0, seconds - time.time())


def _seconds(value: str | None) -> float | None:
    """Parse `12`, `1.5s` or `6m0s`."""
    if value is None or len(value) > 40:
        return None
    with suppress(ValueError):
        return number(float(value))
    parts = re.findall(r"(\d+(?:\.\d+)?)(ms|h|m|s)", value)
    if not parts or "".join(map("".join, parts)) != value:
        return None
    return number(sum(float(amount) * _UNITS[unit] for amount, unit in parts))


def _timestamp(value: str) -> float | None:
    from email.utils import parsedate_to_datetime

    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            return parse(value).timestamp()
    return None
