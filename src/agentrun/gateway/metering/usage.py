"""Tracks a run's model calls: their usage, the limits on them, and their failures.

Every permit is recorded exactly once, however its call ends. A main call has no subagent header
and offers tools. Until some call has offered tools, every call without that header is a main call.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

from agentrun._base.usage import Counts, Totals
from agentrun._base.valueclass import valueclass
from agentrun.events import Event, ModelCall, Notice, ReceiptStatus
from agentrun.gateway.conversation.tracker import Recording
from agentrun.gateway.faults import Fault
from agentrun.gateway.metering.model_check import Answerer, ModelCheck
from agentrun.gateway.metering.prices import Charge, PriceList, unpriced
from agentrun.gateway.metering.refusals import RefusalCounter
from agentrun.gateway.protocols.base import Reading
from agentrun.gateway.request_filter import MAX_MODEL_NAME, FilteredRequest
from agentrun.gateway.spec import GatewaySpec
from agentrun.network.http import Refusal
from agentrun.plugin import Failure

#: The status of a call that was cancelled before any response began.
ABANDONED = 499

_RAISE = "raise it to go further"
_NO_USAGE = Failure(
    "protocol",
    "the model service reports no usage, or usage that cannot be true, so --max-tokens and "
    "--max-cost cannot be enforced; use --max-turns",
)


@valueclass(kw_only=True)
class GatewayReport:
    #: None if the gateway forwarded no call.
    usage: Totals | None
    #: The usage of each call, from which the run's cost follows.
    charges: tuple[Charge, ...]
    receipt: ReceiptStatus
    receipt_detail: str
    #: The fatal failure, or else that of the last main call.
    failure: Failure | None
    fatal: bool
    #: The last main call failed in a way that was being waited out.
    in_outage: bool
    #: One line that says which limit refused a call.
    limit: str | None
    #: The calls that counted towards `--max-turns`.
    turns: int


@dataclass(eq=False)
class CallPermit:
    """A permit to send one model call. The relay records the result in it."""

    call: FilteredRequest
    number: int
    recording: Recording | None = None
    started: float = field(default_factory=time.monotonic)
    reading: Reading = field(default_factory=Reading)
    status: int = ABANDONED
    #: Those of a successful response.
    headers: Mapping[str, str] = field(default_factory=dict)
    fault: Fault | None = None
    #: The gateway sends the call again, so the agent does not see this result.
    is_retried: bool = False
    was_read_in_full: bool = False

    @property
    def accepted(self) -> bool:
        return 200 <= self.status < 300

    @property
    def answerer(self) -> Answerer:
        return Answerer.of(self.reading.model, self.headers)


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
        self._charges: list[Charge] = []
        self._used = Totals()
        self._prices = PriceList.of(spec.service, spec.base_url, spec.limits.prices)
        self._estimated: set[str] = set()
        self._model_check = ModelCheck(
            spec.model, spec.expect_models, knows_subagents=bool(spec.subagent_headers)
        )
        self._refusals = RefusalCounter()
        self._last_main: tuple[int, Fault | None] = (0, None)
        #: Why a limit can no longer be enforced. It becomes fatal if another call comes.
        self._unenforceable: Failure | None = None
        #: The same, if it is certain: usage may be missing because a call was cancelled.
        self._unenforced: Failure | None = None
        self._fatal: Failure | None = None
        self._limit: str | None = None

    def report(self) -> GatewayReport:
        receipt, fault = self._model_check.receipt, self._last_main[1]
        return GatewayReport(
            usage=self._totals() if self._sent else None,
            charges=tuple(self._charges),
            receipt=receipt.status,
            receipt_detail=receipt.detail,
            failure=self._fatal or (fault.failure if fault else self._unenforced),
            fatal=self._fatal is not None,
            in_outage=bool(fault and fault.transient),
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
    async def permit(
        self, call: FilteredRequest, record: Callable[[], Recording]
    ) -> AsyncIterator[CallPermit]:
        """Get a permit to send the call once. Raises `Refusal` if a limit is reached."""
        if call.route != "answer":
            yield CallPermit(call, 0)
            return
        await self._admit(call)
        self._sent += 1
        permit = CallPermit(call, self._sent, record())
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
        if self._spec.limits.max_cost is None or self._prices.can_price(call.model):
            return None
        return Failure("model", unpriced(call.model))

    def _totals(self) -> Totals:
        in_flight = [self._share(each) for permit in self._open for each in _charges(permit)]
        return Totals.of([*self._used.by_model.items(), *in_flight])

    def _share(self, charge: Charge) -> tuple[str | None, Counts]:
        """A charge with its cost. Only --max-cost needs list prices while the run goes on."""
        if not charge.counts.tokens:
            cost = None
        elif self._spec.limits.max_cost is None:
            cost = self._prices.stated(charge)
        elif (cost := self._prices.cost(charge)) is None:
            cost = self._estimate(charge)
        return charge.model, replace(charge.counts, cost_usd=cost)

    def _estimate(self, charge: Charge) -> float | None:
        if not (estimate := self._prices.estimate(charge)):
            return None
        cost, earlier = estimate
        if earlier not in self._estimated:
            self._estimated.add(earlier)
            cause = f"{charge.model or charge.requested!r} is newer than the price table"
            effect = f"--max-cost counts it at the price of {earlier}"
            self._emit(Notice(message=f"{cause}, so {effect}; give its own with --price"))
        return cost

    def _record(self, permit: CallPermit) -> None:
        call, fault, answerer = permit.call, permit.fault, permit.answerer
        is_main, charges = self._is_main(call), _charges(permit)
        shares = [self._share(charge) for charge in charges]
        if permit.accepted:
            self._charges += charges
            self._add_usage(permit, shares)
        if is_main:
            self._model_check.record(call.model, answerer)
            if permit.status != ABANDONED and permit.number > self._last_main[0]:
                self._last_main = (permit.number, fault)
        event = ModelCall(
            requested_model=call.model,
            model=answerer.model,
            status=permit.status,
            duration_ms=round((time.monotonic() - permit.started) * 1000),
            failure=fault.failure.kind if fault else None,
            **vars(sum((counts for _, counts in shares), Counts())),
        )
        self._emit(permit.recording.end(event, self._used) if permit.recording else event)
        if fault and fault.fatal_for in (("any", "tools") if call.offers_tools else ("any",)):
            self.fail(fault.failure)
        elif (fault or permit.reading.complete) and not permit.is_retried:
            failure = self._refusals.record(fault, is_main=is_main, offers_tools=call.offers_tools)
            if failure:
                self.fail(failure)

    def _add_usage(self, permit: CallPermit, shares: list[tuple[str | None, Counts]]) -> None:
        limits, reading = self._spec.limits, permit.reading
        answered = reading.complete and not permit.is_retried
        # The retry of an interrupted answer is the same turn.
        if self._is_turn(permit.call) and (answered or not permit.fault):
            self._turns += 1
        self._used = Totals.of([*self._used.by_model.items(), *shares])
        for model, counts in shares:
            if limits.max_cost is not None and counts.tokens and counts.cost_usd is None:
                self._unenforceable = self._unenforced = Failure("model", unpriced(model))
        is_limited = (limits.max_tokens, limits.max_cost) != (None, None)
        # A prompt that is blocked, or an error, may well have no usage.
        is_billed = answered and (reading.has_content or not permit.fault)
        if is_limited and is_billed and not reading.has_usage:
            self._unenforceable = _NO_USAGE
            self._unenforced = _NO_USAGE if permit.was_read_in_full else self._unenforced


def _charges(permit: CallPermit) -> list[Charge]:
    """The call's usage for each model."""
    reading, requested, model = permit.reading, permit.call.model, permit.answerer.model
    charges = [Charge(model, reading.counts, requested, reading.long_cache_tokens)]
    for other, counts in reading.extra:
        name = other[:MAX_MODEL_NAME] if other else model
        charges.append(Charge(name, counts, None if other else requested))
    return [charge for charge in charges if charge.model or charge.counts != Counts()]
