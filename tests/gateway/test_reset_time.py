"""When a quota resets, from the headers and the body of an error."""

import math
import time
from datetime import UTC, datetime
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.gateway.reset_time import retry_after
from support.strategies import ANY_JSON, damaged, text_of

NOW = 1_800_000_000
TIMES = text_of(
    *(*"019.-+:, eETZhms٣", "ms", "inf", "nan", "9" * 20, "0001-01-01", "9999-12-31T23:59:59"),
    *("Mon, 01 Jan ", "2027 ", "00:00:00 ", "GMT", "+9999"),
)
HEADERS = ("retry-after", "retry-after-ms", "x-ratelimit-reset", "x-ratelimit-remaining")
ERROR = {
    "resets_at": None,
    "resets_in_seconds": None,
    "details": [{"retryDelay": None}],
    "metadata": {"resets_at": None, "headers": {"X-RateLimit-Reset": None}},
}


@given(st.dictionaries(st.sampled_from(HEADERS), TIMES), damaged(ERROR, TIMES | ANY_JSON))
def test_any_answer_gives_a_wait_or_none(headers, error):
    wait = retry_after(429, headers, error if isinstance(error, dict) else {})
    assert wait is None or 0 <= wait < math.inf


@given(st.integers(0, 40 * 86400))
def test_each_spelling_of_a_wait_reads_the_same(wait):
    end = NOW + wait
    spellings = [wait, f"{wait}s", f"{wait * 1000}ms", f"{wait // 60}m{wait % 60}.0s", end]
    spellings += [end * 1000, formatdate(end, usegmt=True), datetime.fromtimestamp(end, UTC)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: NOW)
        for each in map(str, spellings):
            assert retry_after(429, {"x-ratelimit-reset": each}, {}) == wait, each
