"""Tracks a run's model calls: their usage, the limits on them, and their failures.

Every permit is recorded exactly once, however its call ends. A main call has no subagent header
and offers tools. Until some call has offered tools, every call without that header is a main call.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

from agentrun._base.usage import Counts, Totals
from agentrun.events import Event, ModelCall, ReceiptStatus
from agentrun.gateway.faults import Fault
from agentrun.gateway.http.server import Refusal
from agentrun.gateway.metering import prices
from agentrun.gateway.metering.model_check import ModelCheck, same_model
from agentrun.gateway.protocols.base import Reading
from agentrun.gateway.request_filter import MAX_MODEL_NAME, FilteredRequest
from agentrun.gateway.spec import GatewaySpec
from agentrun.plugin import Failure

#: The status of a call that was cancelled before any response began.
ABANDONED = 499

_RAISE = "raise it to go further"
_NO_USAGE = Failure(
    "protocol",
    "the model service reports no usage, so --max-tokens and --max-cost cannot be enforced; "
    "use --max-turns",
)

_Share = tuple[str | None, Counts]


@dataclass(frozen=True, kw_only=True)
class GatewayReport:
    #: None if the gateway forwarded no call.
    usage: Totals | None
    receipt: ReceiptStatus
    #: The fatal failure, or else that of the last main call.
    failure: Failure | None
    fatal: bool
    #: One line that says which limit refused a call.
    limit: str | None
    #: The calls that counted towards `--max-turns`.
    turns: int


@dataclass(eq=False)
class CallPermit:
    """A permit to send one model call. The relay records the result in it."""

    call: FilteredRequest
    number: int
    started: float = field(default_factory=time.monotonic)
    reading: Reading = field(default_factory=Reading)
    status: int = ABANDONED
    fault: Fault | None = None

    @property
    def accepted(self) -> bool:
        return 200 <= self.status < 300

    @property
    def model(self) -> str | None:
        return self.reading.model[:MAX_MODEL_NAME] if self.reading.model else None


class UsageTracker:
    def __init__(
        self, spec: GatewaySpec, emit: Callable[[Event], None], stop: Callable[[], None]
    ) -> None:
        self._spec = spec
        self._emit = emit
        self._stop = stop
        self._open: set[CallPermit] = set()
        self._call_ended = asyncio.Event()
        self._sent = 0
        self._turns = 0
        self._tools_seen = False
        self._used: dict[str | None, Counts] = {}
        self._model_check = ModelCheck(spec.model, knows_subagents=bool(spec.subagent_headers))
        self._last_main: tuple[int, Failure | None] = (0, None)
        #: Why a limit can no longer be enforced. It becomes fatal if another call comes.
        self._unenforceable: Failure | None = None
        self._fatal: Failure | None = None
        self._limit: str | None = None

    def report(self) -> GatewayReport:
        return GatewayReport(
            usage=self._totals() if self._sent else None,
            receipt=self._model_check.status,
            failure=self._fatal or self._last_main[1],
            fatal=self._fatal is not None,
            limit=self._limit,
            turns=self._turns,
        )

    @property
    def is_ending(self) -> bool:
        return bool(self._fatal or self._limit)

    def fail(self, failure: Failure) -> None:
        """End the run with this failure, unless it is already ending."""
        if not self.is_ending:
            self._fatal = failure
            self._stop()

    def check_running(self) -> None:
        """Raises `Refusal` once the run is ending."""
        if cause := self._limit or (self._fatal and self._fatal.detail):
            raise Refusal(400, cause)

    @asynccontextmanager
    async def permit(self, call: FilteredRequest) -> AsyncIterator[CallPermit]:
        """Get a permit to send the call once. Raises `Refusal` if a limit is reached."""
        if call.route != "answer":
            yield CallPermit(call, 0)
            return
        await self._admit(call)
        self._sent += 1
        permit = CallPermit(call, self._sent)
        self._open.add(permit)
        try:
            yield permit
        finally:
            self._open.remove(permit)
            self._call_ended.set()
            self._record(permit)

    async def _admit(self, call: FilteredRequest) -> None:
        if call.offers_tools and not call.subagent and not self._tools_seen:
            # The calls so far were side calls, now that one offers tools.
            self._tools_seen = True
            self._last_main = (0, None)
            self._model_check.clear()
            if self._spec.subagent_headers:
                self._turns = 0
        while True:
            self.check_running()
            if limit := self._reached_limit():
                self._limit = limit
                self._stop()
            elif failure := self._unenforceable or self._unpriced(call):
                self.fail(failure)
            elif self._must_wait(call):
                self._call_ended.clear()
                await self._call_ended.wait()
            else:
                return

    def _is_main(self, call: FilteredRequest) -> bool:
        return not call.subagent and (call.offers_tools or not self._tools_seen)

    def _is_turn(self, call: FilteredRequest) -> bool:
        return self._is_main(call) or not self._spec.subagent_headers

    def _must_wait(self, call: FilteredRequest) -> bool:
        """Whether calls in flight would use up the turns. One may still fail and free a turn."""
        most = self._spec.limits.max_turns
        in_flight = sum(self._is_turn(permit.call) for permit in self._open)
        return most is not None and self._is_turn(call) and self._turns + in_flight >= most

    def _reached_limit(self) -> str | None:
        """Name the limit reached. Open calls count too: an agent acts before a stream closes."""
        limits = self._spec.limits
        done = sum(each.reading.complete and self._is_turn(each.call) for each in self._open)
        if limits.max_turns is not None and self._turns + done >= limits.max_turns:
            return f"reached --max-turns {limits.max_turns}; {_RAISE}"
        if limits.max_tokens is None and limits.max_cost is None:
            return None
        used = self._totals()
        if limits.max_tokens is not None and used.tokens >= limits.max_tokens:
            return f"reached --max-tokens {limits.max_tokens} ({used.tokens} used); {_RAISE}"
        if limits.max_cost is not None and (spent := used.cost_usd or 0) >= limits.max_cost:
            return f"reached --max-cost {limits.max_cost:g} (${spent:.4f} spent); {_RAISE}"
        return None

    def _unpriced(self, call: FilteredRequest) -> Failure | None:
        if self._spec.limits.max_cost is None:
            return None
        known = call.model and self._price(call.model, Counts(), 0) is not None
        return None if known else Failure("model", prices.unpriced(call.model))

    def _totals(self) -> Totals:
        in_flight = [share for permit in self._open for share in self._shares(permit)]
        return Totals.of([*self._used.items(), *in_flight])

    def _shares(self, permit: CallPermit) -> list[_Share]:
        """The call's usage for each model."""
        reading, asked = permit.reading, permit.call.model or ""
        own = (permit.model, reading.counts, reading.long_cache_tokens)
        extra = [(model or permit.model, counts, 0) for model, counts in reading.extra]
        return [
            (model, replace(counts, cost_usd=self._cost(asked, model or asked, counts, long)))
            for model, counts, long in (own, *extra)
            if model or counts != Counts()
        ]

    def _cost(self, asked: str, answered: str, counts: Counts, long_cache: int) -> float | None:
        if self._spec.limits.max_cost is None or counts == Counts():
            return None
        # A snapshot may be newer than the price table.
        models = (answered, asked) if same_model(asked, answered) else (answered,)
        costs = (self._price(model, counts, long_cache) for model in models)
        return next((cost for cost in costs if cost is not None), None)

    def _price(self, model: str, counts: Counts, long_cache: int) -> float | None:
        return prices.cost(self._spec.service, model, counts, long_cache, self._spec.limits.prices)

    def _record(self, permit: CallPermit) -> None:
        call, fault, shares = permit.call, permit.fault, self._shares(permit)
        if permit.accepted:
            self._add_usage(permit, shares)
        if self._is_main(call):
            if permit.model:
                self._model_check.record(call.model, permit.model)
            if permit.status != ABANDONED and permit.number > self._last_main[0]:
                self._last_main = (permit.number, fault.failure if fault else None)
        self._emit(
            ModelCall(
                requested_model=call.model,
                model=permit.model,
                status=permit.status,
                duration_ms=round((time.monotonic() - permit.started) * 1000),
                **vars(sum((counts for _, counts in shares), Counts())),
            )
        )
        if fault and fault.fatal_for in (("any", "tools") if call.offers_tools else ("any",)):
            self.fail(fault.failure)

    def _add_usage(self, permit: CallPermit, shares: list[_Share]) -> None:
        limits = self._spec.limits
        # The retry of an interrupted answer is the same turn.
        if self._is_turn(permit.call) and (permit.reading.complete or not permit.fault):
            self._turns += 1
        for model, counts in shares:
            self._used[model] = self._used.get(model, Counts()) + counts
            if limits.max_cost is not None and counts.tokens and counts.cost_usd is None:
                self._unenforceable = Failure("model", prices.unpriced(model))
        no_usage = permit.reading.complete and permit.reading.counts == Counts()
        if no_usage and (limits.max_tokens, limits.max_cost) != (None, None):
            self._unenforceable = _NO_USAGE
