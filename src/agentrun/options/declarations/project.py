"""Whether a repository's `.agentrun.toml` is read, and what it may set."""

import re

from agentrun.options import types
from agentrun.options.spec import DELEGATIONS, Option, OptionGroup


def _digest(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch("[0-9a-fA-F]{64}", value.strip()):
        raise ValueError("the file's SHA-256, as 64 hex digits")
    return value.strip().lower()


class ProjectOptions(
    OptionGroup, title="project file", commands=DELEGATIONS, level="delegation", setting="global"
):
    no_project = Option(
        types.SWITCH, "do not read the repository's .agentrun.toml", in_project="never"
    )
    trust_project = Option(
        types.list_of(types.TEXT._replace(parse=_digest, metavar="SHA256")),
        "trust the .agentrun.toml that has this digest, and store nothing",
        merge="extend",
        in_project="never",
    )
