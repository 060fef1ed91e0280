"""A delegation's options, saved for `agentrun verify` and for a follow-up.

A value that may be a secret is not saved. It must then be given again.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

from agentrun._base.atomic import read_note, write_note
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.task import Task
from agentrun.delegation.workspace.copies import secrets_in
from agentrun.errors import Rejected
from agentrun.options.spec import Option
from agentrun.options.values import OPTIONS, Options
from agentrun.redact import Redactor
from agentrun.runner.context import RunContext

FORMAT = 1
_FILE = "terms.json"
_ABOUT_AGENTS = ("agents", "repair", "commit_convention", "handoff", "wait_for_quota")
#: A follow-up has its own.
_NOT_SAVED = ("message", "continues", "include_uncommitted")


def is_term(option: Option[Any]) -> bool:
    """Whether the option matters without an agent."""
    if option.level == "delegation":
        return option.name not in (*_ABOUT_AGENTS, *_NOT_SAVED)
    return {"exec", "delegate"} <= {*option.commands} and option.name != "timeout"


def save_terms(folder: Path, task: Task, context: DelegationContext) -> None:
    redactors, env = _redactors(task, context), task.options.env

    def section(options: Options) -> dict[str, Any]:
        values = options.given
        secret = [n for n, v in values.items() if any(r.value(v) != v for r in redactors)]
        kept = {name: value for name, value in values.items() if name not in secret}
        return {"options": kept, "withheld_options": secret}

    options = task.options.replace(env=tuple(item for item in env if "=" not in item))
    others = options.only(lambda o: not is_term(o) and o.resumed and o.name not in _NOT_SAVED)
    for_agents = section(others)
    for_agents["withheld_options"] += (n for n, o in OPTIONS.items() if o.flag in context.variables)
    note = {
        "format": FORMAT,
        **section(options.only(is_term)),
        "withheld_variables": [item.partition("=")[0] for item in env if "=" in item],
        "for_agents": for_agents,
    }
    write_note(folder / _FILE, note)


def saved_terms(folder: Path, given: Options, *, with_agents: bool = False) -> Options:
    """The given options over the saved ones. Variables and denied paths add up."""
    try:
        note = read_note(folder / _FILE)
        if note and note["format"] > FORMAT:
            raise Rejected(f"{folder.name} is from a newer agentrun", fix="upgrade this one")
        if with_agents and not (given.agents or (note and "for_agents" in note)):
            cause = f"the agents of {folder.name} were not saved"
            raise Rejected(cause, fix="give --agent, and the options that it needs")
        if note is None:
            if not (given.check or given.hidden_check):
                raise Rejected(f"the checks of {folder.name} were not saved", fix="give --check")
            return given
        sections = [note, *([note["for_agents"]] if with_agents and "for_agents" in note else [])]
        saved = Options.from_json({n: v for each in sections for n, v in each["options"].items()})
        if not all(_is_valid(name, value) for name, value in saved.given.items()):
            raise ValueError
        named = {item.partition("=")[0] for item in given.env}
        missing = [f"--env {name}" for name in note["withheld_variables"] if name not in named]
        withheld = (name for each in sections for name in each["withheld_options"])
        missing += [OPTIONS[name].flag for name in withheld if name not in given.given]
    except (ValueError, TypeError, KeyError, AttributeError):
        raise Rejected(f"{folder / _FILE} is damaged", fix="remove it, and give --check") from None
    if missing:
        cause = f"the delegation ran with {', '.join(missing)}, whose value is never stored"
        raise Rejected(cause, fix="give it again")
    return given.over(saved, in_task=True)


def _is_valid(name: str, value: object) -> bool:
    with suppress(Rejected):
        return isinstance(OPTIONS[name].parse(value), tuple) == isinstance(value, tuple)
    return False


def _redactors(task: Task, context: DelegationContext) -> list[Redactor]:
    """The secrets that this machine knows. A fleet's workers may know more."""
    found = [Redactor(context.variables.values()), Redactor(secrets_in(task.repo, task.copy))]
    with suppress(Rejected):
        found.append(context.setup_redactor(task))
    given = context.run_options(task)
    layers = [context.settings.defaults]
    for name in {name for agent in task.agents for name in (agent, agent.partition(":")[0])}:
        with suppress(Rejected):
            layers.append(context.settings.profile(name))
    for values in {repr(layer.values): layer.values for layer in layers}.values():
        with suppress(Rejected):
            options = given.over(Options(values)).replace(cwd="/", path=None)
            found.append(RunContext(options, context.environ).redactor)
    return found
