"""Which model answers, and how it is reached."""

from agentrun.options import types
from agentrun.options.spec import AGENTS, Option, OptionGroup
from agentrun.options.types import choice


class ModelOptions(OptionGroup, title="model", commands=AGENTS):
    model = Option(
        types.NAME,
        "default, or auto: the CLI's choice",
        metavar="MODEL",
        commands=(*AGENTS, "doctor"),
        needs_support=True,
    )
    effort = Option(
        types.NAME,
        "the reasoning effort, in the CLI's own terms",
        metavar="EFFORT",
        needs_support=True,
    )
    auth = Option(
        choice("auto", "key", "login").with_default("auto"),
        "use a key or the CLI's login; auto prefers a key",
        commands=(*AGENTS, "doctor", "probe"),
    )
    base_url = Option(
        types.NAME,
        "where model calls go, in the form that the service's SDK takes",
        metavar="URL",
        commands=(*AGENTS, "probe"),
        clears={"script": lambda *_: True},
        sensitive=True,
        needs_gateway=True,
    )
    script = Option(
        types.SCRIPT,
        "the scripted model answers; `demo` is built in",
        clears={"base_url": lambda *_: True},
        needs_gateway=True,
        shipped=True,
    )
