"""Chooses the sandbox for this machine, and checks that it starts."""

import os
import sys
from collections.abc import Sequence

from agentrun._base.paths import which
from agentrun.sandbox.policy import Policy
from agentrun.sandbox.process import Sandbox, unavailable


def native(policy: Policy, host_ports: Sequence[int], path: str) -> Sandbox:
    """The sandbox for this platform. `path` is the caller's PATH."""
    if sys.platform == "darwin":
        from agentrun.sandbox.host.backend import Seatbelt

        return Seatbelt(policy, host_ports)
    if sys.platform != "linux":
        raise unavailable(f"there is no sandbox for {sys.platform}; use Linux or macOS")
    # If / is writable, the agent could have replaced any bwrap, so none is safer than another.
    program = which("bwrap", path, outside=set(policy.writable) - {"/"})
    if not program:
        raise unavailable(
            "the sandbox needs bubblewrap, and bwrap is not on PATH; install it "
            "(`sudo apt install bubblewrap`)"
        )
    from agentrun.sandbox.bubblewrap.backend import Bubblewrap

    return Bubblewrap(program, policy, host_ports)


def unconfined(policy: Policy) -> Sandbox:
    from agentrun.sandbox.host.backend import Unconfined

    return Unconfined(policy, ())


def prove(sandbox: Sandbox) -> None:
    """Run an empty command; the sandbox cannot be reused. Raises `Rejected` if that fails."""
    with open(os.devnull, "r+b") as nothing:
        process = sandbox.start(["/bin/sh", "-c", ":"], {}, [nothing.fileno()] * 3)
    try:
        while not process.ended():
            pass
    finally:
        code = process.finish()
        process.listeners.close()
    if code:
        raise unavailable(
            f"the sandbox cannot start ({sandbox.name} exits {code}); "
            "run agentrun outside any other sandbox"
        )
