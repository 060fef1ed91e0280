"""A run as `steps.html` shows it: perhaps without its middle steps, and with long texts cut."""

from collections.abc import Iterator, Sequence

from agentrun._base.times import seconds
from agentrun.transcript.steps import Step, ToolUse, Transcript, walk
from agentrun.views.formatting import elapsed
from agentrun.views.pages.text import valid_in_xml
from agentrun.views.tool_calls import input_text, outcome_of, output_text

#: Of a run with too many steps, this many of the first are shown. The rest are its last.
_FIRST_STEPS = 20
_LEAST_CHARACTERS = 200
_CONTEXT = ("system", "context", "side")


class RunView:
    def __init__(
        self, transcript: Transcript, most_steps: int | None, *, with_context: bool
    ) -> None:
        """`with_context` adds what the CLI tells the model, and its side calls."""
        self.header, self.end, self.steps = transcript.header, transcript.end, transcript.steps
        every = [s for _, s in walk(self.steps) if with_context or s.kind not in _CONTEXT]
        self.count = sum(step.kind == "answer" for step in every)
        self.tools = sum(len(step.tools) for step in every)
        self.failures = sum(tool.denied or bool(tool.error) for s in every for tool in s.tools)
        self.shown = every
        if most_steps and len(every) > most_steps:
            self.shown = every[:_FIRST_STEPS] + every[_FIRST_STEPS - most_steps :]
        self.shortened = len(self.shown) < len(every)
        self._listed, self._chosen = set(map(id, every)), set(map(id, self.shown))
        self._most_characters: int | None = None

    def limit_text(self, total: int) -> None:
        """Cut the longest texts, all to one length, so that together they fit into `total`."""
        lengths = sorted(len(text) for step in self.shown for text in _texts(step))
        for index, length in enumerate(lengths):
            if length > (share := total // (len(lengths) - index)):
                self._most_characters = max(_LEAST_CHARACTERS, share)
                self.shortened |= lengths[-1] > self._most_characters
                return
            total -= length

    def select(self, steps: Sequence[Step]) -> Iterator[Step | int]:
        """Yield the steps to show, and in place of the others their number."""
        skipped = 0
        for step in (step for step in steps if id(step) in self._listed):
            if not any(id(each) in self._chosen for _, each in walk([step])):
                skipped += 1
                continue
            if skipped:
                yield skipped
            yield step
            skipped = 0
        if skipped:
            yield skipped

    def text(self, text: str) -> str:
        most = self._most_characters
        if most and len(text) > most:
            gap = f"\n… {len(text) - most:,} characters are left out …\n"
            text = text[: most // 2] + gap + text[most // 2 - most :]
        return valid_in_xml(text.strip("\r\n"))

    def input(self, tool: ToolUse) -> str:
        return self.text(input_text(tool.name, tool.input))

    def output(self, tool: ToolUse) -> str:
        return self.text(output_text(tool.output or ""))

    def subject(self, tool: ToolUse) -> str:
        return valid_in_xml(tool.summary.partition(": ")[2] or tool.summary.removeprefix(tool.name))

    def outcome(self, tool: ToolUse) -> str:
        return outcome_of(tool.error, tool.denied)

    def taken_ms(self, tool: ToolUse) -> float:
        return (seconds(tool.ended) - seconds(tool.started)) * 1000 if tool.ended else 0

    def elapsed(self, step: Step) -> str:
        return elapsed(self.header.time, step.time)


def _texts(step: Step) -> Iterator[str]:
    yield from (step.text, step.reasoning)
    for tool in step.tools:
        yield from (input_text(tool.name, tool.input), tool.output or "")
