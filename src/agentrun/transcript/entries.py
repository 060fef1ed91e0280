"""The entries of a transcript, each of which is one line of JSON in its file.

`agent` is the id of the subagent that acted, or None for the main agent. `step` numbers an answer
of the model, and is shared by its messages, tool calls and usage. Fields and types are only ever
added, and a reader skips those that it does not know.
"""

import json
from dataclasses import field, fields
from typing import Any, ClassVar, Literal

from agentrun._base.times import seconds
from agentrun._base.usage import Counts, Totals
from agentrun._base.valueclass import valueclass
from agentrun.events import json_line, now
from agentrun.loading.typecheck import check

VERSION = 1

#: `context` is what the CLI adds to the conversation itself, such as a reminder or a summary.
Role = Literal["prompt", "system", "context", "assistant", "reasoning"]


@valueclass(frozen=True, kw_only=True)
class Entry:
    type: ClassVar[str]
    time: str = field(default_factory=now, compare=False)

    def to_json(self) -> str:
        """The entry's line, without the newline."""
        return json_line({"type": self.type, **vars(self)})


@valueclass(frozen=True, kw_only=True)
class Header(Entry):
    type = "transcript"
    version: int = VERSION
    run_id: str
    runtime: str
    cwd: str
    model: str | None = None
    service: str | None = None
    #: The first line of the prompt.
    title: str = ""
    #: The session that the run continues. Its earlier turns are in their own transcripts.
    resumes: str | None = None
    batch: str | None = None
    task: str | None = None
    delegation: str | None = None
    #: The CLI's release, if npm or pip installed it. To ask the CLI takes as long as to start it.
    runtime_version: str | None = None


@valueclass(frozen=True, kw_only=True)
class Message(Entry):
    type = "message"
    agent: str | None = None
    step: int | None = None
    role: Role
    text: str
    images: tuple[str, ...] = ()


@valueclass(frozen=True, kw_only=True)
class ToolCall(Entry):
    type = "tool_call"
    agent: str | None = None
    step: int
    #: Unique among the agent's calls that have no result yet. Some models repeat their ids.
    id: str
    name: str
    #: An object, or text for a free-form tool. None if the CLI does not report it.
    input: Any = None
    summary: str = ""


@valueclass(frozen=True, kw_only=True)
class ToolResult(Entry):
    """The result of the agent's last call with this id. A later one adds what was unknown."""

    type = "tool_result"
    agent: str | None = None
    id: str
    output: str | None = None
    error: bool | None = None
    denied: bool = False


@valueclass(frozen=True, kw_only=True)
class ModelCall(Entry):
    """The end of a model call. Only the gateway knows its status and duration."""

    type = "model_call"
    agent: str | None = None
    step: int
    model: str | None = None
    requested_model: str | None = None
    status: int | None = None
    failure: str | None = None
    duration_ms: int | None = None
    #: The call offered no tools, as for a title or a summary. Its request is not recorded.
    side: bool = False
    usage: Counts = field(default_factory=Counts)
    #: The usage of the run so far.
    total: Totals = field(default_factory=Totals)


@valueclass(frozen=True, kw_only=True)
class SubagentStart(Entry):
    type = "subagent_start"
    agent: str | None = None
    id: str
    #: The id of the tool call that started it, if that is known.
    tool: str | None = None
    kind: str = ""
    description: str = ""


@valueclass(frozen=True, kw_only=True)
class SubagentEnd(Entry):
    type = "subagent_end"
    id: str
    status: str


@valueclass(frozen=True, kw_only=True)
class Note(Entry):
    """A message from agentrun, such as a warning."""

    type = "note"
    text: str


@valueclass(frozen=True, kw_only=True)
class End(Entry):
    type = "end"
    status: str
    failure: str | None = None
    detail: str = ""
    duration_ms: int = 0
    usage: Totals = field(default_factory=Totals)
    session_id: str | None = None


_TYPES = {kind.type: kind for kind in Entry.__subclasses__()}


def parse_entry(line: bytes) -> Entry | None:
    """Parse one line. None is for a type that this release lacks. Raises `ValueError`."""
    try:
        value = json.loads(line)
        if not (kind := _TYPES.get(value["type"])):
            return None
        entry: Entry = _build(kind, value)
        check(entry, kind, "an entry")
        seconds(entry.time)
    except (TypeError, KeyError, AttributeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    return entry


def _build(kind: Any, value: dict[str, Any]) -> Any:
    given = {}
    for each in fields(kind):
        if each.name not in value:
            continue
        found = value[each.name]
        if each.type in (Counts, Totals):
            found = _build(each.type, found)
        elif each.name == "by_model":
            found = {model: _build(Counts, counts) for model, counts in found.items()}
        elif each.name == "images" and isinstance(found, list):
            found = tuple(found)
        given[each.name] = found
    return kind(**given)
