"""The cost of an attempt: as its runs reported, or its tokens at list prices. Unknown is None.

A run that was killed has reported no cost, and one of an older release may not have.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress

from agentrun._base.usage import Counts
from agentrun.delegation.receipt import Attempt
from agentrun.gateway.metering.prices import Charge, PriceList


def cost_of(attempt: Attempt) -> float | None:
    if attempt.usage.cost_usd is not None:
        return attempt.usage.cost_usd
    # Price each call separately if possible: some models charge more for a long context.
    shares = list(_calls(attempt.events)) or list(attempt.usage.by_model.items())
    names = {"unknown": attempt.model or "unknown"}
    charges = (Charge(names.get(model, model), counts) for model, counts in shares if counts.tokens)
    costs = list(map(PriceList().cost, charges))
    if costs:
        return None if None in costs else round(sum(filter(None, costs)), 10)
    worked = attempt.usage.tokens or attempt.changed_paths or attempt.result
    return None if worked else 0.0


def known_total(costs: Iterable[float | None]) -> float | None:
    """The sum of what is known. If that is nothing, and a part is unknown, so is the total."""
    listed = list(costs)
    return round(sum(filter(None, listed), 0.0), 10) if any(listed) or None not in listed else None


def _calls(events: str | None) -> Iterator[tuple[str, Counts]]:
    with suppress(OSError), open(events or "", "rb") as lines:
        for line in lines:
            if b'"type":"model_call"' in line[:40]:
                with suppress(ValueError, KeyError):  # a kill may have cut the last line
                    call = json.loads(line)
                    counts = Counts(**{name: call[name] for name in vars(Counts())})
                    yield call["model"] or call["requested_model"] or "unknown", counts
