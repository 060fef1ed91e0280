"""What an Execution remembers of its last run, so that a resume needs only a prompt.

A value that may be a secret is not kept. Its name is, and a resume that does not give it again is
refused: an agent must not go on without part of what it was started with.
"""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from agentrun.plugin.provider import Rejected, Turn, read_note, write_note

if TYPE_CHECKING:
    from agentrun.runner.prepare import PreparedRun

PROVIDER = "agent"
#: These belong to one run, not to the conversation.
_NOT_CARRIED = ("image", "resume", "raw", "format", "debug", "work")


class SavedOptions(NamedTuple):
    #: The runtime or profile.
    name: str
    options: dict[str, Any]
    withheld_options: list[str]
    withheld_variables: list[str]

    def under(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The options of a resume. Variables and denied paths add up; the rest are replaced."""
        from agentrun.options.settings import Settings
        from agentrun.options.values import OPTIONS

        named = {item.partition("=")[0] for item in given.get("env", ())}
        missing = [f"--env {name}" for name in self.withheld_variables if name not in named]
        missing += [OPTIONS[name].flag for name in self.withheld_options if name not in given]
        if missing:
            raise Rejected(
                f"the Execution ran with {', '.join(missing)}, whose value is never stored; "
                "give it again"
            )
        kept = [name for name in self.options.get("env", ()) if name not in named]
        env = {"env": [*kept, *given.get("env", ())] or None}
        return dict(Settings({}, self.options, {}).request({**given, **env}).given)


def remember(turn: Turn, name: str, given: Mapping[str, object], run: "PreparedRun") -> None:
    from agentrun.cli.work_options import anchored

    places = {"cwd": run.context.cwd, "session_dir": run.request.session_dir}
    options = anchored({**given, **places}, os.getcwd())
    env = options.pop("env", ())
    withheld = [
        option
        for option, value in options.items()
        if option not in _NOT_CARRIED
        if isinstance(value, Mapping) or run.context.redactor.value(value) != value
    ]
    kept = {n: value for n, value in options.items() if n not in (*_NOT_CARRIED, *withheld)}
    if copied := [item for item in env if "=" not in item]:
        kept["env"] = copied
    valued = [item.partition("=")[0] for item in env if "=" in item]
    write_note(turn.execution_folder / "options.json", SavedOptions(name, kept, withheld, valued))


def recall(turn: Turn) -> SavedOptions:
    if not (note := read_note(turn.execution_folder / "options.json")):
        raise Rejected(f"the options of Execution {turn.execution_id} are lost; start a new one")
    return SavedOptions(*note)


def session_of(turn: Turn) -> str | None:
    """The newest: some CLIs give a resumed session a new id."""
    own = (ref for ref in turn.refs[::-1] if (ref.type, ref.provider) == ("SessionRef", PROVIDER))
    return next((ref.native_id for ref in own), None)
