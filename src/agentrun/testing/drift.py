"""Bends a stream as a later release of its CLI might, or a broken one. Seeded, so it repeats."""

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


def with_news(messages: Sequence[Any]) -> list[str]:
    """The same stream with what no adapter knows: a field on each line, and lines between."""
    unknown = json.dumps(dict.fromkeys(("type", "event", "method"), _NEW))
    lines = ["A banner, which is no JSON.", "{}", "[1, 2]"]
    for message in messages:
        grown = {_NEW: {"a": [1]}, **message} if isinstance(message, dict) else message
        lines += (unknown, json.dumps(grown))
    return [*lines, unknown]


def damaged(messages: Sequence[Any], random: Random) -> list[str]:
    """The stream with a few faults. Most lines stay whole, so that later states are reached too."""
    bent = json.loads(json.dumps(messages))
    for _ in range(random.randint(1, 4) if bent else 0):
        at = random.randrange(len(bent))
        places = list(_places(bent[at]))
        if not places or random.random() < 0.15:
            moved = bent.pop(at) if random.random() < 0.5 else json.loads(json.dumps(bent[at]))
            bent.insert(random.randint(0, len(bent)), moved)
            continue
        # Fields near the top decide the most, and a long list must not outweigh them.
        holder, key, _ = random.choices(places, [weight for *_, weight in places])[0]
        if random.random() < 0.2:
            del holder[key]
        else:
            holder[key] = json.loads(json.dumps(random.choice(_JUNK)))
    return list(map(json.dumps, bent))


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
