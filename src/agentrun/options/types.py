"""The types of option values. Each parser raises `ValueError` with what it expected."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar, cast

from agentrun._base.text import system_bytes

_T = TypeVar("_T")
_V = TypeVar("_V")
MAX_ARGUMENT_BYTES = 100_000  # Linux starts no program with a much longer argument


class ValueType(NamedTuple, Generic[_T]):
    """`_T` is what the option reads as, including when it is not set."""

    parse: Callable[[Any], Any]
    metavar: str
    #: The type of the Python keyword.
    annotation: str
    default: Any = None
    choices: tuple[str, ...] = ()
    repeats: bool = False
    #: What separates the items of a list in a variable. None: the text is one item.
    separator: str | None = ","
    #: For a path: takes a folder and one item, and makes the item absolute.
    resolve: Callable[[str, Any], Any] | None = None

    def with_default(self, default: _V) -> "ValueType[_V]":
        return cast(ValueType[_V], self._replace(default=default))


def _string(value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError("text")
    # JSON can spell a lone surrogate. Those that stand for a file name's bytes are allowed.
    if not value.isascii() and re.search("[\ud800-\udc7f\udd00-\udfff]", value):
        raise ValueError("text without half a character")
    return value


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("text that is not blank")
    return _string(value)


def _short_text(value: object) -> str:
    if len((text := _text(value)).encode(errors="replace")) > MAX_ARGUMENT_BYTES:
        raise ValueError(f"text of at most {MAX_ARGUMENT_BYTES:,} bytes")
    return text


def _name(value: object) -> str:
    """A name may become an argument of a CLI, so it must not look like a flag."""
    if not isinstance(value, str) or not value.isprintable() or value.strip()[:1] in ("", "-"):
        raise ValueError("a name that does not start with -")
    return _short_text(value.strip())


def _path(value: object) -> str:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(path, str) or not path or "\0" in path:
        raise ValueError("a path")
    return os.path.expanduser(os.fsdecode(system_bytes(_string(path))))


def _switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def _price(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"\S+=(\d{1,9}(\.\d+)?(/(?=.)|$)){4}", value):
        raise ValueError("MODEL=INPUT/OUTPUT/CACHE_READ/CACHE_WRITE, as in my-model=3/15/0.3/3.75")
    return value


def _size(value: object) -> int:
    from agentrun._base.resources import parse_size

    return parse_size(value)


def _variables(value: object) -> Any:
    if isinstance(value, Mapping):
        value = [name if item is None else f"{name}={item}" for name, item in value.items()]
    return list_of(TEXT).parse(value)


def _unless_url(folder: str, repo: str) -> str:
    """As for git, `host:path` is a URL unless a folder has that name."""
    path = os.path.join(folder, repo)
    return repo if re.match("[^/:]+:", repo) and not os.path.isdir(path) else path


def number(least: float | None = None, most: float | None = None) -> ValueType[float | None]:
    """A finite number above 0, or else one in this range."""

    def parse(value: Any) -> float:
        try:
            parsed = float("nan") if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            parsed = float("nan")
        if least is None or most is None:
            if not 0 < parsed < float("inf"):
                raise ValueError("a number above 0")
        elif not least <= parsed <= most:
            raise ValueError(f"a number from {least:,g} to {most:,g}")
        return parsed

    return ValueType(parse, "SECONDS", "float")


def integer(least: int = 1, most: int | None = None) -> ValueType[int | None]:
    def parse(value: object) -> int:
        if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 19:
            value = int(value)
        if type(value) is not int or value < least or (most is not None and value > most):
            bounds = f"from {least} to {most:,}" if most else f"above {least - 1}"
            raise ValueError(f"a whole number {bounds}")
        return value

    return ValueType(parse, "N", "int")


def choice(*choices: str) -> ValueType[str | None]:
    def parse(value: object) -> object:
        if value not in choices:
            raise ValueError("one of " + ", ".join(choices))
        return value

    literals = ", ".join(f'"{each}"' for each in choices)
    return ValueType(parse, "|".join(choices), f"Literal[{literals}]", choices=choices)


def list_of(item: ValueType[_V | None]) -> ValueType[tuple[_V, ...]]:
    """The flag repeats. One value stands for a list of one."""

    def parse(value: object) -> tuple[object, ...]:
        return tuple(map(item.parse, value if isinstance(value, list | tuple) else [value]))

    annotation = f"Sequence[{item.annotation}]"
    listed = item._replace(parse=parse, annotation=annotation, default=(), repeats=True)
    return cast(ValueType[tuple[_V, ...]], listed)


SWITCH = ValueType[bool](_switch, "", "bool", default=False)
TEXT = ValueType[str | None](_text, "TEXT", "str")
NAME = ValueType[str | None](_name, "NAME", "str")
ARGUMENT = ValueType[str | None](_string, "ARG", "str")
PRICE = ValueType[str | None](_price, "MODEL=IN/OUT/READ/WRITE", "str")
PATTERN = ValueType[str | None](_short_text, "PATTERN", "str")
SHELL_COMMAND = ValueType[str | None](_short_text, "COMMAND", "str", separator=None)
SHORT_TEXT = ValueType[str | None](_short_text, "TEXT", "str")
SECONDS = number()
DOLLARS = number()._replace(metavar="USD")
SIZE = ValueType[int | None](_size, "SIZE", "int | str")
PATH = ValueType[str | None](_path, "PATH", "Path", separator=os.pathsep, resolve=os.path.join)
FILE = PATH._replace(metavar="FILE")
FOLDER = PATH._replace(metavar="DIR")
FOLDER_OR_URL = FOLDER._replace(resolve=_unless_url)
PATH_IN_REPO = PATH._replace(resolve=None)
SCRIPT = FILE._replace(resolve=lambda at, name: name if name == "demo" else os.path.join(at, name))
JSON_OR_FILE = ValueType[str | Mapping[str, Any] | None](
    lambda value: value if isinstance(value, Mapping) else _path(value),
    "FILE",
    "Path | Mapping[str, Any]",
    resolve=lambda folder, value: os.path.join(folder, value) if isinstance(value, str) else value,
)
VARIABLES = list_of(TEXT)._replace(
    parse=_variables, metavar="NAME[=VALUE]", annotation="Sequence[str] | Mapping[str, str | None]"
)
