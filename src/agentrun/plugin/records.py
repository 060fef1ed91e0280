"""Records: what an adapter yields for a line of the CLI's output. Each is a fact or an action.

`parent` is the id of the subagent that acted, or None for the main agent.
"""

from dataclasses import field
from typing import Literal

from agentrun._base.usage import Counts
from agentrun._base.valueclass import valueclass

Limit = Literal["max_turns", "max_tokens", "max_cost"]


@valueclass()
class Session:
    """The id under which the runtime can resume this conversation."""

    id: str


@valueclass()
class Said:
    """One complete message from the agent."""

    text: str
    parent: str | None = None


@valueclass()
class ToolStarted:
    """A tool call has started. Its summary is shown as `label: subject`."""

    id: str
    name: str
    #: The complete command, pattern or URL. agentrun redacts it, then shortens it.
    subject: str = ""
    #: The files that it acts on. They replace `subject`, and are shown relative to cwd if inside
    #: it.
    paths: tuple[str, ...] = ()
    #: Default: the name.
    label: str | None = None
    parent: str | None = None
    #: The call's whole input as a JSON value, for the transcript.
    input: object = field(default=None, compare=False, repr=False)


@valueclass()
class ToolEnded:
    id: str
    #: None if the CLI does not report whether the call failed.
    error: bool | None = None
    denied: bool = False
    #: The whole output, for the transcript: text, a list of content blocks or another JSON value.
    output: object = field(default=None, compare=False, repr=False)


@valueclass()
class Used:
    """Token usage since the last such record or, if `cumulative`, the session's running total."""

    counts: Counts
    model: str | None = None
    parent: str | None = None
    context_tokens: int | None = None
    cumulative: bool = False


@valueclass()
class SubagentStarted:
    id: str
    kind: str
    description: str = ""
    model: str | None = None
    parent: str | None = None


@valueclass()
class SubagentEnded:
    id: str
    failed: bool = False
    #: For a CLI that reports a subagent only after it ends. With None, agentrun measures the time.
    duration_ms: int | None = None


@valueclass()
class Busy:
    """Whether tools may be running that the stream does not show. A busy run is never idle."""

    busy: bool


@valueclass()
class Warned:
    message: str


@valueclass()
class LimitReached:
    """The CLI skipped a model call because of one of `Invocation.limits`, and will now exit."""

    limit: Limit


@valueclass()
class Done:
    """The CLI has finished its turn, with or without success. If it then hangs, it is stopped."""

    #: The final answer. None means the main agent's last message.
    result: str | None = None


@valueclass()
class Send:
    """Write this to the runtime's stdin, as one line of JSON."""

    message: object


@valueclass()
class CloseInput:
    """Close the runtime's stdin, once all that was sent is written."""


Record = (
    Session
    | Said
    | ToolStarted
    | ToolEnded
    | Used
    | SubagentStarted
    | SubagentEnded
    | Busy
    | Warned
    | LimitReached
    | Done
    | Send
    | CloseInput
)
