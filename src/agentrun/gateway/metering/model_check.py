"""Checks that the model that answered is the one that was requested."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from agentrun._base.sanitize import one_line
from agentrun.events import ReceiptStatus
from agentrun.gateway.metering.model_names import Comparison, compare, parse, plain_name, undated
from agentrun.gateway.request_filter import MAX_MODEL_NAME


class ModelReceipt(NamedTuple):
    status: ReceiptStatus
    #: For a mismatch, or a name that cannot be judged: one line that names both models.
    detail: str = ""


class Answerer(NamedTuple):
    """The model that answered a call."""

    model: str | None
    #: A proxy said that it fell back from the requested model.
    fallback: bool = False

    @classmethod
    def of(cls, named: str | None, headers: Mapping[str, str]) -> "Answerer":
        """LiteLLM repeats the requested name in an answer, and gives the true one in a header."""
        behind = headers.get("x-litellm-model-name", "").strip()
        fallback = headers.get("x-litellm-attempted-fallbacks", "0") not in ("", "0")
        if behind and (fallback or _compare(behind, named) != "same"):
            named = behind
        return cls(named and named[:MAX_MODEL_NAME], fallback)


_VERIFIED = ModelReceipt("verified")


class ModelCheck:
    """The result for a run's main calls. `wanted` is the model that the user named, if any."""

    def __init__(
        self, wanted: str | None, expected: Sequence[str], *, knows_subagents: bool
    ) -> None:
        self._wanted = wanted
        self._expected = expected
        self._knows_subagents = knows_subagents
        self.clear()

    def clear(self) -> None:
        self._first_requested: str | None = None
        self._last: ModelReceipt | None = None
        self._worst: dict[ReceiptStatus, ModelReceipt] = {}

    def record(self, requested: str | None, answerer: Answerer) -> None:
        if not (receipt := self._judge(requested, answerer)):
            return
        self._first_requested = self._first_requested or requested
        self._last = receipt
        # If subagents send no header, a call that requested another model and got it may come
        # from a subagent. The first and the last call never do.
        may_be_subagent = not self._knows_subagents and requested != self._first_requested
        got_it = not answerer.fallback and _compare(requested, answerer.model) != "different"
        if not (may_be_subagent and got_it):
            self._worst.setdefault(receipt.status, receipt)

    @property
    def receipt(self) -> ModelReceipt:
        if self._last is None:
            unchecked = "no answer named its model, so --expect-model was not checked"
            return ModelReceipt("not-observable", unchecked if self._expected else "")
        found = {self._last.status: self._last} | self._worst
        return found.get("mismatch") or found.get("not-observable") or _VERIFIED

    def _judge(self, requested: str | None, answerer: Answerer) -> ModelReceipt | None:
        answered, asked = answerer.model, self._wanted or requested
        if answerer.fallback and answered == requested:
            answered = None  # the proxy only repeated the name
        if self._expected and answered:
            if any(_matches(answered, pattern) for pattern in self._expected):
                return _VERIFIED
            return _mismatch(f"expected {' or '.join(self._expected)}, but {answered} answered")
        if not asked or not (answered or answerer.fallback):
            return None
        result = _compare(asked, answered)
        if result == "unknown" and (
            _is_cli_alias(asked) or _compare(requested, answered) != "same"
        ):
            result = _compare(requested, answered)
        if answerer.fallback and result != "same":  # the same model may run on another cloud
            successor = answered or "another model"
            return _mismatch(f"asked for {asked}, but the proxy fell back to {successor}")
        if result == "different":
            return _mismatch(f"asked for {asked}, but {answered} answered")
        if result == "unknown":
            cause = f"cannot tell whether {answered}, which answered, is {asked}"
            fix = "state what must answer with --expect-model"
            return ModelReceipt("not-observable", one_line(f"{cause}; {fix}"))
        return _VERIFIED


def _mismatch(detail: str) -> ModelReceipt:
    return ModelReceipt("mismatch", one_line(detail))


def _compare(asked: str | None, answered: str | None) -> Comparison:
    return compare(asked, answered) if asked and answered else "unknown"


def _is_cli_alias(model: str) -> bool:
    """Whether a CLI may replace the name with a model of its choice, as with `opusplan`."""
    name = parse(model)
    return not name.version or "auto" in name.others


def _matches(model: str, pattern: str) -> bool:
    whole, plain = model.lower(), plain_name(model)
    names = (whole, whole.rpartition("/")[2], plain, undated(plain))
    return any(fnmatchcase(name, pattern.lower()) for name in names)
