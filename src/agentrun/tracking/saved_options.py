"""The saved options of an Execution's last run, so that a resume needs only a prompt.

A value that may be a secret is not saved, only its name. A resume that does not give it again is
rejected, since the agent must not continue without it.
"""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from agentrun.options.values import OPTIONS, Options
from agentrun.plugin.provider import Rejected, Turn, read_note, write_note

if TYPE_CHECKING:
    from agentrun.runner.prepare import PreparedRun

PROVIDER = "agent"


class SavedOptions(NamedTuple):
    #: The runtime or profile.
    name: str
    options: dict[str, Any]
    withheld_options: list[str]
    withheld_variables: list[str]

    def under(self, given: Options) -> Options:
        """The options of a resume. Variables and denied paths add up; the rest are replaced."""
        named = {item.partition("=")[0] for item in given.env}
        missing = [f"--env {name}" for name in self.withheld_variables if name not in named]
        missing += [OPTIONS[n].flag for n in self.withheld_options if n not in given.given]
        if missing:
            cause = f"the Execution ran with {', '.join(missing)}, whose value is never stored"
            raise Rejected(cause, fix="give it again")
        saved = Options.from_json(self.options)
        env = (*(name for name in saved.env if name not in named), *given.env)
        return given.replace(env=env or None).over(saved)


def save_options(turn: Turn, name: str, given: Options, run: "PreparedRun") -> None:
    options = given.replace(cwd=run.context.cwd, session_dir=run.options.session_dir, env=None)
    values = options.only(lambda option: option.resumed).absolute(os.getcwd()).given
    withheld = [
        option
        for option, value in values.items()
        if OPTIONS[option].secret
        or isinstance(value, Mapping)
        or run.context.redactor.value(value) != value
    ]
    kept = {option: value for option, value in values.items() if option not in withheld}
    if copied := [item for item in given.env if "=" not in item]:
        kept["env"] = copied
    valued = [item.partition("=")[0] for item in given.env if "=" in item]
    write_note(turn.execution_folder / "options.json", SavedOptions(name, kept, withheld, valued))


def load_options(turn: Turn) -> SavedOptions:
    if not (note := read_note(turn.execution_folder / "options.json")):
        raise Rejected(f"the options of Execution {turn.execution_id} are lost; start a new one")
    return SavedOptions(*note)


def session_of(turn: Turn) -> str | None:
    """The newest session id. Some CLIs give a resumed session a new id."""
    own = (ref for ref in turn.refs[::-1] if (ref.type, ref.provider) == ("SessionRef", PROVIDER))
    return next((ref.native_id for ref in own), None)
