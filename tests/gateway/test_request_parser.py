"""Parsing only what is new in a request gives the same as parsing all of it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.gateway import request_parser
from agentrun.gateway.request_parser import RequestParser

TEXTS = st.sampled_from(["", "é", "😀", '"messages":[', "],", "messages", "input", '"input'])
VALUES = st.recursive(
    TEXTS | st.integers(0, 20) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=5,
)
MEMBERS = st.dictionaries(TEXTS, VALUES, max_size=2)
DAMAGE = st.sampled_from([b"", b",", b" ", b"1", b"]", b"}", b'"', b"\xff", b',"messages":[]'])
STYLES = st.sampled_from([{"separators": (",", ":")}, {}, {"indent": 1}])


def whole(data):
    def unique(pairs):
        if len(dict(pairs)) < len(pairs):
            raise ValueError
        return dict(pairs)

    return json.loads(data.decode(), object_pairs_hook=unique)


def outcome(parse, data):
    try:
        return json.dumps(parse(data))
    except ValueError:
        return "invalid"


def request(*messages):
    return json.dumps({"model": "claude-opus-4-5", "messages": messages, "stream": True}).encode()


@given(MEMBERS, st.lists(VALUES, max_size=6), MEMBERS, STYLES, st.data())
def test_growing_and_damaged_requests_read_as_they_do_alone(before, messages, after, style, data):
    parser = RequestParser()
    for count in range(len(messages) + 1):
        body = {**before, "messages": messages[:count], **after}
        sound = json.dumps(body, ensure_ascii=False, **style).encode()
        at, removed = data.draw(st.integers(0, len(sound))), data.draw(st.integers(0, 1))
        for each in (sound, sound[:at] + data.draw(DAMAGE) + sound[at + removed :], sound):
            assert outcome(parser.parse, each) == outcome(whole, each)


@pytest.mark.parametrize(
    "rest",
    [b"3 4]}", b"3,]}", b'{"a":1,"a":2}]}', b'3],"messages":[]}', b'3],"model":""}', b"3]}{", b"3"],
)
def test_a_fault_after_known_messages_is_an_error(rest):
    parser, start = RequestParser(), b'{"model":"m","messages":[1,2,'
    assert parser.parse(start + b"3]}")["messages"] == [1, 2, 3]
    with pytest.raises(ValueError):
        parser.parse(start + rest)


def test_conversations_that_alternate_are_each_parsed_once():
    parser = RequestParser()
    first = {name: parser.parse(request([name], ["é"], ["old"]))["messages"] for name in "ab"}
    for name in "ab":
        messages = parser.parse(request([name], ["é"], ["new"], ["more"]))["messages"]
        assert messages == [[name], ["é"], ["new"], ["more"]]
        assert messages[0] is first[name][0] and messages[1] is first[name][1]


@pytest.mark.parametrize(
    ("others", "size"),
    [(request_parser.MAX_REMEMBERED, 1), (2, request_parser.MAX_REMEMBERED_BYTES // 2 - 100)],
)
def test_the_oldest_conversation_is_forgotten_at_a_limit(others, size):
    parser, oldest = RequestParser(), request(["first"], ["x" * 200])
    message = parser.parse(oldest)["messages"][0]
    assert parser.parse(oldest)["messages"][0] is message
    for number in range(others):
        parser.parse(request(number, "x" * size))
    assert parser.parse(oldest)["messages"][0] is not message


def test_a_very_long_list_is_read_too():
    messages = list(range(request_parser.MAX_MESSAGES + 1))
    assert RequestParser().parse(request(*messages))["messages"] == messages
