"""The cost of an attempt, as its runs reported it. Unknown is None."""

from agentrun.delegation.receipt import Attempt


def cost_of(attempt: Attempt) -> float | None:
    usage = attempt.usage
    if usage.cost_usd is not None:
        return usage.cost_usd
    worked = usage.tokens or attempt.changed_paths or attempt.result
    return None if worked else 0.0
