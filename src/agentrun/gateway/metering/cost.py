"""The rule for what a run cost."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from agentrun._base.usage import Counts, Totals
from agentrun.gateway.metering.model_names import compare, is_hosted_only, parse
from agentrun.gateway.metering.prices import Charge, PriceList


def price_calls(
    charges: Sequence[Charge], reported: Totals, prices: PriceList, *, limited: bool
) -> Totals:
    """The usage of calls that passed the gateway. `reported` is the CLI's own account of them."""
    by_model = defaultdict[str | None, list[Charge]](list)
    for charge in charges:
        by_model[charge.model].append(charge)
    shares = []
    for model, calls in by_model.items():
        counts = sum((call.counts for call in calls), Counts())
        calls = [call for call in calls if call.counts.tokens]
        # --max-cost has loaded the table. Otherwise the CLI's figure saves the time to load it.
        cost = _sum(map(prices.cost if limited else prices.stated, calls))
        if cost is None:
            cost = _reported_cost(model or "", counts, reported, prices)
        if cost is None:
            cost = _sum(map(prices.cost, calls))
        if cost is None and limited:
            cost = _sum((prices.estimate(call) or (None,))[0] for call in calls)
        shares.append((model, replace(counts, cost_usd=cost)))
    return _totals(shares)


def price_reported(reported: Totals, model: str | None, prices: PriceList) -> Totals:
    """The usage of a run that had no gateway. `model` is the one that the user named."""
    if reported.cost_usd is not None and not prices.given:
        return reported
    shares = []
    for name, counts in reported.by_model.items():
        charge = Charge(model if name == "unknown" else name, counts)
        cost = prices.cost(charge) if counts.tokens else counts.cost_usd
        shares.append((name, replace(counts, cost_usd=cost)))
    priced = _totals(shares)
    if priced.cost_usd is None:
        return reported
    return replace(reported, cost_usd=priced.cost_usd, by_model=priced.by_model)


def _reported_cost(model: str, counts: Counts, reported: Totals, prices: PriceList) -> float | None:
    """The CLI's figure, if it is for the same model and tokens and cannot be made up."""
    service = prices.service
    at_vendor = service and not prices.other_url and service.base_url.startswith("https:")
    # A client of the Messages protocol may price any model as if it were Claude.
    foreign = service and service.protocol == "messages" and parse(model).family != "claude"
    if foreign or not (at_vendor or is_hosted_only(model)):
        return None
    same = (each for name, each in reported.by_model.items() if compare(name, model) == "same")
    own = sum(same, Counts())
    return own.cost_usd or None if own.tokens == counts.tokens else None


def _totals(shares: Iterable[tuple[str | None, Counts]]) -> Totals:
    """The total cost is unknown if that of any model is."""
    totals = Totals.of(shares)
    unknown = any(each.tokens and each.cost_usd is None for each in totals.by_model.values())
    return replace(totals, cost_usd=None) if unknown else totals


def _sum(costs: Iterable[float | None]) -> float | None:
    listed = list(costs)
    return round(sum(filter(None, listed), 0.0), 10) if listed and None not in listed else None
