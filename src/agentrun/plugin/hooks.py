"""The hooks that a plugin implements. They only describe; behaviour lives on what they return."""

from typing import TYPE_CHECKING

from agentrun.plugin.markers import hookspec

if TYPE_CHECKING:
    from agentrun.plugin.provider import Provider
    from agentrun.plugin.runtime import Runtime


class Hooks:
    @hookspec(firstresult=True)
    def agentrun_runtime(self) -> "Runtime | None":
        """Describe the runtime that an `agentrun.runtimes` entry point names. No I/O."""

    @hookspec(firstresult=True)
    def agentrun_provider(self) -> "Provider | None":
        """Return the Work provider that an `agentrun.providers` entry point names. No I/O."""
