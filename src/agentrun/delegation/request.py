"""Builds a delegation's request from its options and the settings. It looks at no repository."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from agentrun.delegation.context import SETUP, DelegationContext
from agentrun.delegation.follow_up import follow_up_terms
from agentrun.delegation.task import DelegationRequest
from agentrun.errors import Rejected
from agentrun.loading import runtime_secrets
from agentrun.network.rules import parse_rules
from agentrun.options.settings import Settings
from agentrun.options.values import OPTIONS, Options
from agentrun.redact import names_a_secret
from agentrun.runner.inputs.files import checked_prompt
from agentrun.runner.inputs.secrets import variable_names

_NEEDS = {
    "setup_env": "setup",
    "setup_key": "setup",
    "hidden_files": "hidden_check",
    "junit": "check",
}


def resolve_terms(given: Options, settings: Settings) -> Options:
    """The given options, with the delegation's own filled in from the settings.

    Run options stay as given: they are resolved for each agent, on the machine that runs it.
    The terms may be incomplete, since `plan` adds those of the repository's project file.
    """
    given = given.only(lambda option: option.level != "command")
    if given.continues:
        return follow_up_terms(given)
    defaults = Options(settings.defaults.values).only(lambda option: option.level == "delegation")
    values: dict[str, Any] = {}
    owners: dict[str, str] = {}
    for agent in given.over(defaults).agents:
        for name, value in profile_terms(agent, settings):
            if name not in given.given and values.setdefault(name, value) != value:
                raise Rejected(
                    f"the profiles {owners[name]} and {agent} differ in `{name}`, but all agents "
                    "of a delegation get the same terms",
                    fix=f"choose with {OPTIONS[name].flag}",
                    option="agents",
                )
            owners.setdefault(name, agent)
    options = given.over(Options(values).over(defaults))
    if options.given.get("agents") == ():
        fix = "name one, as in --agent codex"
        raise Rejected("there is no agent to delegate to", fix=fix, option="agents")
    parse_rules(options.setup_allow_host, "setup_allow_host")
    return options


def require_consistent(options: Options, given: Options) -> None:
    """Reject terms that could have no effect. A mere setting may wait for a task that needs it."""
    if given.setup_allow_host and not options.setup:
        cause = "--setup-allow-host opens hosts to --setup, and there is none"
        raise Rejected(cause, fix="add --setup, or drop it", option="setup_allow_host")
    parse_rules(options.setup_allow_host, "setup_allow_host")
    for name, needed in _NEEDS.items():
        if getattr(given, name) and not getattr(options, needed):
            cause = f"{OPTIONS[name].flag} needs {OPTIONS[needed].flag}, and there is none"
            raise Rejected(cause, fix="add one, or drop it", option=name)
    if options.require_proof and not (options.check or options.hidden_check):
        cause = "nothing can be proven without a check"
        raise Rejected(cause, fix="add --check, or --no-require-proof", option="require_proof")
    for name in OPTIONS["no_proof"].clears if options.no_proof else ():
        if getattr(given, name) or (name == "require_proof" and options.require_proof):
            cause = f"{OPTIONS[name].flag} needs the runs that --no-proof skips"
            raise Rejected(cause, fix="drop it, or add --proof", option=name)


def profile_terms(agent: str, settings: Settings) -> Iterator[tuple[str, Any]]:
    """The delegation options that this agent's profile sets itself."""
    with suppress(Rejected):  # an unknown name is rejected later, unless a fleet's workers know it
        profile = settings.profile(split_agent(agent, settings)[0])
        for name, source in profile.sources.items():
            inherited = source == settings.defaults.sources.get(name)
            if OPTIONS[name].level == "delegation" and not inherited:
                yield name, profile.values[name]


def split_agent(agent: str, settings: Settings) -> tuple[str, str | None]:
    """The profile or runtime, and the model, that an `--agent` names."""
    name, _, model = (agent, "", "") if agent in settings.profiles else agent.partition(":")
    return name, model or None


def new_request(
    prompt: str,
    options: Options,
    settings: Settings,
    folder: str,
    *,
    from_file: bool = False,
    given: Options | None = None,
) -> tuple[DelegationRequest, DelegationContext]:
    """`options` are what `resolve_terms` made of `given`. Their relative paths start at `folder`.

    The request contains no secret. The values of secret variables go into the context.
    """
    options = options.replace(repo=options.repo).absolute(folder)
    if os.path.isabs(options.repo):  # and not a URL
        options = options.replace(repo=os.path.realpath(options.repo))
    options, secrets = split_secrets(storable(options), settings)
    prompt = checked_prompt(prompt)
    request = DelegationRequest(prompt=prompt, options=options, prompt_from_file=from_file)
    explicit = None if given is None else tuple(sorted(given.given))
    return request, DelegationContext(variables=secrets, explicit=explicit, settings=settings)


def storable(options: Options) -> Options:
    """The options as they read back from JSON. Rejects inline MCP servers with a secret."""
    try:
        options = Options.from_json(json.loads(json.dumps(options.given, default=dict)))
    except (TypeError, ValueError, RecursionError):
        raise Rejected("mcp_config and output_schema take JSON values") from None
    if isinstance(options.mcp_config, Mapping):
        from agentrun.runner.inputs.mcp import read_mcp_servers  # it loads pydantic

        for server in read_mcp_servers(options.mcp_config).values():
            if server.headers or any(map(names_a_secret, server.env)):
                cause = "a task must contain no secret, and this mcp_config may"
                raise Rejected(cause, fix="pass it as a file", option="mcp_config")
    return options


def split_secrets(
    options: Options, settings: Settings | None = None
) -> tuple[Options, dict[str, str]]:
    """The options without secret values, and those values by variable name or by flag."""
    given = options.only(lambda option: option.secret).given
    secrets = {OPTIONS[name].flag: json.dumps(value) for name, value in given.items()}
    options = options.replace(**dict.fromkeys(given))
    if options.setup_env:
        items = {item.partition("=")[0]: item for item in options.setup_env}
        secrets |= {SETUP + n: item.partition("=")[2] for n, item in items.items() if "=" in item}
        options = options.replace(setup_env=tuple(items))
    if not options.env:
        return options, secrets
    profiles = (settings.defaults, *settings.profiles.values()) if settings else ()
    named = [*options.secret, *(s for each in profiles for s in Options(each.values).secret)]
    keys = runtime_secrets.read_all().keys | variable_names(named)
    last = {item.partition("=")[0]: item for item in options.env}
    secrets |= {
        name: item.partition("=")[2]
        for name, item in last.items()
        if "=" in item and (names_a_secret(name) or name in keys)
    }
    env = tuple(name if name in secrets else item for name, item in last.items())
    return options.replace(env=env), secrets
