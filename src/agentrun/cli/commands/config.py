"""`agentrun config`: the settings that are in effect, and where each comes from."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from agentrun._base.sanitize import one_line
from agentrun.events import json_line
from agentrun.loading import runtime_secrets
from agentrun.loading.runtimes import load_runtime
from agentrun.options.flags import add_flags, read_flags
from agentrun.options.parser import Parser
from agentrun.options.settings import ignored_variables, load_settings
from agentrun.options.spec import Option
from agentrun.options.values import OPTIONS, Options
from agentrun.redact import MARK
from agentrun.views import streams

_EXAMPLES = """\
examples:
  agentrun config                          what the config file and AGENTRUN_* variables set
  agentrun config quick --max-turns 5      the same under a profile, and with a flag on top
  agentrun config --all --json
A value that may contain a secret is not shown.
"""


def parser() -> Parser:
    parser = Parser(
        prog="agentrun config",
        usage="%(prog)s [RUNTIME|PROFILE] [--all] [--json] [options]",
        description="Show the settings that are in effect, and where each comes from.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("name", nargs="?", metavar="RUNTIME", help="or a profile")
    parser.add_argument("--all", action="store_true", help="also list the defaults")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_flags(parser, "batch", lambda option: option.setting != "none" or option.name == "config")
    return parser


def main(argv: Sequence[str]) -> int:
    flags = parser().parse(argv)
    given = read_flags(flags, "batch")
    settings = load_settings(given.config)
    profile = settings.profile(flags.name) if flags.name else settings.defaults
    runtime = load_runtime(profile.runtime).name if flags.name else None
    options = given.over(Options(profile.values))
    rows = {}
    for name, option in OPTIONS.items():
        if option.setting != "none" and (name in options.given or flags.all):
            sources = (
                [profile.sources[name]] if name in options.given.keys() & profile.sources else []
            )
            if name in given.given:
                sources = [*(sources if option.merge == "extend" else ()), option.flag]
            value = _shown(option, getattr(options, name))
            rows[name] = {"value": value, "source": " and ".join(sources) or "default"}
    for warning in ignored_variables(os.environ, runtime_secrets.read_all().keys):
        streams.warn(warning)
    if flags.json:
        about = {"file": settings.path, "profiles": list(settings.profiles), "runtime": runtime}
        lines = [json_line({**about, "enabled": profile.enabled, "options": rows})]
    else:
        lines = [f"# config file: {settings.path or 'none'}"]
        lines += [f"# profiles: {', '.join(settings.profiles)}"] if settings.profiles else []
        lines += [f"# runtime: {runtime}{'' if profile.enabled else ' (disabled)'}"] * bool(runtime)
        assignments = {name: f"{name} = {json_line(row['value'])}" for name, row in rows.items()}
        width = min(40, max(map(len, assignments.values()), default=0))
        lines = [one_line(line) for line in lines]
        lines += (f"{assignments[n]:{width}}  # {one_line(rows[n]['source'])}" for n in rows)
    streams.print_lines(lines)
    return 0


def _shown(option: Option[Any], value: Any) -> Any:
    """Hide what may be a secret: inline JSON, what follows `=`, and a URL's password."""
    if not option.sensitive or value is None:
        return value
    if option.secret:
        return [f"{v.partition(':')[0]}: {MARK}" for v in value] if option.type.repeats else MARK
    if isinstance(value, tuple):
        return [f"{item.partition('=')[0]}={MARK}" if "=" in item else item for item in value]
    return MARK if isinstance(value, Mapping) or {"@", "?"} & set(value) else value
