"""The price of one model call. genai-prices' table is slow to load, so it is loaded on demand."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from agentrun._base.usage import Counts
from agentrun._base.valueclass import valueclass
from agentrun.errors import Rejected
from agentrun.gateway.metering.model_names import compare, is_hosted_only, parse, plain_name
from agentrun.plugin import Service


class Charge(NamedTuple):
    """What one model used in one call."""

    model: str | None
    counts: Counts
    requested: str | None = None
    #: The cache writes that are kept for an hour, which cost more.
    long_cache_tokens: int = 0


@valueclass()
class PriceList:
    """The prices of one run, in US dollars. Each method returns None if it has no price."""

    service: Service | None = None
    #: Where the calls go, if that is not the service's own server.
    other_url: str | None = None
    #: From --price, each as `MODEL=INPUT/OUTPUT/CACHE_READ/CACHE_WRITE`.
    given: Sequence[str] = ()

    @classmethod
    def of(cls, service: Service, base_url: str, given: Sequence[str]) -> "PriceList":
        return cls(service, None if base_url == service.base_url else base_url, given)

    def stated(self, charge: Charge) -> float | None:
        """The cost at the user's price, or else as the service billed it."""
        counts, rates = charge.counts, dict(price.rpartition("=")[::2] for price in self.given)
        names = _names(charge, "same", "unknown") if rates else ()
        if found := next(filter(None, map(rates.get, names)), None):
            cached = (counts.cache_read_tokens, counts.cache_write_tokens)
            used = (counts.input_tokens, counts.output_tokens, *cached)
            pairs = zip(used, found.split("/"), strict=True)
            return round(sum((tokens or 0) * float(rate) for tokens, rate in pairs) / 1e6, 10)
        return counts.cost_usd

    def cost(self, charge: Charge) -> float | None:
        """The stated cost, or else the cost at the list price."""
        if (stated := self.stated(charge)) is not None:
            return stated
        # A snapshot may be newer than the table.
        costs = (self._listed(name, charge) for name in _names(charge, "same"))
        return next((cost for cost in costs if cost is not None), None)

    def estimate(self, charge: Charge) -> tuple[float, str] | None:
        """For a model that is newer than the table: the cost and name of the version before it."""
        earlier = _earlier_version(charge.model or charge.requested or "")
        cost = self._listed(earlier, charge) if earlier else None
        return (cost, earlier) if earlier and cost is not None else None

    def can_price(self, model: str | None) -> bool:
        charge = Charge(model, Counts())
        return self.cost(charge) is not None or self.estimate(charge) is not None

    def _listed(self, model: str, charge: Charge) -> float | None:
        # A model with open weights has a price only at a provider that the table knows.
        hosted = is_hosted_only(model)
        lookups: list[tuple[str, str | None, str | None]] = []
        if self.other_url:
            lookups.append((model, None, self.other_url))
        if self.service and (hosted or not self.other_url):
            lookups += [(model, self.service.name, None), (model, None, self.service.base_url)]
        if hosted:
            lookups.append((plain_name(model), None, None))
        for name, provider, url in lookups:
            with suppress(LookupError):
                return _calculate(name, provider, url, charge)
        return None


def load_table() -> None:
    """Load the table before it is needed. A failure shows when it is."""
    with suppress(Exception):
        from genai_prices.data_snapshot import get_snapshot

        get_snapshot()


def check_priced(service: Service, model: str, given: Sequence[str] = ()) -> None:
    """Reject a model with no known price, for which --max-cost cannot be enforced."""
    if not (PriceList(service, given=given).can_price(model) or _is_alias(service, model)):
        raise Rejected(unpriced(model), option="max_cost")


def unpriced(model: str | None) -> str:
    return (
        f"no price is known for model {model or 'unknown'!r}, so --max-cost cannot be enforced; "
        "give one with --price, or use --max-tokens"
    )


def _names(charge: Charge, *accepted: str) -> list[str]:
    """The names to find a price under. The requested one counts if its comparison is accepted."""
    model, requested = charge.model, charge.requested
    if model and requested and compare(requested, model) not in accepted:
        requested = None
    names = (model, model and model.rpartition("/")[2], requested)
    return list(dict.fromkeys(name.partition("[")[0] for name in names if name))


def _calculate(model: str, provider: str | None, url: str | None, charge: Charge) -> float:
    from genai_prices import Usage, calc_price

    counts = charge.counts
    written = counts.cache_write_tokens or 0
    long = min(charge.long_cache_tokens, written)
    usage = Usage(
        input_tokens=counts.prompt_tokens,
        output_tokens=counts.output_tokens or 0,
        cache_read_tokens=counts.cache_read_tokens or 0,
        cache_write_tokens=written,
        **({"cache_write_1h_tokens": long} if long else {}),
    )
    if url:
        return round(float(calc_price(usage, model, provider_api_url=url).total_price), 10)
    return round(float(calc_price(usage, model, provider_id=provider).total_price), 10)


@lru_cache(maxsize=64)
def _earlier_version(model: str) -> str | None:
    """The latest listed model that differs from this one only by an earlier version."""
    from genai_prices.data_snapshot import get_snapshot

    if not is_hosted_only(model):
        return None
    try:
        listed = get_snapshot().find_provider(plain_name(model), None, None).models
    except LookupError:
        return None
    name = parse(model)
    earlier = {
        other.version: each.id
        for each in listed
        if (other := parse(each.id))._replace(version=name.version) == name
        and "" < other.version < name.version
    }
    return earlier[max(earlier)] if earlier else None


def _is_alias(service: Service, model: str) -> bool:
    """Whether the CLI resolves the name, as with `sonnet`. It is priced at the first call."""
    from genai_prices.data_snapshot import get_snapshot

    word = model.partition("[")[0].lower()
    if word.isalpha() and is_hosted_only(word.removesuffix("plan")):
        return True
    return word.isalpha() and any(
        word in known.id.split("-")
        for provider in get_snapshot().providers
        if provider.id == service.name
        for known in provider.models
    )
