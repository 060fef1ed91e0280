"""The API of an observer: a plugin that receives every event and changes nothing.

It implements the hook `agentrun_event`, and perhaps `agentrun_begin` and `agentrun_flush`.
`agentrun.plugin.hooks` describes them.
"""

from dataclasses import dataclass

from agentrun.errors import Rejected
from agentrun.events import Event
from agentrun.install.extras import require_extra
from agentrun.plugin.markers import hookimpl

__all__ = ["Event", "Origin", "Rejected", "hookimpl", "require_extra"]


@dataclass(frozen=True, kw_only=True)
class Origin:
    """What an event belongs to, from the outside in. A field that does not apply is None."""

    #: A random id for the command or the Python call.
    invocation: str | None = None
    #: The id of the batch, and the name of the task in it.
    batch: str | None = None
    task: str | None = None
    #: The id of the delegation, which is also the id of its receipt.
    delegation: str | None = None
    #: A random id for one run of an agent or of a sandboxed command.
    run: str | None = None
