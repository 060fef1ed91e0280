"""What an adapter makes of a runtime's line: facts for the host, and effects for it to perform.

`parent` is the id of the subagent that acted, or None for the main agent.
"""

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
    """One whole message."""

    text: str
    parent: str | None = None


@valueclass()
class ToolStarted:
    """A tool call. The host builds its summary as `label: subject`."""

    id: str
    name: str
    #: The command, pattern or URL, whole: the host redacts it, then shortens it.
    subject: str = ""
    #: The files it acts on. They stand in for `subject`, relative where they are inside cwd.
    paths: tuple[str, ...] = ()
    #: Default: the name.
    label: str | None = None
    parent: str | None = None


@valueclass()
class ToolEnded:
    id: str
    #: None where the runtime does not show it.
    error: bool | None = None
    denied: bool = False


@valueclass()
class Used:
    """Tokens that no earlier record told of or, if `cumulative`, the session's running total."""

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
    #: For a runtime that tells of a subagent only afterwards. None: as the host timed it.
    duration_ms: int | None = None


@valueclass()
class Busy:
    """Whether tools may be running that the stream does not show. While so, it is not idle."""

    busy: bool


@valueclass()
class Warned:
    message: str


@valueclass()
class LimitReached:
    """One of the invocation's `limits` has kept the runtime from a call. It ends by itself."""

    limit: Limit


@valueclass()
class Done:
    """The runtime has had its last word, good or bad. If it then hangs, the host ends it."""

    #: Its answer. None stands for the main agent's last message.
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
