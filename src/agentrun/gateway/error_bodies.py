"""Reads the error bodies of model services and proxies: their codes, and their message."""

import html
import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from agentrun._base.sanitize import one_line
from agentrun.gateway.protocols.base import Json, object_at
from agentrun.plugin import count, objects, text

_MAX_MESSAGE = 300
_MAX_PAGE = 1 << 16

#: Credit, a budget or a plan is used up, so waiting a few minutes will not help.
SPENT = 402
_CODES_BY_STATUS = {
    400: """
        invalid_request_error invalid_request invalid_prompt request_too_large conflict_error
        context_length_exceeded exceed_context_size_error max_tokens_exceeded string_too_long
        memory_precondition_failed_error memory_path_conflict_error data_residency_mismatch
        content_filter content_policy_violation bio_policy cyber_policy tool_use_failed
        misalignment_policy_violation invalid_image invalid_image_format invalid_base64_image
        invalid_image_url image_too_large image_too_small image_parse_error invalid_image_mode
        image_content_policy_violation image_file_too_large unsupported_image_media_type
        empty_image_file failed_to_download_image image_file_not_found
        INVALID_ARGUMENT FAILED_PRECONDITION OUT_OF_RANGE ALREADY_EXISTS UNIMPLEMENTED
    """,
    401: "authentication_error invalid_api_key API_KEY_INVALID UNAUTHENTICATED",
    SPENT: """
        billing_error billing_hard_limit_reached billing_not_active budget_exceeded
        credit_balance_exhausted enforced_spend_limit_reached exceeded_current_quota_error
        insufficient_quota usage_limit_reached usage_not_included BILLING_DISABLED
        openrouter_guardrail_budget openrouter_workspace_budget openrouter_key_limit
    """,
    403: "permission_error PERMISSION_DENIED",
    404: "not_found_error model_not_found NOT_FOUND",
    429: "rate_limit_error rate_limit_exceeded RESOURCE_EXHAUSTED",
    500: """
        api_error overloaded_error timeout_error server_error server_is_overloaded
        vector_store_timeout INTERNAL UNAVAILABLE DEADLINE_EXCEEDED ABORTED CANCELLED UNKNOWN
        DATA_LOSS
    """,
}
#: The HTTP status that each error code stands for.
STATUS_OF_CODE: Mapping[str, int] = {
    code: status for status, codes in _CODES_BY_STATUS.items() for code in codes.split()
}
# For a code that is not listed. One that matches nothing counts as 500.
_STATUS_OF_WORD = (("rate_limit", 429), ("invalid|not_found|too_l|length|image|policy", 400))

# The Messages API reports spent credit as a 400 with no code of its own.
_SPENT_PREFIXES = ("Your credit balance is too low", "You have reached your specified")
# Looked for only in a 403 or 429, because other errors may quote the prompt.
_SPENT_WORDS = re.compile(
    r"spend(ing)? (limit|cap)|budget (limit |has been )?exceeded|exceeded ?budget"
    r"|key limit exceeded|insufficient (balance|credit)|credits are depleted"
    r"|all available credits|per-day",
    re.IGNORECASE,
)


class ServiceError(NamedTuple):
    fields: Json
    #: The body was not JSON, so it came from a server in front of the model service.
    is_page: bool = False

    @classmethod
    def parse(cls, body: bytes) -> "ServiceError":
        try:
            value = json.loads(body.removeprefix(b"data:"))
        except (ValueError, RecursionError):
            words = _page_text(body[:_MAX_PAGE].decode("utf-8", "replace"))
            return cls({"message": words}, is_page=bool(body.strip()))
        if isinstance(value, str):
            return cls({"message": value})
        return cls.of(value if isinstance(value, dict) else next(iter(objects(value)), {}))

    @classmethod
    def of(cls, body: Json) -> "ServiceError":
        error = object_at(body, "error", "detail") or body
        return cls(object_at(error, "error") or error)

    @property
    def message(self) -> str:
        """One short line. A router's own message may say nothing, so the provider's is added."""
        error = self.fields
        own = text(error, "message") or text(error, "error") or text(error, "detail")
        raw = text(error, "metadata", "raw")
        if raw and raw.startswith("{"):
            inner = ServiceError.parse(raw.encode(errors="replace")).fields
            raw = text(inner, "message") or raw
        return one_line(": ".join(filter(None, (own, raw)))[:_MAX_MESSAGE]).strip()

    @property
    def statuses(self) -> list[int]:
        """What its known codes stand for, the most specific first."""
        return [STATUS_OF_CODE[code] for code in self._codes() if code in STATUS_OF_CODE]

    @property
    def implied_status(self) -> int:
        """The status of an error that came inside a successful response."""
        numbers = (count(self.fields, key) or 0 for key in ("code", "status_code", "status"))
        codes = " ".join(self._codes())
        guessed = (status for words, status in _STATUS_OF_WORD if re.search(words, codes))
        return next((n for n in (*numbers, *self.statuses, *guessed) if 400 <= n <= 599), 500)

    def is_spent(self, status: int) -> bool:
        """Whether it says that credit, a budget or a daily quota is used up."""
        if SPENT in self.statuses or self.message.startswith(_SPENT_PREFIXES):
            return True
        # A spent daily quota comes with the same short retry delay as a rate limit.
        return (status in (403, 429) and bool(_SPENT_WORDS.search(self.message))) or any(
            "PerDay" in (text(violation, "quotaId") or "")
            for detail in objects(self.fields, "details")
            for violation in objects(detail, "violations")
        )

    def blames_request(self, status: int) -> bool:
        """Whether the request is at fault, although the status suggests the key or an outage."""
        if status == 403:  # moderation
            return "flagged_input" in object_at(self.fields, "metadata")
        if status == 429:  # it is larger than a whole minute's allowance
            return self.message.startswith("Request too large")
        return status >= 500 and any("context" in code for code in self._codes())

    def _codes(self) -> Iterator[str]:
        error = self.fields
        nested = (
            ("details", "error_code"),
            ("metadata", "limit_source"),
            ("metadata", "error_type"),
        )
        yield from filter(None, (text(error, *path) for path in nested))
        yield from filter(None, (text(detail, "reason") for detail in objects(error, "details")))
        yield from filter(None, (text(error, key) for key in ("code", "type", "status")))


def _page_text(page: str) -> str:
    """A web page's title, or else its text."""
    if title := re.search(r"<title>([^<]+)", page, re.IGNORECASE):
        page = title[1]
    return " ".join(html.unescape(re.sub(r"<[^<>]*>", " ", page)).split())
