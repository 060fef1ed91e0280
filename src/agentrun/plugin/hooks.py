"""The hooks that a plugin implements: one for each entry-point group."""

from typing import TYPE_CHECKING

from agentrun.plugin.markers import hookspec

if TYPE_CHECKING:
    from agentrun.plugin.forge import Forge
    from agentrun.plugin.observer import Event, Origin
    from agentrun.plugin.provider import Provider
    from agentrun.plugin.runtime import Runtime
    from agentrun.plugin.service import Service


class Hooks:
    @hookspec(firstresult=True)
    def agentrun_runtime(self) -> "Runtime | None":
        """Describe the runtime that an `agentrun.runtimes` entry point names. No I/O."""

    @hookspec(firstresult=True)
    def agentrun_provider(self) -> "Provider | None":
        """Return the Work provider that an `agentrun.providers` entry point names. No I/O."""

    @hookspec(firstresult=True)
    def agentrun_service(self, name: str) -> "tuple[Service, ...] | None":
        """Describe the model service that an `agentrun.services` entry point names. No I/O.

        Return one `Service` for each protocol. `name` is the entry point's, and is optional.
        """

    @hookspec(firstresult=True)
    def agentrun_forge(self) -> "Forge | None":
        """Describe the forge that an `agentrun.forges` entry point names. No I/O."""

    @hookspec
    def agentrun_event(self, event: "Event", origin: "Origin") -> None:
        """Receive a redacted event, for an `agentrun.observers` entry point. `origin` is optional.

        Each observer is called on its own thread, in order, with its own copy of each event.
        """

    @hookspec
    def agentrun_begin(self, origin: "Origin", time: str) -> None:
        """Tell an observer that `origin.delegation` begins, or without one, `origin.batch`."""

    @hookspec
    def agentrun_flush(self, origin: "Origin", time: str) -> None:
        """Tell an observer that `origin.invocation` has ended, and that the process may exit."""
