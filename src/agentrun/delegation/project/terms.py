"""Merges a repository's `.agentrun.toml` with the given options and the user's settings.

The file is a layer of the settings: below variables and profiles, above the config file's top.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from agentrun.delegation.context import DelegationContext
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.project import trust
from agentrun.delegation.project.file import ProjectFile, in_commit, unused_copy
from agentrun.delegation.request import resolve_terms, split_agent, split_secrets, storable
from agentrun.delegation.task import DelegationRequest
from agentrun.errors import Rejected
from agentrun.options.settings import PROJECT_FILE, Settings
from agentrun.options.values import OPTIONS, Options


def find_project(
    source: Repository, commit: str, options: Options
) -> tuple[ProjectFile | None, list[str]]:
    """The file that applies with these options, and warnings about one that does not."""
    if options.no_project:
        return None, []
    project = in_commit(source, commit := source.committed(commit))
    return project, list(unused_copy(source, commit, project))


def describe_project(request: DelegationRequest, environ: Mapping[str, str]) -> str:
    """For a dry run: the file that a request gets, and what it sets."""
    if request.options.no_project:
        return "not read"
    source = Repository(request.repo, environ)
    project, _ = find_project(source, source.resolve(request.base), request.options)
    return f"{project} sets {', '.join(project.layer.values) or 'nothing'}" if project else "none"


def given_options(request: DelegationRequest, context: DelegationContext) -> Options:
    """The request's options, without those that came from the settings."""
    terms = request.options.only(lambda option: option.level == "delegation").given
    names = context.explicit
    if names is None:
        names = [name for name in terms if terms[name] != OPTIONS[name].type.default]
    # A stored request has the defaults filled in, and empty values left out.
    own = {name: getattr(request.options, name) for name in (*names, "repo", "base")}
    own = {name: value for name, value in own.items() if OPTIONS[name].level == "delegation"}
    return request.options.only(lambda option: option.level != "delegation").replace(**own)


def merged_terms(
    given: Options, project: ProjectFile | None, context: DelegationContext
) -> Options:
    """As `resolve_terms`, with the file."""
    settings = context.settings
    settings = layered(settings, project, given, context.environ) if project else settings
    terms = resolve_terms(given, settings)
    if not (project and terms.setup_env == project.options.setup_env):
        terms = _without_setup_values(terms, context)
    return with_run_options(terms, given, project, settings) if project else terms


def layered(
    settings: Settings, project: ProjectFile, given: Options, environ: Mapping[str, str]
) -> Settings:
    """The settings with the file. Rejects one that lacks the trust that it needs."""
    names, why = project.unsafe, ""
    has_variables = any(
        each.values.get("setup_env") for each in (settings.defaults, *settings.profiles.values())
    )
    if not names and project.options.setup and has_variables:
        overridden = {"setup", "setup_env"} & given.given.keys()
        names, why = [] if overridden else ["setup"], ", which would get your `setup_env`"
    digests = settings.resolve("delegate", given).trust_project
    if names and not trust.is_trusted(project, digests, environ):
        raise trust.untrusted(project, names, why)
    return settings.with_project(project.layer)


def with_run_options(
    terms: Options, given: Options, project: ProjectFile, settings: Settings
) -> Options:
    """Add the file's run options, so that they reach any machine. `settings` include the file."""
    profiles = {"": settings.defaults} if not terms.agents else {}
    for agent in terms.agents:
        profiles[agent] = settings.defaults
        with suppress(Rejected):  # an unknown name is rejected later, unless workers know it
            profiles[agent] = settings.profile(split_agent(agent, settings)[0])
    values = {}
    for name, value in project.options.only(lambda option: option.level == "run").given.items():
        others = [agent for agent, each in profiles.items() if each.values.get(name) != value]
        if not others or OPTIONS[name].merge == "extend":
            values[name] = value
        elif len(others) < len(profiles) and name not in given.given:
            raise Rejected(
                f"the profile {others[0]} overrides `{name}` of {PROJECT_FILE}, and that of "
                "another agent does not",
                fix=f"set it in the profile of each, or choose with {OPTIONS[name].flag}",
                option="agents",
            )
    return terms.over(storable(Options(values)))


@contextmanager
def locating_errors(project: ProjectFile | None, terms: Options) -> Iterator[None]:
    """Name the file in a rejection of a value that came from it."""
    try:
        yield
    except Rejected as error:
        name = error.option or ""
        if project and name in terms.given and project.layer.values.get(name) == terms.given[name]:
            cause = f"{project.layer.sources[name]}: {error.cause}"
            raise Rejected(cause, fix=error.fix, failure=error.failure, option=name) from None
        raise


def _without_setup_values(terms: Options, context: DelegationContext) -> Options:
    """The values of the user's `setup_env` are in the context, and are never stored."""
    public, values = split_secrets(terms.only(lambda option: option.name == "setup_env"))
    if not values.items() <= context.variables.items():
        cause = "the `setup_env` of a profile applies only if its agent is named"
        raise Rejected(cause, fix="pass --agent")
    return terms.replace(**public.given)
