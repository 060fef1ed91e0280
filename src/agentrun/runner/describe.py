"""`--dry-run`: what would be started, with no value of any variable but PATH."""

import shlex
from collections.abc import Mapping, Sequence

from agentrun.runner.enclosure import Enclosure, Surroundings
from agentrun.terminal import printable


def describe(
    argv: Sequence[str], env: Mapping[str, str], around: Surroundings, enclosure: Enclosure
) -> str:
    """Raises `Rejected` if the sandbox does not start."""
    enclosure.prove()
    network = enclosure.network
    lines = {
        "command": shlex.join(argv),
        "PATH": env["PATH"],
        "set": " ".join(sorted(env)),
        "removed": " ".join(sorted(around.outer.keys() - env.keys())),
        "deny read": shlex.join(enclosure.deny_read),
        "sandbox": enclosure.sandbox.name,
        "network": " ".join((network.mode, *network.allow)),
    }
    return "".join(
        printable(around.redactor.text(f"{name}: {value}")).replace("\n", "\\n") + "\n"
        for name, value in lines.items()
    )
