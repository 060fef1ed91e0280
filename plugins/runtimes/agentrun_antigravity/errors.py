"""Reads the `AGY_ERROR: {...}` line that `agy` leaves on stderr when a turn fails."""

import json
import re
from dataclasses import replace

from agentrun.plugin import Failure, count, failed, text

_LINE = re.compile(r"^AGY_ERROR: (\{.*\})\s*$", re.MULTILINE)
_RESET = re.compile(r"Resets in (?=\d)(?:(\d{1,6})h)?(?:(\d{1,6})m)?(?:(\d{1,6})s)?")


def reported_failure(stderr: str) -> Failure | None:
    try:
        error = json.loads(_LINE.findall(stderr)[-1])
    except (IndexError, ValueError, RecursionError):
        return None
    detail = text(error, "short_error") or text(error, "status") or "agy reported an error"
    status = count(error, "error_code") if error.get("code_kind") == "http" else None
    failure = failed(detail, status)
    # `retryable` is true even of a quota that resets in days. Only the message says when.
    if failure.kind == "quota" and (reset := _RESET.search(detail)):
        hours, minutes, seconds = (int(part or 0) for part in reset.groups())
        return replace(failure, retry_after_s=(hours * 60 + minutes) * 60 + seconds or None)
    return failure
