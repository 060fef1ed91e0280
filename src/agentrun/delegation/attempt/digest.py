"""Condenses the transcripts of earlier runs into a text for the agent that takes over."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from agentrun._base.sanitize import shortened
from agentrun.errors import Rejected
from agentrun.transcript.steps import Step, ToolUse
from agentrun.transcript.store import Store
from agentrun.transcript.tools import command_of

#: In characters. The latest steps are detailed, and earlier ones get a line each.
MAX_DIGEST, _MAX_DETAILED = 24_000, 15_000
_MAX_PROMPT, _MAX_TEXT, _MAX_LINE = 4000, 1200, 160


def digest(run_ids: Sequence[str], environ: Mapping[str, str]) -> str:
    """Empty if there is no transcript. A subagent appears only by the answer that it gave."""
    store, steps = Store(environ), list[Step]()
    for id in run_ids:
        with suppress(Rejected):
            steps += (each for each in store.load(id).steps if each.kind in ("prompt", "answer"))
    if not steps:
        return ""
    first, *rest = steps
    opening, kept = _detailed(first), list[str]()
    size = len(opening)
    while rest:
        text = (_detailed if size < _MAX_DETAILED else _brief)(rest[-1])
        if (size := size + len(text) + 1) > MAX_DIGEST:
            break
        kept.append(text)
        rest.pop()
    gap = [f"({len(rest)} steps are left out here)"] if rest else []
    return "\n".join(filter(None, [opening, *gap, *reversed(kept)]))


def _detailed(step: Step) -> str:
    if step.kind == "prompt":
        return f"Asked: {_ends(step.text, _MAX_PROMPT)}"
    said = [f"Said: {_ends(step.text, _MAX_TEXT)}"] if step.text else []
    lines = [*said, *(line for use in step.tools for line in _tool_lines(use))]
    return _ends("\n".join(lines), _MAX_PROMPT)


def _tool_lines(use: ToolUse) -> Iterator[str]:
    given = command_of(use.name, use.input) or use.input
    text = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
    yield f"Called {use.name}: {_ends(text, _MAX_TEXT)}"
    if use.ended is None:
        yield "No result was seen."
    elif use.output or use.error:
        yield f"{'Error' if use.error else 'Result'}: {_ends(use.output or '', _MAX_TEXT)}"


def _brief(step: Step) -> str:
    lines = [f"{'Asked' if step.kind == 'prompt' else 'Said'}: {step.text}"] if step.text else []
    lines += (f"Called {use.name}: {use.summary}" for use in step.tools)
    return "\n".join(shortened(" ".join(line.split()), _MAX_LINE) for line in lines)


def _ends(text: str, length: int) -> str:
    """The start and the end of a long text."""
    text = text.strip()
    return text if len(text) <= length else f"{text[: length // 2]} […] {text[-length // 2 :]}"
