"""The decorators that mark a hook and its implementations."""

import pluggy

hookspec = pluggy.HookspecMarker("agentrun")
hookimpl = pluggy.HookimplMarker("agentrun")
