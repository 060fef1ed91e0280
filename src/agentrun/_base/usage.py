"""Token counts and their sums. Unknown is None, never zero."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

_N = TypeVar("_N", int, float)


@dataclass(frozen=True, kw_only=True)
class Counts:
    """What one or more model calls used. `input_tokens` leaves out the cached ones."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost_usd: float | None = None

    @property
    def tokens(self) -> int:
        """All four kinds together."""
        return (
            (self.input_tokens or 0)
            + (self.output_tokens or 0)
            + (self.cache_read_tokens or 0)
            + (self.cache_write_tokens or 0)
        )

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            input_tokens=_plus(self.input_tokens, other.input_tokens),
            output_tokens=_plus(self.output_tokens, other.output_tokens),
            cache_read_tokens=_plus(self.cache_read_tokens, other.cache_read_tokens),
            cache_write_tokens=_plus(self.cache_write_tokens, other.cache_write_tokens),
            cost_usd=_plus(self.cost_usd, other.cost_usd),
        )

    def __sub__(self, other: "Counts") -> "Counts":
        """What was used since `other`, both being running totals."""
        return Counts(
            input_tokens=_minus(self.input_tokens, other.input_tokens),
            output_tokens=_minus(self.output_tokens, other.output_tokens),
            cache_read_tokens=_minus(self.cache_read_tokens, other.cache_read_tokens),
            cache_write_tokens=_minus(self.cache_write_tokens, other.cache_write_tokens),
            cost_usd=_minus(self.cost_usd, other.cost_usd),
        )


@dataclass(frozen=True, kw_only=True)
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

    def priced_by(self, other: "Totals") -> "Totals":
        """These counts, with the other's costs if they have none of their own."""
        if self.cost_usd is not None:
            return self
        by_model = {
            name: replace(counts, cost_usd=other.by_model.get(name, Counts()).cost_usd)
            for name, counts in self.by_model.items()
        }
        return replace(self, cost_usd=other.cost_usd, by_model=by_model)


def _plus(a: _N | None, b: _N | None) -> _N | None:
    if a is None or b is None:
        return b if a is None else a
    return round(a + b, 10)  # leaves integers alone; keeps float noise out of costs


def _minus(a: _N | None, b: _N | None) -> _N | None:
    if a is None or b is None:
        return a
    return round(a - min(a, b), 10)
