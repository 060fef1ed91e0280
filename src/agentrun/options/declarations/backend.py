"""Which kind of sandbox is used."""

from agentrun.options.spec import SANDBOXED, Option, OptionGroup
from agentrun.options.types import choice, integer


class BackendOptions(OptionGroup, title="sandbox back end", commands=SANDBOXED):
    sandbox_backend = Option(
        choice("auto", "bubblewrap", "landlock", "seatbelt").with_default("auto"),
        "auto uses Landlock where bubblewrap cannot start",
        metavar="NAME",
    )
    landlock_abi = Option(integer(2), "use no newer version of Landlock, as on an older kernel")
