"""Which model answers, and how it is reached."""

import re

from agentrun.options import types
from agentrun.options.spec import AGENTS, Option, OptionGroup
from agentrun.options.types import choice, list_of

MAX_HEADER_BYTES = 16 << 10
#: The headers that describe the connection or the body, which the gateway sets itself.
_RESERVED = (
    *("host", "connection", "content-length", "content-encoding", "transfer-encoding", "te"),
    *("accept-encoding", "expect", "upgrade", "trailer", "keep-alive"),
)


def split_header(line: object) -> tuple[str, str]:
    """The lower-case name and the value of `Name: value`. Raises `ValueError`."""
    form = r"([\w!#$%&'*+.^`|~-]+)[ \t]*:([\t -~]*)"
    if not isinstance(line, str) or not (match := re.fullmatch(form, line.strip(), re.ASCII)):
        raise ValueError("`Name: value`, on one line and in ASCII")
    if len(line) > MAX_HEADER_BYTES:
        raise ValueError(f"a header of at most {MAX_HEADER_BYTES >> 10} KiB")
    if (name := match[1].lower()) in _RESERVED:
        raise ValueError(f"no {name} header, since the gateway sets that")
    return name, match[2].strip()


def _header(value: object) -> object:
    split_header(value)
    return value


_HEADER = types.TEXT._replace(parse=_header, metavar="'NAME: VALUE'", separator="\n")


class ModelOptions(OptionGroup, title="model", commands=AGENTS):
    model = Option(
        types.NAME,
        "default, or auto: the CLI's choice",
        metavar="MODEL",
        commands=(*AGENTS, "doctor", "probe"),
        needs_support=True,
    )
    service = Option(
        types.NAME,
        "the model service, such as openrouter or bedrock; default: the CLI's own",
        commands=(*AGENTS, "doctor", "probe"),
    )
    effort = Option(
        types.NAME,
        "the reasoning effort, in the CLI's own terms",
        metavar="EFFORT",
        needs_support=True,
    )
    context_window = Option(
        types.integer(),
        "the model's context size, for a CLI that does not know the model",
        metavar="TOKENS",
        needs_support=True,
    )
    auth = Option(
        choice("auto", "key", "login", "none").with_default("auto"),
        "use a key, the CLI's login or no credential; auto prefers a key",
        commands=(*AGENTS, "doctor", "probe"),
        clears={"key_command": lambda auth, _: auth in ("login", "none")},
    )
    base_url = Option(
        types.NAME,
        "where model calls go, in the form that the service's SDK takes",
        metavar="URL",
        commands=(*AGENTS, "doctor", "probe"),
        clears={"script": lambda *_: True},
        sensitive=True,
        needs_gateway=True,
    )
    header = Option(
        list_of(_HEADER),
        "add a header to each model call, outside the sandbox",
        commands=(*AGENTS, "probe"),
        merge="extend_in_tasks",
        secret=True,
        needs_gateway=True,
    )
    key_command = Option(
        types.SHELL_COMMAND,
        "prints the key; runs outside the sandbox, and again when the key expires",
        commands=(*AGENTS, "doctor", "probe"),
        clears={"auth": lambda _, auth: auth in ("login", "none")},
        secret=True,
        needs_gateway=True,
    )
    script = Option(
        types.SCRIPT,
        "the scripted model answers; `demo` is built in",
        clears={"base_url": lambda *_: True},
        needs_gateway=True,
        shipped=True,
    )
