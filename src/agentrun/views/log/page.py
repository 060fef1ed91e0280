"""The log of a run or a delegation, as one page that is complete without JavaScript."""

from collections.abc import Iterator

from agentrun.errors import Rejected
from agentrun.history.index import HistoryIndex
from agentrun.history.items import Kind
from agentrun.history.parts import AgentRun, Part, parts_of
from agentrun.views.pages import render_template
from agentrun.views.pages.run_view import RunView
from agentrun.views.pages.text import log_excerpt

#: The texts of a page together have at most about this many characters.
MAX_CHARACTERS = 16_000_000
_LOG_BYTES = 64 << 10


def render_page(history: HistoryIndex, kind: Kind, id: str) -> Iterator[str]:
    parts: list[Part] = (
        [AgentRun(id, 0)] if kind == "run" else list(parts_of(history.delegations[id]))
    )
    ids = [part.id for part in parts if isinstance(part, AgentRun)]
    runs: dict[str, RunView] = {}
    problems: dict[str, str] = {}
    for run_id in ids:
        try:
            runs[run_id] = RunView(history.store.load(run_id), None, with_context=True)
            runs[run_id].limit_text(MAX_CHARACTERS // len(ids))
        except Rejected as error:
            if kind == "run":
                raise
            problems[run_id] = str(error)
    return render_template(
        __package__,
        (),
        item=history.item(kind, id),
        parts=[(type(part).__name__, part) for part in parts],
        runs=runs,
        problems=problems,
        run_item=lambda id: history.item("run", id),
        tokens=sum(history.store.summary(run_id).usage.tokens for run_id in runs),
        log_of=lambda check: log_excerpt(check, _LOG_BYTES),
    )
