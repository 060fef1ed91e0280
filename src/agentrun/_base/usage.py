"""Token counts and their sums. Unknown is None, never zero."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import field
from typing import Any

from agentrun._base.valueclass import valueclass


@valueclass(frozen=True, kw_only=True)
class Counts:
    """The tokens and cost of one or more model calls. `input_tokens` excludes cached tokens."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost_usd: float | None = None

    @property
    def prompt_tokens(self) -> int:
        """All that the model read: the input, and the tokens read from or written to the cache."""
        cached = (self.cache_read_tokens or 0) + (self.cache_write_tokens or 0)
        return (self.input_tokens or 0) + cached

    @property
    def tokens(self) -> int:
        """The sum of all four kinds."""
        return self.prompt_tokens + (self.output_tokens or 0)

    def __add__(self, other: "Counts") -> "Counts":
        return self._combine(other, _plus)

    def __sub__(self, other: "Counts") -> "Counts":
        """The difference between two running totals."""
        return self._combine(other, _minus)

    def _combine(self, other: "Counts", combine: Callable[[Any, Any], Any]) -> "Counts":
        names = Counts.__dataclass_fields__  # without the fields of a subclass
        return Counts(**{n: combine(getattr(self, n), getattr(other, n)) for n in names})


@valueclass(frozen=True, kw_only=True)
class Totals(Counts):
    """A sum of counts, with each model's share. A model with no name is `unknown`."""

    by_model: Mapping[str, Counts] = field(default_factory=dict)

    @classmethod
    def of(cls, shares: Iterable[tuple[str | None, Counts]]) -> "Totals":
        total, by_model = Counts(), dict[str, Counts]()
        for model, counts in shares:
            name = model or "unknown"
            by_model[name] = by_model.get(name, Counts()) + counts
            total += counts
        return cls(**vars(total), by_model=by_model)


def _plus(a: float | None, b: float | None) -> float | None:
    if a is None or b is None:
        return b if a is None else a
    return round(a + b, 10)  # leaves integers alone; keeps float noise out of costs


def _minus(a: float | None, b: float | None) -> float | None:
    if a is None or b is None:
        return a
    return round(a - min(a, b), 10)
