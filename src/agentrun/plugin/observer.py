"""The API of an observer: a plugin that receives every event and changes nothing.

It implements the hook `agentrun_event`, which `agentrun.plugin.hooks` describes.
"""

from dataclasses import dataclass

from agentrun.events import Event
from agentrun.plugin.markers import hookimpl

__all__ = ["Event", "Origin", "hookimpl"]


@dataclass(frozen=True, kw_only=True)
class Origin:
    """What an event belongs to, from the outside in. A field that does not apply is None."""

    #: The id of the batch, and the name of the task in it.
    batch: str | None = None
    task: str | None = None
    #: The id of the delegation, which is also the id of its receipt.
    delegation: str | None = None
    #: A random id for one run of an agent or of a sandboxed command.
    run: str | None = None
