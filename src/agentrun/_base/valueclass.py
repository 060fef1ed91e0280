"""`@valueclass`: a dataclass that is quick to define, for modules that every run imports.

`dataclass(frozen=True)` compiles six methods for each class, which took nearly half of
agentrun's start-up. This compiles only `__init__` and shares the rest. Only the type checker
rejects an assignment to a field, which also makes instances three times as quick to create.
A class of the public API passes `frozen=True`, so that such an assignment also raises.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform

_T = TypeVar("_T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def valueclass(*, frozen: bool = False, kw_only: bool = False) -> Callable[[type[_T]], type[_T]]:
    def decorate(cls: Any) -> Any:
        cls.__doc__ = cls.__doc__ or cls.__name__  # else `dataclass` builds one, which is slow
        cls.__repr__, cls.__eq__, cls.__hash__ = _repr, _eq, _hash
        return dataclass(cls, repr=False, eq=False, frozen=frozen, kw_only=kw_only)

    return decorate


def _repr(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _eq(self: Any, other: Any) -> Any:
    return _compared(self) == _compared(other) if type(self) is type(other) else NotImplemented


def _hash(self: Any) -> int:
    return hash(_compared(self))


def _compared(self: Any) -> tuple[object, ...]:
    return tuple(getattr(self, each.name) for each in fields(self) if each.compare)
