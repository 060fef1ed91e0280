"""Describes what `--dry-run` would start. It shows no variable's value except PATH's."""

import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from agentrun._base.sanitize import printable
from agentrun.runner.context import RunContext
from agentrun.runner.setup.sandbox_setup import SandboxSetup

if TYPE_CHECKING:
    from agentrun.runner.auth.access import ModelAccess


def describe(
    argv: Sequence[str],
    env: Mapping[str, str],
    context: RunContext,
    sandbox_setup: SandboxSetup,
    access: "ModelAccess | None" = None,
) -> str:
    """Format the command and its sandbox. Raises `Rejected` if the sandbox does not start."""
    sandbox_setup.prove()
    network = sandbox_setup.network
    limits = sandbox_setup.limiter.limits if sandbox_setup.limiter else []
    secrets = [f"{secret.name}@{secret.rule.text}" for secret in context.secrets]
    lines = {
        "command": shlex.join(argv),
        "PATH": env["PATH"],
        "set": " ".join(sorted(env)),
        "removed": " ".join(sorted(context.outer.keys() - env.keys())),
        "deny read": shlex.join(sandbox_setup.deny_read),
        "sandbox": sandbox_setup.sandbox.name,
        "network": " ".join((network.mode, *network.allow)),
        **({"secrets": " ".join(secrets)} if secrets else {}),
        **{f"{each.resource} limit": f"{each.flag}, by {each.enforced_by}" for each in limits},
        **({"model calls": access.describe()} if access else {}),
    }
    return "".join(
        printable(context.redactor.text(f"{name}: {value}")).replace("\n", "\\n") + "\n"
        for name, value in lines.items()
    )
