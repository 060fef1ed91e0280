"""Reads a delegation's options, from flags, Python or a task file. It looks at no repository."""

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from agentrun.delegation.task import DelegationRequest
from agentrun.errors import Rejected, nearest
from agentrun.loading import runtime_secrets
from agentrun.options.values import OPTIONS, Options
from agentrun.redact import names_a_secret
from agentrun.runner.inputs.files import checked_prompt, read_mcp_servers

MAX_REPAIRS = 100
_MAX_TEXT_BYTES = 100_000  # a command is one argument, and Linux takes none much longer


class Term(NamedTuple):
    """An option that only a delegation has."""

    flag: str
    metavar: str
    help: str
    #: The run option whose values have the same shape.
    like: str
    repeats: bool = False


_TEXT, _WORD, _PATH = "append_system_prompt", "model", "cwd"
# fmt: off
TERMS = {
    "agents": Term("--agent", "AGENT", "a profile, a runtime or runtime:model; tried in order",
                   _WORD, True),
    "repo": Term("--repo", "DIR", "the repository (default: .)", _PATH),
    "base": Term("--base", "REF", "the commit to start from (default: HEAD)", _WORD),
    "scope": Term("--scope", "PATTERN", "what may change, as in .gitignore (default: anything)",
                  _TEXT, True),
    "check": Term("--check", "COMMAND", "must pass on a fresh checkout of the result", _TEXT, True),
    "setup": Term("--setup", "COMMAND", "prepares each checkout, as `npm ci` does", _TEXT, True),
    "setup_allow_host": Term("--setup-allow-host", "HOST", "as --allow-host, for setup alone",
                             _WORD, True),
    "copy": Term("--copy", "PATH", "an ignored file or folder to bring along", _PATH, True),
    "check_timeout": Term("--check-timeout", "SECONDS", "for each check and setup (default: 1800)",
                          "timeout"),
    "repair": Term("--repair", "N", "give a failed check back to the agent up to N times",
                   "max_turns"),
    "allow_no_change": Term("--allow-no-change", "", "an agent may find nothing to do", "debug"),
    "message": Term("--message", "TEXT", "of the commit (default: the prompt's first line)", _TEXT),
}
# fmt: on
#: The run options that a delegation sets itself, and what to do instead.
NOT_FOR_DELEGATIONS = {
    "cwd": "name the repository with --repo",
    "resume": "use --repair to continue an attempt",
    "raw": "each attempt's raw output is kept in its folder",
    "work": "record the whole delegation in the Work",
}


def read_order(
    prompt: str, given: Mapping[str, Any], folder: str
) -> tuple[DelegationRequest, dict[str, str]]:
    """The order, and the values of its secret variables. Relative paths start at `folder`."""
    given = {name: value for name, value in given.items() if value is not None}
    for name in given.keys() - TERMS.keys() - OPTIONS.keys():
        hint = nearest(name, [*TERMS, *OPTIONS])
        raise Rejected(f"unknown option {name!r}{hint}; correct or remove it")
    for name in given.keys() & NOT_FOR_DELEGATIONS.keys():
        raise Rejected(f"a delegation takes no {OPTIONS[name].flag}; {NOT_FOR_DELEGATIONS[name]}")
    terms = {name: _term(name, value) for name, value in given.items() if name in TERMS}
    if not terms.get("agents"):
        raise Rejected("there is no agent to delegate to; name one, as in --agent codex")
    if terms.get("setup_allow_host") and not terms.get("setup"):
        raise Rejected("--setup-allow-host opens hosts to --setup, and there is none; add or drop")
    terms["repo"] = os.path.realpath(os.path.join(folder, terms.get("repo", ".")))
    request = Options({name: value for name, value in given.items() if name in OPTIONS})
    options = {n: OPTIONS[n].relative_to(folder, value) for n, value in request.given.items()}
    options.pop("format", None)
    variables = _withhold(options)
    try:
        options = json.loads(json.dumps(options, default=dict))
    except (TypeError, ValueError, RecursionError):
        raise Rejected("mcp_config and output_schema take JSON values; correct them") from None
    return DelegationRequest(prompt=checked_prompt(prompt), options=options, **terms), variables


def _term(name: str, value: object) -> Any:
    term = TERMS[name]
    if term.repeats:
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(_value(term, item) for item in items)
    if name != "repair":
        return _value(term, value)
    if isinstance(value, bool) or str(value) not in map(str, range(MAX_REPAIRS + 1)):
        raise Rejected(f"--repair takes a whole number from 0 to {MAX_REPAIRS}; correct it")
    return int(str(value))


def _value(term: Term, value: object) -> object:
    checked = OPTIONS[term.like].check(value, term.flag)
    if isinstance(checked, str) and len(checked.encode(errors="replace")) > _MAX_TEXT_BYTES:
        raise Rejected(f"{term.flag} is over {_MAX_TEXT_BYTES:,} bytes; shorten it")
    return checked


def _withhold(options: dict[str, Any]) -> dict[str, str]:
    if isinstance(options.get("mcp_config"), Mapping):
        for server in read_mcp_servers(options["mcp_config"]).values():
            if server.headers or any(map(names_a_secret, server.env)):
                raise Rejected("a task holds no secret, and this mcp_config may; pass it as a file")
    if "env" not in options:
        return {}
    keys = runtime_secrets.read_all().keys
    last = {item.partition("=")[0]: item for item in options["env"]}
    withheld = {
        name: item.partition("=")[2]
        for name, item in last.items()
        if "=" in item and (names_a_secret(name) or name in keys)
    }
    options["env"] = [name if name in withheld else item for name, item in last.items()]
    return withheld
