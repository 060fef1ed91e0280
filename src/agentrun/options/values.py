"""Every option, declared once. The flags, the settings and the Python API are made from this."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any, Generic, Literal, TypeVar, cast, overload

from agentrun._base.text import system_bytes
from agentrun.errors import Rejected, nearest

_T = TypeVar("_T")
Group = Literal["task", "model", "limits", "sandbox", "network", "environment", "output"]


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError("text that is not blank")
    return value


def _word(value: object) -> str:
    """A value that becomes one argument of a CLI, where it must not pass for a flag."""
    if not isinstance(value, str) or not value.isprintable() or value.strip()[:1] in ("", "-"):
        raise ValueError("a name that does not start with -")
    return value.strip()


def _argument(value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError("text")
    return value


def _path(value: object) -> str:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(path, str) or not path or "\0" in path:
        raise ValueError("a path")
    return os.path.expanduser(os.fsdecode(system_bytes(path)))


def _json_or_path(value: object) -> str | Mapping[str, Any]:
    return value if isinstance(value, Mapping) else _path(value)


def _switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def _amount(value: Any) -> float:
    try:
        if not isinstance(value, bool) and 0 < float(value) < float("inf"):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError("a number above 0")


def _whole(value: Any) -> int:
    if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 19:
        value = int(value)
    if type(value) is not int or value < 1:
        raise ValueError("a whole number above 0")
    return value


def _price(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"\S+=(\d{1,9}(\.\d+)?(/(?=.)|$)){4}", value):
        raise ValueError("MODEL=INPUT/OUTPUT/CACHE_READ/CACHE_WRITE, as in my-model=3/15/0.3/3.75")
    return value


class Option(Generic[_T]):
    """One option. On a `Request` it reads as its value."""

    name: str

    def __init__(
        self,
        group: Group,
        metavar: str,
        read: Callable[[Any], object],
        help: str,
        *,
        default: object = None,
        repeats: bool = False,
        choices: tuple[str, ...] = (),
        setting: bool = True,
    ) -> None:
        self.group, self.metavar, self.help, self.choices = group, metavar, help, choices
        self.repeats = repeats
        #: Whether a variable or the config file may set it. What names one run's task may not.
        self.setting = setting
        self.is_switch = read is _switch
        self.is_path = read in (_path, _json_or_path)
        self.default = () if repeats else False if self.is_switch else default
        self._read = read

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, request: None, owner: type) -> "Option[_T]": ...
    @overload
    def __get__(self, request: "Options", owner: type) -> _T: ...
    def __get__(self, request: "Options | None", owner: type) -> "_T | Option[_T]":
        return self if request is None else cast(_T, request.given.get(self.name, self.default))

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    def check(self, value: object, where: str | None = None) -> object:
        """The value in its one form. `where` names its source in an error."""
        if self.name == "env" and isinstance(value, Mapping):
            value = [key if item is None else f"{key}={item}" for key, item in value.items()]
        try:
            if self.choices and value not in self.choices:
                raise ValueError("one of " + ", ".join(self.choices))
            if not self.repeats:
                return self._read(value)
            return tuple(map(self._read, value if isinstance(value, list | tuple) else [value]))
        except ValueError as wanted:
            shown = "" if self.name in ("env", "base_url") else f", not {value!r:.60}"
            raise Rejected(f"{where or self.flag} takes {wanted}{shown}; correct it") from None

    def relative_to(self, folder: str, value: object) -> object:
        """A checked value from a file in that folder, with its paths made absolute."""
        if isinstance(value, tuple):
            return tuple(self.relative_to(folder, item) for item in value)
        if self.is_path and isinstance(value, str) and (self.name, value) != ("script", "demo"):
            return os.path.join(folder, value)
        return value


Maybe = Option[str | None]
Many = Option[tuple[str, ...]]
Switch = Option[bool]
Amount = Option[float | None]
Whole = Option[int | None]
Document = Option[str | Mapping[str, Any] | None]


class Options:
    """The options of one run or command, each checked. None stands for an option not given."""

    # fmt: off
    cwd = Option[str]("task", "DIR", _path, "the agent's folder (default: .)", default=".",
                      setting=False)
    image = Many("task", "FILE", _path, "attach a PNG, JPEG, GIF or WebP image", repeats=True,
                 setting=False)
    append_system_prompt = Maybe("task", "TEXT", _text, "add to the CLI's system prompt")
    repo_instructions = Switch("task", "", _switch, "let the CLI read AGENTS.md and the like")
    no_subagents = Switch("task", "", _switch, "take the CLI's subagent tools away")
    mcp_config = Document("task", "FILE", _json_or_path, "MCP servers, as {\"mcpServers\": {...}}")
    output_schema = Document("task", "FILE", _json_or_path, "a JSON Schema for the answer")
    session_dir = Maybe("task", "DIR", _path, "save the session here")
    resume = Maybe("task", "ID", _word, "continue a saved session", setting=False)
    work = Maybe("task", "ID", _word, "record the run in this Work of the ledger", setting=False)
    args = Many("task", "ARG", _argument, "arguments for the CLI itself", repeats=True)

    model = Maybe("model", "MODEL", _word, "default, or auto: the CLI's choice")
    effort = Maybe("model", "EFFORT", _word, "how hard it thinks, in the CLI's own terms")
    auth = Option[str]("model", "", _word, "a key, the CLI's login, or (auto) a key if any",
                       default="auto", choices=("auto", "key", "login"))
    base_url = Maybe("model", "URL", _word, "where model calls go, as the provider's SDK takes it")
    script = Maybe("model", "FILE", _path, "the scripted model answers; `demo` is built in")

    timeout = Amount("limits", "SECONDS", _amount, "stop after this long")
    idle_timeout = Amount("limits", "SECONDS", _amount, "stop when nothing happens for this long")
    max_turns = Whole("limits", "N", _whole, "model calls of the main agent")
    max_tokens = Whole("limits", "N", _whole, "tokens of all kinds, in all calls")
    max_cost = Amount("limits", "USD", _amount, "the price of all calls")
    price = Many("limits", "MODEL=IN/OUT/READ/WRITE", _price,
                 "for --max-cost: dollars per million tokens, cache last", repeats=True)

    sandbox = Option[str]("sandbox", "", _word, "on (default); relax goes on where none starts",
                          default="on", choices=("on", "relax", "off"))
    allow_write = Many("sandbox", "PATH", _path, "make this writable too", repeats=True)
    allow_read = Many("sandbox", "PATH", _path, "show a hidden or denied path", repeats=True)
    deny_read = Many("sandbox", "PATH", _path, "make this unreadable", repeats=True)
    no_default_deny_read = Switch("sandbox", "", _switch, "leave ~/.ssh and the like readable")

    network = Maybe("network", "", _word, "none (default) reaches the model only",
                    choices=("none", "full", "custom"))
    allow_host = Many("network", "HOST[:PORT]", _word,
                      "a name, address, *.domain, or @pypi @npm @crates @go @github", repeats=True)

    path = Many("environment", "DIR", _path, "put this first on the agent's PATH", repeats=True)
    env = Many("environment", "NAME[=VALUE]", _text, "set a variable, or copy yours", repeats=True)
    env_file = Many("environment", "FILE", _path, "set the variables in this file", repeats=True)
    inherit_env = Switch("environment", "", _switch, "pass all your variables but model keys")
    config = Maybe("environment", "FILE", _path, "read settings from this file", setting=False)

    format = Maybe("output", "", _word, "default: rich on a terminal, else jsonl",
                   choices=("rich", "text", "jsonl"))
    raw = Maybe("output", "FILE", _path, "save each line that the CLI prints", setting=False)
    debug = Switch("output", "", _switch, "explain on stderr, and keep the temp dirs")
    # fmt: on

    def __init__(self, options: Mapping[str, object]) -> None:
        for name in options.keys() - OPTIONS.keys():
            raise Rejected(f"unknown option {name!r}{nearest(name, OPTIONS)}; correct or remove it")
        #: The options that were set, by name.
        self.given: Mapping[str, Any] = {
            name: OPTIONS[name].check(value) for name, value in options.items() if value is not None
        }


OPTIONS: Mapping[str, Option[Any]] = {
    name: option for name, option in vars(Options).items() if isinstance(option, Option)
}
#: The options that a plain command takes.
EXEC_OPTIONS = (
    "cwd",
    "timeout",
    *(n for n, o in OPTIONS.items() if o.group in ("sandbox", "network", "environment")),
    "debug",
)
