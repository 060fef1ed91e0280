"""Checks the keys and values of one object in a script, with pydantic."""

import json
from collections.abc import Callable
from dataclasses import MISSING, fields
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, create_model

from agentrun.errors import Rejected, nearest
from agentrun.gateway.scripted.steps import ENDINGS
from agentrun.plugin import count, number


def _type(kind: Any, advice: str, valid: Callable[[Any], object] = lambda value: True) -> Any:
    def validate(value: object) -> object:
        if not valid(value):
            raise ValueError
        return value

    return Annotated[kind, AfterValidator(validate), Field(description=advice)]


def _is_json(value: object) -> bool:
    """TOML has dates and infinities, which a tool call cannot contain."""
    try:
        return bool(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError):
        return False


_LINE = _type(str, "one line of text", lambda line: line.strip() and not {*line} & {*"\r\n\0"})
_SECONDS = _type(float, "a number of seconds, 0 or more", lambda n: number(n) is not None)
_TOKENS = _type(int, "a whole number, 0 or more", lambda n: count(n) is not None)
_TYPES = {
    **dict.fromkeys(("run", "subagent"), _type(str, "text that is not blank", str.strip)),
    **dict.fromkeys(("write", "tool", "model", "code"), _LINE),
    **dict.fromkeys(("say", "content"), _type(str, "text in quotes")),
    **dict.fromkeys(("wait", "retry_after"), _SECONDS),
    **dict.fromkeys(ENDINGS, _type(bool, "true or false")),
    **{f"{kind}_tokens": _TOKENS for kind in ("input", "output", "cache_read", "cache_write")},
    "cwd": _type(str, "an absolute path", lambda path: path.startswith("/")),
    "steps": _type(list, "a list of steps"),
    "input": _type(dict | str, "an object or text", _is_json),
    "usage": _type(dict, 'an object such as {"input_tokens": 10}'),
    "fail": _type(int, "an HTTP status from 400 to 599", lambda status: 400 <= status <= 599),
    "times": _type(int, "a whole number, 1 or more", count),
}
KEYS = frozenset(_TYPES)


@cache
def _model(cls: type) -> type[BaseModel]:
    keys: dict[str, Any] = {}
    for each in fields(cls):
        if each.name in KEYS:
            required = each.default is MISSING and each.default_factory is MISSING
            keys[each.name] = (_TYPES[each.name], ... if required else None)
    return create_model(cls.__name__, __config__=ConfigDict(strict=True, extra="forbid"), **keys)


def check(cls: type, value: dict[str, Any], where: str) -> None:
    """Reject `value` unless it can fill the dataclass `cls`. The error starts with `where`."""
    keys = _model(cls).model_fields
    try:
        _model(cls).model_validate(value)
    except ValidationError as error:
        # A misspelt key explains a missing one, so it is reported first.
        first = min(error.errors(), key=lambda each: each["type"] == "missing")
        key = str(first["loc"][0] if first["loc"] else first["input"])
        if key not in keys:
            problem = f": unknown key {key!r}{nearest(key.lower(), keys)}; use {', '.join(keys)}"
        elif key in value:
            problem = f": {key!r} is {value[key]!r:.40}; make it {keys[key].description}"
        else:
            problem = f" has no {key!r}; add it, as {keys[key].description}"
        raise Rejected(where + problem) from None
