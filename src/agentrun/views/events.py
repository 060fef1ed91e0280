"""Formats events as lines of text. Only agentrun's own lines start in the first column."""

from collections.abc import Sequence
from typing import NamedTuple

from agentrun import events
from agentrun._base.sanitize import one_line, printable
from agentrun._base.usage import Counts

_PROMPT_CHARACTERS = 200
_NO_SANDBOX = "no sandbox: the agent can read and change all that you can"


class Line(NamedTuple):
    """Shown as `[who] what text`. All three are safe for a terminal."""

    who: str
    what: str
    text: str

    def __str__(self) -> str:
        return " ".join(filter(None, (f"[{self.who}]", self.what, self.text)))


class Lines:
    def __init__(self) -> None:
        self._names: dict[str | None, str] = {}

    def name(self, agent: str | None) -> str:
        """The display name of the agent with this id."""
        return self._names.get(agent, "subagent" if agent else "main")

    def of(self, event: events.Event) -> Line | None:
        match event:
            case events.Start(sandbox="none"):
                return Line("note", "", _NO_SANDBOX)
            case events.Prompt(text=text):
                more = "…" if len(text) > _PROMPT_CHARACTERS else ""
                return Line("main", "prompt", one_line(text[:_PROMPT_CHARACTERS]) + more)
            case events.Text():
                text = printable(event.text.strip()).replace("\n", "\n  ")
                return Line(self.name(event.parent), "text", text)
            case events.ToolStart():
                return Line(self.name(event.parent), "tool", one_line(event.summary))
            case events.Tool() if event.denied or event.error:
                what = "denied" if event.denied else "failed"
                return Line(self.name(event.parent), what, one_line(event.summary))
            case events.SubagentStart():
                self._names[event.id] = f"{one_line(event.kind).lower()[:30]}#{event.number}"
                return Line(self.name(event.id), "start", one_line(event.description))
            case events.SubagentEnd():
                name = self._names.pop(event.id, "subagent")
                return Line(name, event.status, spent(event.duration_ms, event.usage))
            case events.End():
                return _end(event)
        return _warning(event)


def _warning(event: events.Event) -> Line | None:
    match event:
        case events.Network(allowed=False):
            return Line("main", "net denied", one_line(f"{event.target} ({event.reason})"))
        case events.ModelCall() if event.status >= 400:
            return Line("warning", "", f"a model call failed with status {event.status}")
        case events.Notice():
            return Line("warning", "", one_line(event.message))
    return None


def _end(end: events.End) -> Line:
    parts = [spent(end.duration_ms, end.usage)]
    if end.session_id:
        parts.append(f"session {one_line(end.session_id)}")
    if end.model_receipt_status == "mismatch":
        parts.append("another model answered")
    if end.detail and end.status != "rejected":  # a rejection's cause is on stderr
        parts.append(one_line(f"{end.failure}: {end.detail}" if end.failure else end.detail))
    return Line("end", end.status, "  ".join(parts))


def spent(duration_ms: int | None, usage: Counts) -> str:
    """Format as `5.2s  in 65.3k  out 0.9k  cached 64%  $0.0437`. Unknown values are left out."""
    parts = [] if duration_ms is None else [f"{duration_ms / 1000:.1f}s"]
    if inputs := usage.prompt_tokens:
        parts.append(f"in {tokens(inputs)}")
    if usage.output_tokens is not None:
        parts.append(f"out {tokens(usage.output_tokens)}")
    if inputs and usage.cache_read_tokens:
        parts.append(f"cached {usage.cache_read_tokens / inputs:.0%}")
    if usage.cost_usd is not None:
        parts.append(f"${usage.cost_usd:.4f}")
    return "  ".join(parts)


def tokens(count: int) -> str:
    if count < 100:
        return str(count)
    return f"{count / 1000:.1f}k" if count < 999_950 else f"{count / 1e6:.2f}M"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Format the rows as a table."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
