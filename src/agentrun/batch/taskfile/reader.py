"""Reads a task file, JSON Lines or TOML, into tables that know their lines. It judges no field."""

import hashlib
import json
import os
import re
import tomllib
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from agentrun._base.text import MIB, read_text
from agentrun.batch.taskfile.toml_lines import key_lines
from agentrun.errors import Rejected, nearest

MAX_BYTES = 64 * MIB
_JSON_NAMES = (".jsonl", ".ndjson", ".json")
_JSON_START = re.compile(r"\s*(\{|\[\s*\{)")
_ONE_A_LINE = "write each task as one JSON object on one line"


class Table(NamedTuple):
    fields: Mapping[str, Any]
    #: Where a field is, or for None the table itself, in words for an error.
    place: Callable[[str | None], str]


class TaskFile:
    def __init__(self, path: str) -> None:
        self.name = "stdin" if path == "-" else path
        self._text = read_text("/dev/stdin" if path == "-" else path, "the task file", MAX_BYTES)
        on_disk = path != "-" and os.path.isfile(path)
        #: Where its relative paths start.
        self.folder = os.path.dirname(os.path.abspath(path)) if on_disk else os.getcwd()
        #: What makes it the same file. A pipe has only its content.
        self.identity = os.path.realpath(path) if on_disk else self._digest()
        self.defaults = Table({}, lambda _: self.name)
        suffix = os.path.splitext(path)[1].lower()
        is_json = suffix in _JSON_NAMES or (suffix != ".toml" and _JSON_START.match(self._text))
        #: To be read once.
        self.tasks = self._json_lines() if is_json else self._toml()

    def _digest(self) -> str:
        return hashlib.sha256(ascii((self.folder, self._text)).encode()).hexdigest()

    def _json_lines(self) -> Iterator[Table]:
        # Not `splitlines`: U+2028 may stand in a string.
        lines, self._text = self._text.split("\n"), ""
        for number, line in enumerate(lines, 1):
            if line := line.lstrip("\ufeff").strip():  # files that were joined have several BOMs
                yield _json_table(line, f"{self.name}, line {number}")

    def _toml(self) -> Iterator[Table]:
        text, self._text = self._text, ""
        try:
            document = tomllib.loads(text)
        except RecursionError:
            raise Rejected(f"{self.name} nests too deeply; flatten it") from None
        except ValueError as error:
            cause, _, at = str(error).removesuffix(")").rpartition(" (at ")
            last = text.rstrip().count("\n") + 1
            at = at if at.startswith("line") else f"line {last}"
            fix = "in double quotes, write \\ as \\\\" if "\\" in cause else "correct it"
            if found := re.fullmatch(r"line (\d+), column (\d+)", at):
                fix = _lookalike(text.split("\n")[int(found[1]) - 1], int(found[2])) or fix
            raise Rejected(f"{self.name}, {at}: not valid TOML: {cause or error}; {fix}") from None
        lines = cache(lambda: key_lines(text))

        def place(*path: str | int | None) -> str:
            known = (lines().get(path[:length]) for length in range(len(path), 0, -1))  # type: ignore[arg-type]  # a path with None is not found
            return f"{self.name}, line {next(filter(None, known), 1)}"

        def table(fields: object, *path: str | int) -> Table:
            if not isinstance(fields, dict):
                header = "[defaults]" if path == ("defaults",) else "[[task]]"
                raise Rejected(f"{place(*path)}: `{path[0]}` is no table; write {header}")
            return Table(fields, lambda field: place(*path, field))

        for key in (key for key in document if key not in ("defaults", "task")):
            raise Rejected(
                f"{place(key)}: unknown key `{key}`{nearest(key.lower(), ('defaults', 'task'))}; "
                "put each field under [defaults] or [[task]]"
            )
        self.defaults = table(document.get("defaults", {}), "defaults")
        if not isinstance(tasks := document.get("task", []), list):
            raise Rejected(f"{place('task')}: `task` is no list; write [[task]] above each task")
        return (table(fields, "task", index) for index, fields in enumerate(tasks))


def _lookalike(line: str, column: int) -> str | None:
    """The fix for a curly quote or a no-break space, which the eye does not find."""
    found = line[column - 1 : column]
    if found.isascii():
        return None
    return f"retype the {unicodedata.name(found, 'character').lower()} there in plain ASCII"


def _json_table(line: str, place: str) -> Table:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in pairs:
            if name in found:
                raise Rejected(f"{place}: `{name:.60}` is there twice; keep one, or make a list")
            found[name] = value
        return found

    try:
        fields = json.loads(line, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        cause = f"not valid JSON: {error.msg.removesuffix(' at')}"
        fix = "write \\ as \\\\" if "escape" in cause else _ONE_A_LINE
        fix = _lookalike(line, error.colno) or fix
        raise Rejected(f"{place}, column {error.colno}: {cause}; {fix}") from None
    except (RecursionError, ValueError):
        raise Rejected(f"{place}: a value is too deep or too long; shorten it") from None
    if not isinstance(fields, dict):
        raise Rejected(f"{place}: this is no JSON object; {_ONE_A_LINE}")
    return Table(fields, lambda _: place)
