"""Alters a stream as a later or broken CLI version might. The changes are seeded."""

import json
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

_NEW = "from_a_later_release"
_JUNK: tuple[Any, ...] = (
    *(None, True, False, 0, -1, 3, 1.5, 10**30, float("inf"), float("nan")),
    *("", " ", "7", _NEW, "\ud800\x00\n", "x" * 300),
    *([], [None], [[]], [{}], ["a", 1], {}, {"": None}, {"type": {}}, {_NEW: []}),
)


def with_unknown_fields(messages: Sequence[Any]) -> list[str]:
    """Add an unknown field to each message, and unknown lines between the messages."""
    unknown = json.dumps(dict.fromkeys(("type", "event", "method"), _NEW))
    lines = ["A banner, which is no JSON.", "{}", "[1, 2]"]
    for message in messages:
        grown = {_NEW: {"a": [1]}, **message} if isinstance(message, dict) else message
        lines += (unknown, json.dumps(grown))
    return [*lines, unknown]


def damaged(messages: Sequence[Any], random: Random) -> list[str]:
    """The stream with a few faults. Most lines stay whole, so that later states are reached too."""
    copy = json.loads(json.dumps(messages))
    for _ in range(random.randint(1, 4) if copy else 0):
        at = random.randrange(len(copy))
        places = list(_places(copy[at]))
        if not places or random.random() < 0.15:
            moved = copy.pop(at) if random.random() < 0.5 else json.loads(json.dumps(copy[at]))
            copy.insert(random.randint(0, len(copy)), moved)
            continue
        # Top-level fields matter most, so a long list must not outweigh them.
        container, key, _ = random.choices(places, [weight for *_, weight in places])[0]
        if random.random() < 0.2:
            del container[key]
        else:
            container[key] = json.loads(json.dumps(random.choice(_JUNK)))
    return list(map(json.dumps, copy))


def _places(value: Any, weight: float = 1) -> Iterator[tuple[Any, Any, float]]:
    if isinstance(value, dict):
        keys: Sequence[Any] = list(value)
    elif isinstance(value, list) and value:
        keys, weight = range(len(value)), weight / len(value)
    else:
        return
    for key in keys:
        yield value, key, weight
        yield from _places(value[key], weight)
