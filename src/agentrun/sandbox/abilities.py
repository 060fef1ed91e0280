"""Finds out whether this machine's sandbox can apply `Mounts`, before a run is planned for them."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

from agentrun.errors import Rejected
from agentrun.options.values import Options
from agentrun.sandbox import select
from agentrun.sandbox.policy import Mounts, Overlay, Policy

if TYPE_CHECKING:
    from agentrun.sandbox.bubblewrap.backend import Bubblewrap


def backend_name(options: Options, environ: Mapping[str, str], folder: str) -> str:
    """The back end that these options get. `folder` is private, and is used for trials."""
    if options.sandbox == "off":
        return "none"
    try:
        sandbox = select.native(_trial(options, folder), (), options, environ).sandbox
    except Rejected:
        return "none"
    sandbox.close()
    return sandbox.name


def has_overlays(options: Options, environ: Mapping[str, str], folder: str) -> bool:
    """Whether an overlay works in `folder`, a private one in the state dir."""
    lower, upper, work = (os.path.join(folder, name) for name in Overlay._fields)
    os.makedirs(os.path.join(lower, "folder"), exist_ok=True)
    os.makedirs(upper, exist_ok=True)
    policy = _trial(options, folder)
    mounts = Mounts(overlays=(Overlay(lower, upper, work),))
    policy = policy._replace(cwd=upper, writable=(*policy.writable, upper), mounts=mounts)
    options = options.replace(sandbox=None, sandbox_backend="bubblewrap")
    try:
        sandbox = cast("Bubblewrap", select.native(policy, (), options, environ).sandbox)
        if not sandbox.record.matches():
            # This fails where the mount succeeds, but extended attributes are missing.
            select.prove(sandbox, "rmdir folder && mkdir folder")
            sandbox.record.save()
    except Rejected:
        return False
    return True


def _trial(options: Options, folder: str) -> Policy:
    os.makedirs(home := os.path.join(folder, "home"), exist_ok=True)
    return Policy("/", home, home, writable=tuple(map(os.path.realpath, options.allow_write)))
