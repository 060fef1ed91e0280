"""Reads and validates a script. Errors name the step and the key."""

import re
from dataclasses import replace
from typing import Any, TypeVar

from agentrun._base.text import MIB, read_json, read_toml
from agentrun._base.usage import Counts
from agentrun.errors import Rejected, about_option, nearest
from agentrun.gateway.scripted import steps
from agentrun.gateway.scripted.steps import ENDINGS, Script, Step

__all__ = ["Script", "load_script", "parse_script"]

MAX_SCRIPT_BYTES = 8 * MIB
MAX_SUBAGENT_DEPTH = 8

_DEMO = (
    steps.RunCommand("pwd && ls | head -n 20"),
    steps.Say(
        "This is agentrun's scripted model. I listed the working directory and changed nothing."
    ),
)
_KINDS: dict[str, type[Step]] = {
    "run": steps.RunCommand,
    "write": steps.Write,
    "tool": steps.UseTool,
    "subagent": steps.Subagent,
    "wait": steps.Wait,
    "fail": steps.Fail,
    "say": steps.Say,
}
_T = TypeVar("_T")


@about_option("script")
def load_script(path: str, cwd: str | None = None) -> Script:
    """Read a JSON or TOML script. `demo` is built in, and does not load pydantic."""
    if path == "demo":
        return Script(_DEMO)
    read = read_toml if path.lower().endswith(".toml") else read_json
    value, what = read(path, "--script", MAX_SCRIPT_BYTES), f"--script {path}"
    script = parse_script(value, what)
    if cwd and (recorded := (script.cwd or "").rstrip("/")) not in ("", cwd):
        return parse_script(_moved(value, recorded, cwd), what)
    return script


def _moved(value: Any, old: str, new: str) -> Any:
    """Replace a folder's path in every text, except where it is part of another path."""
    if isinstance(value, dict):
        return {key: _moved(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_moved(item, old, new) for item in value]
    whole = rf"(?:(?<![\w.-])|(?<=\\[nt])){re.escape(old)}(?![\w-]|\.\w)"
    return re.sub(whole, lambda _: new, value) if isinstance(value, str) else value


def parse_script(value: object, what: str = "script") -> Script:
    """Validate a list of steps, or an object with such a list under `steps`."""
    if isinstance(value, list):
        value = {"steps": value}
    if not isinstance(value, dict):
        raise Rejected(f'{what} is not a script; write {{"steps": [{{"say": "Hello."}}]}}')
    return _build(Script, value, what, 0)


def _build(cls: type[_T], value: dict[str, Any], where: str, depth: int) -> _T:
    from agentrun.gateway.scripted.schema import check

    check(cls, value, where)
    value = dict(value)
    if "usage" in value:
        check(Counts, value["usage"], f"{where}, usage")
        value["usage"] = replace(steps.USAGE, **value["usage"])
    if "steps" in value:
        prefix = f"{where}." if depth else f"{where}, step "
        numbered = enumerate(value["steps"], 1)
        value["steps"] = tuple(_parse_step(step, f"{prefix}{n}", depth) for n, step in numbered)
    return cls(**value)


def _parse_step(value: object, where: str, depth: int) -> Step:
    if not isinstance(value, dict):
        raise Rejected(f'{where} is not an object; write it as in {{"run": "ls"}}')
    endings = [ending for ending in ENDINGS if value.get(ending)]
    kinds = [kind for kind in _KINDS if kind in value] or (["say"] if endings else [])
    if not kinds:
        from agentrun.gateway.scripted.schema import KEYS

        unknown = next((str(key) for key in value if key not in KEYS), None)
        cause = f"unknown key {unknown!r}{nearest(unknown.lower(), _KINDS)}" if unknown else ""
        raise Rejected(f"{where}: {cause or 'nothing to do'}; use one of {', '.join(_KINDS)}")
    if len(kinds) > 1:
        raise Rejected(f"{where} has both {kinds[0]!r} and {kinds[1]!r}; make it two steps")
    if kinds == ["subagent"] and depth == MAX_SUBAGENT_DEPTH:
        raise Rejected(f"{where}: subagents nest over {MAX_SUBAGENT_DEPTH} deep; flatten them")
    step: Step = _build(_KINDS[kinds[0]], value, where, depth + 1)
    if len(endings) > 1:
        raise Rejected(f"{where} has both {endings[0]!r} and {endings[1]!r}; keep one")
    if isinstance(step, steps.Say) and step.times and not endings:
        raise Rejected(f"{where}: 'times' counts bad endings; add one of {', '.join(ENDINGS)}")
    return step
