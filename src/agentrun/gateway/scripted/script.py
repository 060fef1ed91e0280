"""A script for the scripted model, read and checked. Imported before the spawn, so it is light."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal

from agentrun._base.text import MIB, read_json, read_toml
from agentrun._base.usage import Counts
from agentrun._base.valueclass import valueclass
from agentrun.errors import Rejected, about_option, nearest
from agentrun.plugin import count, number

MAX_SCRIPT_BYTES = 8 * MIB
MAX_SUBAGENT_DEPTH = 8

#: What a call uses where its step does not say. No two are equal, so that a mix-up shows.
USAGE = Counts(input_tokens=120, output_tokens=30, cache_read_tokens=400, cache_write_tokens=50)

Ending = Literal["cut", "error", "length"]


@valueclass()
class Billing:
    """What an answer says of itself."""

    usage: Counts = USAGE
    #: None: the script's.
    model: str | None = None


@valueclass()
class RunCommand:
    command: str
    billing: Billing = Billing()


@valueclass()
class Write:
    path: str
    content: str
    billing: Billing = Billing()


@valueclass()
class UseTool:
    name: str
    input: Mapping[str, Any] | str
    billing: Billing = Billing()


@valueclass()
class Subagent:
    prompt: str
    steps: "tuple[Step, ...]"
    billing: Billing = Billing()


@valueclass()
class Wait:
    seconds: float


@valueclass()
class Fail:
    status: int
    retry_after: float | None = None
    code: str | None = None
    #: None: every time.
    times: int | None = None


@valueclass()
class Say:
    text: str
    billing: Billing = Billing()
    #: How the answer goes wrong, the first `times` times that it is given (None: every time).
    end: Ending | None = None
    times: int | None = None


Action = RunCommand | Write | UseTool | Subagent
Step = Action | Wait | Fail | Say


@valueclass()
class Script:
    steps: tuple[Step, ...]
    #: The model to answer as. None: the one that was asked for.
    model: str | None = None


@about_option("script")
def load_script(name_or_path: str) -> Script:
    """The script in a JSON or TOML file, or the one in the package for `demo`."""
    path = name_or_path
    if path == "demo":
        path = os.path.join(os.path.dirname(__file__), "demo.json")
    read = read_toml if path.lower().endswith(".toml") else read_json
    return parse_script(read(path, "--script", MAX_SCRIPT_BYTES), f"--script {name_or_path}")


def parse_script(value: object, what: str = "script") -> Script:
    """A script from plain values: a list of steps, or an object that holds one."""
    if isinstance(value, list):
        value = {"steps": value}
    if not isinstance(value, dict):
        raise Rejected(f'{what} is not a script; write {{"steps": [{{"say": "Hello."}}]}}')
    _check(value, ("steps", "model"), what)
    if "steps" not in value:
        raise Rejected(f"{what} has no 'steps'; add a list of them")
    return Script(_steps(value["steps"], f"{what}, step ", 0), value.get("model"))


#: Each kind of step, and the keys that may stand beside it.
_KINDS = {
    "run": ("model", "usage"),
    "write": ("content", "model", "usage"),
    "tool": ("input", "model", "usage"),
    "subagent": ("steps", "model", "usage"),
    "wait": (),
    "fail": ("retry_after", "code", "times"),
    "say": ("cut", "length", "error", "times", "model", "usage"),
}
_ENDINGS: tuple[Ending, ...] = ("cut", "length", "error")
_UNFINISHED = "This answer does not come to its end."
_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")

_Rule = tuple[Callable[[Any], object], str]
_TEXT: _Rule = (lambda value: isinstance(value, str), "text in quotes")
_WORDS: _Rule = (lambda value: isinstance(value, str) and value.strip(), "text that is not blank")
_LINE: _Rule = (
    lambda value: isinstance(value, str) and value.strip() and not re.search("[\r\n\0]", value),
    "one line of text",
)
_SECONDS: _Rule = (lambda value: number(value) is not None, "a number of seconds, 0 or more")
_RULES: dict[str, _Rule] = {
    **dict.fromkeys(("run", "subagent"), _WORDS),
    **dict.fromkeys(("write", "tool", "model", "code"), _LINE),
    **dict.fromkeys(("say", "content"), _TEXT),
    **dict.fromkeys(("wait", "retry_after"), _SECONDS),
    **dict.fromkeys(_TOKENS, (lambda value: count(value) is not None, "a whole number, 0 or more")),
    "steps": (lambda value: isinstance(value, list), "a list of steps"),
    "input": (lambda value: isinstance(value, dict | str) and _is_json(value), "an object or text"),
    "usage": (lambda value: isinstance(value, dict), 'an object such as {"input_tokens": 10}'),
    "fail": (lambda value: 400 <= (count(value) or 0) <= 599, "an HTTP status from 400 to 599"),
    "times": (count, "a whole number, 1 or more"),
    **dict.fromkeys(_ENDINGS, (lambda value: isinstance(value, bool), "true or false")),
}


def _steps(values: list[object], where: str, depth: int) -> tuple[Step, ...]:
    return tuple(_step(value, f"{where}{n}", depth) for n, value in enumerate(values, 1))


def _step(value: Any, where: str, depth: int) -> Step:
    kind = _kind(value, where)
    _check(value, (kind, *_KINDS[kind]), where)
    _check(value.get("usage", {}), _TOKENS, f"{where}, usage")
    billing = Billing(Counts(**{**vars(USAGE), **value.get("usage", {})}), value.get("model"))
    match kind:
        case "run":
            return RunCommand(value["run"], billing)
        case "write" if "content" not in value:
            raise Rejected(f"{where}: 'write' has no 'content'; add the file's text")
        case "write":
            return Write(value["write"], value["content"], billing)
        case "tool":
            return UseTool(value["tool"], value.get("input", {}), billing)
        case "subagent" if depth == MAX_SUBAGENT_DEPTH:
            raise Rejected(f"{where}: subagents nest over {MAX_SUBAGENT_DEPTH} deep; flatten them")
        case "subagent":
            steps = _steps(value.get("steps", []), f"{where}.", depth + 1)
            return Subagent(value["subagent"], steps, billing)
        case "wait":
            return Wait(value["wait"])
        case "fail":
            retry_after = value.get("retry_after")
            return Fail(value["fail"], retry_after, value.get("code"), value.get("times"))
    return _say(value, where, billing)


def _say(value: Mapping[str, Any], where: str, billing: Billing) -> Say:
    ends = [ending for ending in _ENDINGS if value.get(ending)]
    if len(ends) > 1:
        raise Rejected(f"{where} has both {ends[0]!r} and {ends[1]!r}; keep one")
    if "times" in value and not ends:
        raise Rejected(f"{where}: 'times' counts bad endings; add one of {', '.join(_ENDINGS)}")
    return Say(
        value.get("say", _UNFINISHED), billing, ends[0] if ends else None, value.get("times")
    )


def _kind(value: object, where: str) -> str:
    if not isinstance(value, dict):
        raise Rejected(f'{where} is not an object; write it as in {{"run": "ls"}}')
    kinds = [kind for kind in _KINDS if kind in value]
    if len(kinds) > 1:
        raise Rejected(f"{where} has both {kinds[0]!r} and {kinds[1]!r}; make it two steps")
    if not kinds and any(value.get(ending) for ending in _ENDINGS):
        return "say"
    if not kinds:
        unknown = next((str(key) for key in value if key not in _RULES), None)
        cause = f"unknown key {unknown!r}{nearest(unknown.lower(), _KINDS)}" if unknown else ""
        raise Rejected(f"{where}: {cause or 'nothing to do'}; use one of {', '.join(_KINDS)}")
    return kinds[0]


def _check(values: Mapping[str, object], keys: Collection[str], where: str) -> None:
    for key, value in values.items():
        if key not in keys:
            hint = nearest(str(key).lower(), keys)
            raise Rejected(f"{where}: unknown key {key!r}{hint}; use {', '.join(keys)}")
        valid, wanted = _RULES[key]
        if not valid(value):
            raise Rejected(f"{where}: {key!r} is {value!r:.40}; make it {wanted}")


def _is_json(value: object) -> bool:
    """TOML has dates and infinities, which no tool call can carry."""
    import json

    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True
