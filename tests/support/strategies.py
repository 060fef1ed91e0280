"""Strategies for property tests: awkward text, and valid documents with one fault."""

import re

from hypothesis import strategies as st

#: What a terminal would act on. A line feed and a tab are text.
CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
MARKUP = "<img src=x>"
_PIECES = [*"a1 \n\r\t\0\"'\\/.-:=é字\x9b\u202e\ud800\udcff", "\x1b[2J", MARKUP, "{0}", "%s"]
_ODD = [None, True, False, 0, 1, -1, 1.5, 10**400, 1e308, float("inf"), float("nan"), "", [], {}]


def text_of(*pieces, max_size=6):
    return st.lists(st.sampled_from(pieces), max_size=max_size).map("".join)


def awkward_text(*more):
    return text_of(*_PIECES, *more)


_LEAVES = st.sampled_from(_ODD) | awkward_text()
ANY_JSON = st.one_of(
    st.sampled_from(_ODD),
    awkward_text(),
    st.lists(_LEAVES, max_size=2),
    st.dictionaries(awkward_text(), _LEAVES, max_size=2),
)
_REMOVED = object()


def damaged(document, values=ANY_JSON):
    """Copies of a JSON document in which one value, at any depth, is replaced or removed."""
    places = st.sampled_from(list(_places(document)))
    new = st.integers(0, 7).flatmap(lambda number: values if number else st.just(_REMOVED))
    return st.builds(_with_value, st.just(document), places, new)


def in_pieces(data):
    """The bytes, cut at any places."""
    cuts = st.lists(st.integers(0, len(data)), max_size=5).map(sorted)
    return cuts.map(lambda at: [data[a:b] for a, b in zip([0, *at], [*at, None], strict=True)])


def _places(value):
    yield ()
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from ((key, *rest) for rest in _places(value[key]))


def _with_value(document, place, value):
    if not place:
        return None if value is _REMOVED else value
    copy, (key, *rest) = document.copy(), place
    if value is _REMOVED and not rest:
        del copy[key]
    else:
        copy[key] = _with_value(document[key], rest, value)
    return copy
