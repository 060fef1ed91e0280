"""Checks the values that a plugin returns against the types that their dataclass declares.

A wrong type must fail here, where the plugin can be named, and not later in an event or a spawn.
Numbers must fit into 64 bits and not be negative. Tuples, lists and sets are interchangeable.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

_Test = Callable[[Any], bool]
_PLAIN = (str, bytes, bool, NoneType)


def check(value: object, kind: Any, what: str) -> None:
    """Raise `TypeError` unless `value` fits `kind`, a dataclass or union that is called `what`."""
    if not isinstance(value, kind):
        raise TypeError(f"{_brief(value)} is not {what}")
    own: Any = type(value)
    for name, test, hint in _fields(own):
        if not test(found := getattr(value, name)):
            wanted = hint.__name__ if type(hint) is type else str(hint).replace("typing.", "")
            raise TypeError(f"{type(value).__name__}.{name} takes {wanted}, not {_brief(found)}")


def _brief(value: object) -> str:
    """Describe a value for an error. A collection is not shown: it may contain a secret."""
    if isinstance(value, Mapping | list | tuple):
        return f"this {type(value).__name__}"
    return f"{value!r:.60}"


@functools.cache
def _fields(kind: Any) -> list[tuple[str, _Test, Any]]:
    return [(field.name, _test(field.type), field.type) for field in dataclasses.fields(kind)]


def _test(hint: Any) -> _Test:
    origin, parts = get_origin(hint), get_args(hint)
    union = origin in (Union, UnionType)
    if hint in _PLAIN or (union and all(part in _PLAIN for part in parts)):
        return lambda value: isinstance(value, parts or hint)
    if hint in (int, float):
        return lambda value: type(value) in (int, hint) and 0 <= value < 1 << 63
    if origin is Literal:
        return lambda value: value in parts
    if origin is Callable:
        return callable
    if dataclasses.is_dataclass(hint):
        return functools.partial(_nested, hint)
    tests = [_test(part) for part in parts if part is not ...]
    if union:
        return lambda value: any(test(value) for test in tests)
    if origin in (Mapping, dict):
        key, item = tests
        return lambda v: isinstance(v, Mapping) and all(key(k) and item(v[k]) for k in v)
    if origin in (tuple, list, frozenset) and len(tests) == 1:
        return lambda v: isinstance(v, tuple | list | set | frozenset) and all(map(tests[0], v))
    return lambda value: True


def _nested(kind: Any, value: object) -> bool:
    if isinstance(value, kind):
        check(value, kind, "")
    return isinstance(value, kind)
