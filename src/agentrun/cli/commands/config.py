"""`agentrun config`: the settings that are in effect, and where each comes from."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from agentrun._base.sanitize import one_line
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.project import trust
from agentrun.delegation.project.file import ProjectFile
from agentrun.delegation.project.terms import find_project
from agentrun.errors import Rejected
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
  agentrun config                          what the config file, .agentrun.toml and variables set
  agentrun config quick --max-turns 5      the same under a profile, and with a flag on top
  agentrun config --all --json
Only a delegation reads .agentrun.toml; --no-project leaves it out.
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
    project, about_project = _project(settings.resolve("batch", given), given)
    settings = settings.with_project(project.layer) if project else settings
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
        about: dict[str, Any] = {
            "file": settings.path,
            "profiles": list(settings.profiles),
            "runtime": runtime,
        }
        about |= {"project": about_project} if project else {}
        lines = [json_line({**about, "enabled": profile.enabled, "options": rows})]
    else:
        lines = [f"# config file: {settings.path or 'none'}"]
        if project:
            lacking = ", ".join(about_project["untrusted"])
            note = f" (not trusted to set {lacking}; see `agentrun trust`)" if lacking else ""
            lines.append(f"# project file, for delegations: {project}{note}")
        lines += [f"# profiles: {', '.join(settings.profiles)}"] if settings.profiles else []
        lines += [f"# runtime: {runtime}{'' if profile.enabled else ' (disabled)'}"] * bool(runtime)
        assignments = {name: f"{name} = {json_line(row['value'])}" for name, row in rows.items()}
        width = min(40, max(map(len, assignments.values()), default=0))
        lines = [one_line(line) for line in lines]
        lines += (f"{assignments[n]:{width}}  # {one_line(rows[n]['source'])}" for n in rows)
    streams.print_lines(lines)
    return 0


def _project(options: Options, given: Options) -> tuple[ProjectFile | None, dict[str, Any]]:
    """The file that a delegation would read, and facts about it."""
    try:
        source = Repository(os.path.abspath(options.repo), os.environ)
        base = source.resolve(options.base)
    except Rejected:
        if "base" in given.given:
            raise
        return None, {}  # there is no repository here, or no commit
    project, warnings = find_project(source, base, options)
    for warning in warnings:
        streams.warn(warning)
    if not project:
        return None, {}
    trusted = not project.unsafe or trust.is_trusted(project, options.trust_project, os.environ)
    about = {"file": project.path, "commit": base, "sha256": project.digest}
    return project, about | {"untrusted": [] if trusted else project.unsafe}


def _shown(option: Option[Any], value: Any) -> Any:
    """Hide what may be a secret: inline JSON, what follows `=`, and a URL's password."""
    if not option.sensitive or value is None:
        return value
    if option.secret:
        return [f"{v.partition(':')[0]}: {MARK}" for v in value] if option.type.repeats else MARK
    if isinstance(value, tuple):
        return [f"{item.partition('=')[0]}={MARK}" if "=" in item else item for item in value]
    return MARK if isinstance(value, Mapping) or {"@", "?"} & set(value) else value
