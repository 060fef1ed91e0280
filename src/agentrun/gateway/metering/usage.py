"""The run's account with its model: what was used, what may still be sent, and what went wrong.

Every attempt that is admitted is settled exactly once, however it ends. Main calls are those with
no subagent's mark that offer tools or, until one has offered any, all those with no such mark.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

from agentrun._base.usage import Counts, Totals
from agentrun._base.valueclass import valueclass
from agentrun.events import Event, ModelCall, ReceiptStatus
from agentrun.gateway.faults import Fault
from agentrun.gateway.http.server import Refusal
from agentrun.gateway.metering import prices
from agentrun.gateway.metering.model_check import ModelCheck, same_model
from agentrun.gateway.protocols.base import Reading
from agentrun.gateway.request_filter import MAX_MODEL_NAME, FilteredRequest
from agentrun.gateway.spec import GatewaySpec
from agentrun.plugin import Failure

#: The status of a call that was given up before any answer began.
ABANDONED = 499

_RAISE = "raise it to go further"
_NO_USAGE = Failure(
    "protocol",
    "the model service reports no usage, so --max-tokens and --max-cost cannot be kept; "
    "use --max-turns",
)

_Share = tuple[str | None, Counts]


@valueclass(kw_only=True)
class GatewayReport:
    #: None if the gateway carried no call.
    usage: Totals | None
    receipt: ReceiptStatus
    #: The fatal one, or that of the last main call.
    failure: Failure | None
    fatal: bool
    #: One line that says which limit refused a call.
    limit: str | None
    #: The calls that counted towards `--max-turns`.
    turns: int


@dataclass(eq=False)
class CallPermit:
    """One sending of a call. Whoever carries it fills this in."""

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
        self._settled = asyncio.Event()
        self._attempts = 0
        self._turns = 0
        self._tools_seen = False
        self._used: dict[str | None, Counts] = {}
        self._receipt = ModelCheck(spec.model, knows_subagents=bool(spec.subagent_headers))
        self._last_main: tuple[int, Failure | None] = (0, None)
        #: Why a limit can no longer be kept. It becomes fatal if another call comes.
        self._blind: Failure | None = None
        self._fatal: Failure | None = None
        self._limit: str | None = None

    def report(self) -> GatewayReport:
        return GatewayReport(
            usage=self._totals() if self._attempts else None,
            receipt=self._receipt.status,
            failure=self._fatal or self._last_main[1],
            fatal=self._fatal is not None,
            limit=self._limit,
            turns=self._turns,
        )

    @property
    def is_ending(self) -> bool:
        return bool(self._fatal or self._limit)

    def give_up(self, failure: Failure) -> None:
        """Ends the run, unless it is ending already."""
        if not self.is_ending:
            self._fatal = failure
            self._stop()

    def check_running(self) -> None:
        """Raises `Refusal` once the run is ending."""
        if cause := self._limit or (self._fatal and self._fatal.detail):
            raise Refusal(400, cause)

    @asynccontextmanager
    async def attempt(self, call: FilteredRequest) -> AsyncIterator[CallPermit]:
        """Leave to send the call once. Raises `Refusal`."""
        if call.route != "answer":
            yield CallPermit(call, 0)
            return
        await self._admit(call)
        self._attempts += 1
        attempt = CallPermit(call, self._attempts)
        self._open.add(attempt)
        try:
            yield attempt
        finally:
            self._open.remove(attempt)
            self._settled.set()
            self._settle(attempt)

    # Admission

    async def _admit(self, call: FilteredRequest) -> None:
        if call.offers_tools and not call.subagent and not self._tools_seen:
            self._note_first_tools()
        while True:
            self.check_running()
            if limit := self._reached():
                self._limit = limit
                self._stop()
            elif failure := self._blind or self._unpriced(call):
                self.give_up(failure)
            elif self._turns_are_taken(call):
                self._settled.clear()
                await self._settled.wait()
            else:
                return

    def _note_first_tools(self) -> None:
        """The calls so far turn out to have been side calls."""
        self._tools_seen = True
        self._last_main = (0, None)
        self._receipt.clear()
        if self._spec.subagent_headers:
            self._turns = 0

    def _is_main(self, call: FilteredRequest) -> bool:
        return not call.subagent and (call.offers_tools or not self._tools_seen)

    def _is_turn(self, call: FilteredRequest) -> bool:
        return self._is_main(call) or not self._spec.subagent_headers

    def _turns_are_taken(self, call: FilteredRequest) -> bool:
        """The calls in flight would use up the turns. One may yet fail, so this one waits."""
        most = self._spec.limits.max_turns
        flying = sum(self._is_turn(attempt.call) for attempt in self._open)
        return most is not None and self._is_turn(call) and self._turns + flying >= most

    def _reached(self) -> str | None:
        """Counts what calls in flight have shown: an agent acts before a stream has closed."""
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

    # Settlement

    def _totals(self) -> Totals:
        flying = [share for attempt in self._open for share in self._shares(attempt)]
        return Totals.of([*self._used.items(), *flying])

    def _shares(self, attempt: CallPermit) -> list[_Share]:
        """What the attempt has used of each model."""
        reading, asked = attempt.reading, attempt.call.model or ""
        own = (attempt.model, reading.counts, reading.long_cache_tokens)
        beside = [(model or attempt.model, counts, 0) for model, counts in reading.beside]
        return [
            (model, replace(counts, cost_usd=self._cost(asked, model or asked, counts, long)))
            for model, counts, long in (own, *beside)
            if model or counts != Counts()
        ]

    def _cost(self, asked: str, answered: str, counts: Counts, long_cache: int) -> float | None:
        if self._spec.limits.max_cost is None or counts == Counts():
            return None
        # A snapshot may be newer than the table.
        models = (answered, asked) if same_model(asked, answered) else (answered,)
        costs = (self._price(model, counts, long_cache) for model in models)
        return next((cost for cost in costs if cost is not None), None)

    def _price(self, model: str, counts: Counts, long_cache: int) -> float | None:
        return prices.cost(self._spec.service, model, counts, long_cache, self._spec.limits.prices)

    def _settle(self, attempt: CallPermit) -> None:
        call, fault, shares = attempt.call, attempt.fault, self._shares(attempt)
        if attempt.accepted:
            self._add(attempt, shares)
        if self._is_main(call):
            if attempt.model:
                self._receipt.note(call.model, attempt.model)
            if attempt.status != ABANDONED and attempt.number > self._last_main[0]:
                self._last_main = (attempt.number, fault.failure if fault else None)
        self._emit(
            ModelCall(
                requested_model=call.model,
                model=attempt.model,
                status=attempt.status,
                duration_ms=round((time.monotonic() - attempt.started) * 1000),
                **vars(sum((counts for _, counts in shares), Counts())),
            )
        )
        if fault and fault.fatal_for in (("any", "tools") if call.offers_tools else ("any",)):
            self.give_up(fault.failure)

    def _add(self, attempt: CallPermit, shares: list[_Share]) -> None:
        limits = self._spec.limits
        # The retry of an answer that broke off is the same turn.
        if self._is_turn(attempt.call) and (attempt.reading.complete or not attempt.fault):
            self._turns += 1
        for model, counts in shares:
            self._used[model] = self._used.get(model, Counts()) + counts
            if limits.max_cost is not None and counts.tokens and counts.cost_usd is None:
                self._blind = Failure("model", prices.unpriced(model))
        silent = attempt.reading.complete and attempt.reading.counts == Counts()
        if silent and (limits.max_tokens, limits.max_cost) != (None, None):
            self._blind = _NO_USAGE
