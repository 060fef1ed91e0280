"""Prices for --max-cost and batches, from genai-prices' table. Nothing else loads that table."""

from collections.abc import Sequence
from contextlib import suppress

from agentrun._base.usage import Counts
from agentrun.errors import Rejected
from agentrun.plugin import Service


def check_priced(service: Service, model: str, given: Sequence[str] = ()) -> None:
    """Reject a model with no known price, for which --max-cost cannot be enforced."""
    if cost(service, model, Counts(), given=given) is None and not _is_alias(service, model):
        raise Rejected(unpriced(model), option="max_cost")


def unpriced(model: str | None) -> str:
    return (
        f"no price is known for model {model or 'unknown'!r}, so --max-cost cannot be enforced; "
        "give one with --price, or use --max-tokens"
    )


def cost(
    service: Service | None,
    model: str,
    counts: Counts,
    long_cache_tokens: int = 0,
    given: Sequence[str] = (),
) -> float | None:
    """The cost in US dollars, or None if the model has no known price."""
    name = model.partition("[")[0]
    if rates := dict(price.rpartition("=")[::2] for price in given).get(name):
        cached = (counts.cache_read_tokens, counts.cache_write_tokens)
        used = (counts.input_tokens, counts.output_tokens, *cached)
        pairs = zip(used, rates.split("/"), strict=True)
        return round(sum((tokens or 0) * float(rate) for tokens, rate in pairs) / 1e6, 10)
    from genai_prices import Usage, calc_price

    written = counts.cache_write_tokens or 0
    long = {"cache_write_1h_tokens": min(long_cache_tokens, written)} if long_cache_tokens else {}
    usage = Usage(
        input_tokens=counts.tokens - (counts.output_tokens or 0),  # includes the cache
        output_tokens=counts.output_tokens or 0,
        cache_read_tokens=counts.cache_read_tokens or 0,
        cache_write_tokens=written,
        **long,
    )
    service_name = service.name if service else None
    # A service may relay another service's models, which are then found by name alone.
    for owner, reference in ((service_name, name), (None, name.rpartition("/")[2])):
        with suppress(LookupError):
            return round(float(calc_price(usage, reference, provider_id=owner).total_price), 10)
    return None


def _is_alias(service: Service, model: str) -> bool:
    """Whether the CLI resolves the name, as with `sonnet`. It is priced at the first answer."""
    from genai_prices.data_snapshot import get_snapshot

    word = model.partition("[")[0].lower()
    return word.isalpha() and any(
        word in known.id.split("-")
        for provider in get_snapshot().providers
        if provider.id == service.name
        for known in provider.models
    )
