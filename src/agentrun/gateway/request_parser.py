"""Parses request bodies. Each repeats the conversation so far, and only what is new is parsed.

The result is always that of `json.loads`, except that a duplicate key is an error. A message is
reused only if every byte up to its end is the same as in an earlier request.
"""

import json
import re
from bisect import bisect_left
from contextlib import suppress
from typing import Any, NamedTuple

from agentrun._base.text import MIB

#: Limits on the requests that are remembered: one for each conversation.
MAX_REMEMBERED, MAX_REMEMBERED_BYTES = 8, 8 * MIB
#: A longer list is parsed in one step, which is quicker for very small items.
MAX_MESSAGES = 20_000
#: The start of the list of messages, in any of the protocols.
_LIST_START = re.compile(rb'"(messages|input|contents)": ?\[')
_COMMA = re.compile(r"[ \t\r\n]*,[ \t\r\n]*")


class _Conversation(NamedTuple):
    data: bytes
    messages: list[Any]
    #: Where each message starts in `data`.
    starts: list[int]

    def shared(self, data: bytes) -> int:
        """How many messages `data` repeats, each with the comma that follows it."""
        view, ends = memoryview(self.data), self.starts[1:]
        return bisect_left(ends, True, key=lambda end: not data.startswith(view[:end]))


class RequestParser:
    """Results share their values, so a caller that changes one must call `forget`."""

    def __init__(self) -> None:
        #: The newest comes last.
        self._earlier: list[_Conversation] = []
        #: The last request without its messages, as text and parsed. It has the tools.
        self._frame: tuple[str, Any] = ("", None)

    def parse(self, data: bytes) -> Any:
        """Raises `ValueError` or `RecursionError`."""
        if len(data) <= MAX_REMEMBERED_BYTES and (found := _LIST_START.search(data)):
            with suppress(ValueError):  # it has another shape, or an error that is found below
                return self._parse_conversation(data, found[1].decode(), found.end())
        return _DECODER.decode(data.decode())

    def forget(self) -> None:
        self._earlier, self._frame = [], ("", None)

    def _parse_conversation(self, data: bytes, key: str, list_start: int) -> Any:
        head = data[:list_start].decode()
        # This parses only if the list is a member of the outermost object.
        if next(reversed(_DECODER.decode(head + "]}"))) != key:
            raise ValueError
        messages, starts = self._reuse(data) or ([], [list_start])
        text, at = data[starts[-1] :].decode(), 0
        while True:
            message, end = _DECODER.raw_decode(text, at)
            messages.append(message)
            if not (comma := _COMMA.match(text, end)):
                break
            if len(messages) == MAX_MESSAGES:
                raise ValueError
            starts.append(starts[-1] + len(text[at : comma.end()].encode()))
            at = comma.end()
        if (frame := head + text[end:]) != self._frame[0]:
            self._frame = (frame, _DECODER.decode(frame))
        if self._frame[1][key]:  # a comma is missing
            raise ValueError
        self._remember(_Conversation(data, messages, starts))
        return {**self._frame[1], key: messages.copy()}

    def _reuse(self, data: bytes) -> tuple[list[Any], list[int]] | None:
        """The messages that are known, and the starts of those and of the next one."""
        counts = [each.shared(data) for each in self._earlier]
        if not (count := max(counts, default=0)):
            return None
        _, messages, starts = self._earlier[index := counts.index(count)]
        if 2 * count >= len(messages):  # the new request replaces it
            del self._earlier[index]
        return messages[:count], starts[: count + 1]

    def _remember(self, conversation: _Conversation) -> None:
        self._earlier = [*self._earlier, conversation][-MAX_REMEMBERED:]
        while sum(len(each.data) for each in self._earlier) > MAX_REMEMBERED_BYTES:
            del self._earlier[0]


def _reject_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """With a duplicate key, the service might read the value that was not checked."""
    value = dict(pairs)
    if len(value) < len(pairs):
        raise ValueError("it has a duplicate key")
    return value


_DECODER = json.JSONDecoder(object_pairs_hook=_reject_duplicates)
