"""Calls to a forge: limits, faults and redirects."""

import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun import Rejected
from agentrun.publishing.client import ForgeApi, Pacer
from agentrun.publishing.request import PublishContext
from publishing.forges import GitHub

OK = (200, {"done": True}, {})


def scripted(forge, *answers):
    """An API whose server gives these answers, and the list of its waits. None is real."""
    waits, left = [], list(answers)

    class Context(PublishContext):
        def wait(self, seconds):
            waits.extend([seconds] if seconds else [])

    forge.intercept = lambda request: left.pop(0)
    headers = {"authorization": "Bearer token"}
    return ForgeApi(forge.api_url, headers, "THE_TOKEN", Pacer(()), Context(environ={})), waits


def test_each_kind_of_limit_is_waited_out(forge):
    reset = int(time.time()) + 3000
    api, waits = scripted(
        forge,
        (429, {}, {"Retry-After": "7"}),
        (403, {"message": "secondary rate limit"}, {}),
        (403, {}, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": reset}),
        (429, b"", {"Retry-After": formatdate(reset, usegmt=True)}),
        OK,
    )
    assert api.call("POST", "/x", body={"a": 1}).data == {"done": True}
    assert waits[:2] == [7, 120] and [2000 < wait <= 3000 for wait in waits[2:]] == [True] * 2


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([(429, {}, {"Retry-After": "90000"})], "for another 90000 s"),
        ([(429, {}, {"Retry-After": "1"})] * 6, "limits the rate"),
        ([(401, {"message": "Bad credentials"}, {})], "Bad credentials; put a valid token in THE_"),
    ],
)
def test_after_a_lasting_limit_or_a_bad_token_no_call_is_sent(forge, answers, message):
    api, _ = scripted(forge, *answers)
    for _ in range(2):
        with pytest.raises(Rejected, match=message):
            api.call("GET", "/x")
    assert len(forge.requests) == len(answers)


def test_a_fault_is_tried_again_except_for_a_post_and_a_refusal_is_not(forge):
    room = {"X-RateLimit-Remaining": "9", "X-RateLimit-Reset": "60"}
    refusal = (403, {"message": {"title": ["is too long"]}}, room)
    api, waits = scripted(forge, (502, b"", {}), OK, (502, b"", {}), refusal)
    assert api.call("PATCH", "/x", body={}).status == 200
    with pytest.raises(Rejected, match="answered 502 to POST /x"):
        api.call("POST", "/x", body={})
    with pytest.raises(Rejected, match="title is too long; give the token in THE_TOKEN write"):
        api.call("GET", "/x")
    assert waits == [1]


def test_a_redirect_is_followed_only_within_the_api(forge, tmp_path):
    with GitHub(tmp_path) as other:
        moved = [(301, {}, {"Location": f"{to.api_url}/new"}) for to in (forge, other)]
        api, _ = scripted(forge, moved[0], OK, moved[1])
        assert api.call("GET", "/old").status == 200 and forge.requests[1].path == "/api/v3/new"
        with pytest.raises(Rejected, match="gets no token"):
            api.call("GET", "/old")
        assert other.requests == []


@given(st.lists(st.integers(0, 30), max_size=40))
def test_paced_calls_keep_every_limit_and_wait_no_longer_than_needed(pauses):
    limits = ((1, 2), (5, 60))
    pacer, now, times = Pacer(limits), 0, []
    for pause in pauses:
        now += pause + (delay := pacer.delay(now + pause))
        slack = [now - times[-count] - span for count, span in limits if len(times) >= count]
        assert min(slack, default=0) == 0 if delay else min(slack, default=0) >= 0
        pacer.record(now)
        times.append(now)
