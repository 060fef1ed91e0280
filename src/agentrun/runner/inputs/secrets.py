"""Reads `--secret NAME@HOST[:PORT]`. No error shows a value, even one given in place of a name."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from agentrun._base.secret_values import MIN_LENGTH
from agentrun._base.text import system_bytes
from agentrun.errors import Rejected, about_option
from agentrun.network.rules import Rule, is_localhost, parse_rules
from agentrun.runner.inputs.variables import RESERVED, is_name, may_be_a_value

#: The value must fit into a request's head, also in base64.
MAX_BYTES = 16_000
_FORM = "write NAME@HOST or NAME@HOST:PORT, as in GH_TOKEN@github.com"


class NamedSecret(NamedTuple):
    name: str
    rule: Rule

    @about_option("secret")
    def value(self, variables: Mapping[str, str]) -> str:
        where = f"--secret {self.name}"
        if not (value := variables.get(self.name, "").strip()):
            raise Rejected(f"{where}: it is not set", fix="export it, or put it in an --env-file")
        if len(value) < MIN_LENGTH:
            cause = f"{where}: a value under {MIN_LENGTH} characters cannot be told from other text"
            raise Rejected(cause, fix="use a longer one, or pass it by --env")
        if len(system_bytes(value)) > MAX_BYTES:
            raise Rejected(f"{where}: it is over {MAX_BYTES:,} bytes, too long for a header")
        if not fits_a_header(value):
            cause = f"{where}: it has a line break or control character, which no header can carry"
            raise Rejected(cause, fix="pass it by --env")
        return value


def variable_names(items: Iterable[str]) -> set[str]:
    return {item.partition("@")[0] for item in items}


def fits_a_header(value: str) -> bool:
    return not re.search("[\0-\x08\n-\x1f\x7f]", value)


@about_option("secret")
def parse_secrets(items: Iterable[str], variables: Mapping[str, str]) -> tuple[NamedSecret, ...]:
    """The variables need not be set: a fleet's workers supply them."""
    return tuple(dict.fromkeys(_parse(item, variables) for item in items))


def _parse(item: str, variables: Mapping[str, str]) -> NamedSecret:
    name, _, host = item.partition("@")
    if name and name not in variables and may_be_a_value(name, variables, any_case=True):
        cause = "--secret got something that may be a value and not a name, so it is not shown"
        raise Rejected(cause, fix="export the variable, and write NAME@HOST with no $")
    if not is_name(name) or "@" in host[1:]:
        raise Rejected("--secret takes a variable's name, and no value", fix=_FORM)
    if not host.strip():
        raise Rejected(f"--secret {name} names no host", fix=_FORM)
    if name in (*RESERVED, "PATH"):
        raise Rejected(f"--secret {name}: agentrun sets {name} for each run", fix="remove it")
    if "*" in host or host.lstrip().startswith((".", "@")):
        cause = f"--secret {name}: a secret goes to one host, not to a wildcard or a preset"
        raise Rejected(cause, fix="repeat --secret for each host")
    (rule,) = parse_rules([host], "secret")
    if rule.ports == (80,) and not is_localhost(rule.host):
        cause = f"--secret {name}@{rule.text}: a secret is not sent over plain HTTP"
        raise Rejected(cause, fix="name the host's HTTPS port")
    return NamedSecret(name, rule)
