"""The options that decide how a delegation's result is checked, saved for `agentrun verify`.

A value that may be a secret is not saved. It must then be given again.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

from agentrun._base.atomic import read_note, write_note
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.request import split_agent
from agentrun.delegation.task import Task
from agentrun.delegation.workspace.copies import secrets_in
from agentrun.errors import Rejected
from agentrun.options.spec import Option
from agentrun.options.values import OPTIONS, Options
from agentrun.redact import Redactor
from agentrun.runner.context import RunContext

FORMAT = 1
_FILE = "terms.json"


def is_term(option: Option[Any]) -> bool:
    """Whether the option matters without an agent."""
    if option.level == "delegation":
        return option.name not in ("agents", "repair", "message")
    return {"exec", "delegate"} <= {*option.commands} and option.name != "timeout"


def save_terms(folder: Path, task: Task, context: DelegationContext) -> None:
    options = task.options.only(is_term)
    values = options.replace(env=tuple(item for item in options.env if "=" not in item)).given
    redactors = _redactors(task, context)
    secret = [n for n, value in values.items() if any(r.value(value) != value for r in redactors)]
    note = {
        "format": FORMAT,
        "options": {name: value for name, value in values.items() if name not in secret},
        "withheld_options": secret,
        "withheld_variables": [item.partition("=")[0] for item in options.env if "=" in item],
    }
    write_note(folder / _FILE, note)


def saved_terms(folder: Path, given: Options) -> Options:
    """The given options over the saved ones. Variables and denied paths add up."""
    try:
        if (note := read_note(folder / _FILE)) is None:
            if not (given.check or given.hidden_check):
                raise Rejected(f"the checks of {folder.name} were not saved", fix="give --check")
            return given
        if note["format"] > FORMAT:
            raise Rejected(f"{folder.name} is from a newer agentrun", fix="upgrade this one")
        saved = Options.from_json(note["options"])
        named = {item.partition("=")[0] for item in given.env}
        missing = [f"--env {name}" for name in note["withheld_variables"] if name not in named]
        missing += [OPTIONS[n].flag for n in note["withheld_options"] if n not in given.given]
    except (ValueError, TypeError, KeyError, AttributeError):
        raise Rejected(f"{folder / _FILE} is damaged", fix="remove it, and give --check") from None
    if missing:
        cause = f"the delegation ran with {', '.join(missing)}, whose value is never stored"
        raise Rejected(cause, fix="give it again")
    return given.over(saved, in_task=True)


def _redactors(task: Task, context: DelegationContext) -> list[Redactor]:
    """The secrets that this machine knows. A fleet's workers may know more."""
    found = [Redactor(context.variables.values()), Redactor(secrets_in(task.repo, task.copy))]
    with suppress(Rejected):
        found.append(context.setup_redactor(task))
    given = context.run_options(task)
    layers = [context.settings.defaults]
    for name in task.agents:
        with suppress(Rejected):
            layers.append(context.settings.profile(split_agent(name, context.settings)[0]))
    for values in {repr(layer.values): layer.values for layer in layers}.values():
        with suppress(Rejected):
            options = given.over(Options(values)).replace(cwd="/", path=None)
            found.append(RunContext(options, context.environ).redactor)
    return found
