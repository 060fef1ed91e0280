"""Writes options as the text of a project file, with a comment on each."""

import os
from typing import Any

import tomli_w

from agentrun._base.paths import within
from agentrun.errors import Rejected
from agentrun.options.values import OPTIONS, Options

_HEADING = "# How agentrun prepares and checks a change. It reads this file from the base commit.\n"
_FIRST = ("agents", "check_dir", "setup", "setup_key", "setup_allow_host", "check")
_NOTES = {"setup_key": "\n# remove this if setup starts to read your sources, as a build does"}


def render(options: Options, root: str) -> bytes:
    """The options' paths are absolute. Those in the repository are written from its root."""

    def portable(value: Any) -> Any:
        if isinstance(value, tuple):
            return list(map(portable, value))
        return (
            os.path.relpath(value, root) if os.path.isabs(value) and within(value, root) else value
        )

    parts = [_HEADING]
    for name in dict.fromkeys((*_FIRST, *OPTIONS)):
        if name in options.given:
            option, value = OPTIONS[name], options.given[name]
            trust = "" if option.in_project == "safe" else " (needs `agentrun trust`)"
            value = portable(value) if option.type.resolve else value
            comment = f"# {option.help}{trust}{_NOTES.get(name, '')}"
            parts.append(f"{comment}\n{tomli_w.dumps({name: value})}")
    try:
        return "\n".join(parts).encode()
    except UnicodeEncodeError:
        raise Rejected("an option is not valid UTF-8, so TOML cannot contain it") from None
