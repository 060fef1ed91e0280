"""Chooses the sandbox for this machine, and checks that it starts."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

from agentrun._base.locations import state_dir
from agentrun._base.paths import which
from agentrun.errors import Rejected
from agentrun.options.values import Options
from agentrun.sandbox.policy import Policy
from agentrun.sandbox.process import Sandbox, unavailable

_PLATFORMS = {"linux": ("bubblewrap", "landlock"), "darwin": ("seatbelt",)}


class Choice(NamedTuple):
    sandbox: Sandbox
    #: Why this back end is used.
    reason: str


def native(
    policy: Policy, host_ports: Sequence[int], options: Options, environ: Mapping[str, str]
) -> Choice:
    """The back end that the options name, or else the first of this platform's that can start."""
    if not (names := _PLATFORMS.get(sys.platform)):
        raise unavailable(f"there is no sandbox for {sys.platform}; use Linux or macOS")
    forced = options.sandbox_backend != "auto"
    if forced and options.sandbox_backend not in names:
        raise Rejected(
            f"--sandbox-backend {options.sandbox_backend} does not exist on this system; "
            f"use {' or '.join(names)}",
            option="sandbox_backend",
        )
    causes: list[str] = []
    for name in [options.sandbox_backend] if forced else names:
        try:
            sandbox = _create(name, policy, host_ports, options, environ)
            if options.sandbox == "relax":
                with closing(sandbox):
                    prove(sandbox)
                sandbox = _create(name, policy, host_ports, options, environ)
        except Rejected as error:
            causes.append(error.cause)
        else:
            usual = "--sandbox-backend names it" if forced else "it is the first choice, and starts"
            return Choice(sandbox, causes[0] if causes else usual)
    raise unavailable(f"the sandbox cannot start: {'. '.join(causes)}")


def _create(
    name: str,
    policy: Policy,
    host_ports: Sequence[int],
    options: Options,
    environ: Mapping[str, str],
) -> Sandbox:
    if name != "bubblewrap" and any(policy.mounts):
        raise unavailable(f"{name} cannot mount a folder")
    if name == "seatbelt":
        from agentrun.sandbox.host.backend import Seatbelt

        return Seatbelt(policy, host_ports)
    if name == "landlock":
        from agentrun.sandbox.landlock.backend import Landlock

        return Landlock(policy, host_ports, options.landlock_abi)
    # If / is writable, the agent could have replaced any bwrap, so none is safer than another.
    program = which("bwrap", environ.get("PATH", os.defpath), outside=set(policy.writable) - {"/"})
    if not program:
        raise unavailable("bwrap is not on PATH; install it (`sudo apt install bubblewrap`)")
    from agentrun.sandbox.bubblewrap.backend import Bubblewrap
    from agentrun.sandbox.bubblewrap.probe import Record

    record = Record(state_dir(environ), program)
    if options.sandbox_backend == "auto" and not record.matches():
        # With no rules, so that a fault in one of them is reported, and is no reason to fall back.
        prove(Bubblewrap(program, Policy("/", policy.home, policy.tmp), (), record))
        record.save()
    if policy.mounts.overlays:
        record = Record(state_dir(environ), program, overlays=True)
    return Bubblewrap(program, policy, host_ports, record)


def unconfined(policy: Policy) -> Sandbox:
    from agentrun.sandbox.host.backend import Unconfined

    return Unconfined(policy, ())


def prove(sandbox: Sandbox, line: str = ":") -> None:
    """Run a shell command; the sandbox cannot be reused. Raises `Rejected` if that fails."""
    with open(os.devnull, "r+b") as nothing:
        process = sandbox.start(["/bin/sh", "-c", line], {}, [nothing.fileno()] * 3)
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
