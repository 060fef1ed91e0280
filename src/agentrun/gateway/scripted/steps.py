"""A script and its steps. Field names are the keys of a script file. Imported before the spawn."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any, Literal

from agentrun._base.usage import Counts
from agentrun._base.valueclass import valueclass

#: The default usage of a call. The numbers all differ, so that tests notice a mix-up.
USAGE = Counts(input_tokens=120, output_tokens=30, cache_read_tokens=400, cache_write_tokens=50)

Ending = Literal["cut", "error", "length"]
ENDINGS: tuple[Ending, ...] = ("cut", "length", "error")


@valueclass(kw_only=True)
class Billing:
    """The model and usage that an answer reports. The model defaults to the script's."""

    model: str | None = None
    usage: Counts = USAGE


@valueclass()
class RunCommand(Billing):
    run: str


@valueclass()
class Write(Billing):
    write: str
    content: str


@valueclass()
class UseTool(Billing):
    tool: str
    input: Mapping[str, Any] | str = field(default_factory=dict)


@valueclass()
class Subagent(Billing):
    subagent: str
    steps: "tuple[Step, ...]" = ()


@valueclass()
class Wait:
    wait: float


@valueclass()
class Fail:
    """An HTTP error, for the first `times` requests or else for all."""

    fail: int
    retry_after: float | None = None
    code: str | None = None
    times: int | None = None


@valueclass()
class Say(Billing):
    """A text answer. It may end badly, for the first `times` requests or else for all."""

    say: str = "This answer does not come to its end."
    cut: bool = False
    length: bool = False
    error: bool = False
    times: int | None = None

    @property
    def end(self) -> Ending | None:
        return next((ending for ending in ENDINGS if getattr(self, ending)), None)


Action = RunCommand | Write | UseTool | Subagent
Step = Action | Wait | Fail | Say


@valueclass()
class Script:
    steps: tuple[Step, ...]
    #: The model to answer as. The default is the requested one.
    model: str | None = None
    #: The folder that it was recorded in. Loading replaces that path with the run's own.
    cwd: str | None = None
