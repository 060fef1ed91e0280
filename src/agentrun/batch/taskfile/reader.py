"""Reads a task file, JSON Lines or TOML, into tables. It validates no field."""

import hashlib
import io
import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from agentrun._base.text import MIB, lookalike_fix, parse_toml, read_text
from agentrun.errors import Rejected, nearest

MAX_BYTES = 64 * MIB
_JSON_NAMES = (".jsonl", ".ndjson", ".json")
_JSON_START = re.compile(r"\s*(\{|\[\s*\{)")
_ONE_A_LINE = "write each task as one JSON object on one line"


class Table(NamedTuple):
    fields: Mapping[str, Any]
    #: Where it is, for errors: a line of JSON Lines, or a task of a TOML file.
    place: str


class TaskFile:
    def __init__(self, path: str) -> None:
        self.name = "stdin" if path == "-" else path
        text = read_text("/dev/stdin" if path == "-" else path, "the task file", MAX_BYTES)
        self._text = io.StringIO(text, newline=None).read()
        on_disk = path != "-" and os.path.isfile(path)
        #: Where its relative paths start.
        self.folder = os.path.dirname(os.path.abspath(path)) if on_disk else os.getcwd()
        #: Identifies the file: its path or, for a pipe, its content.
        self.identity = os.path.realpath(path) if on_disk else self._digest()
        self.defaults = Table({}, self.name)
        suffix = os.path.splitext(path)[1].lower()
        is_json = suffix in _JSON_NAMES or (suffix != ".toml" and _JSON_START.match(self._text))
        #: To be read once.
        self.tasks = self._json_lines() if is_json else self._toml()

    def _digest(self) -> str:
        return hashlib.sha256(ascii((self.folder, self._text)).encode()).hexdigest()

    def _json_lines(self) -> Iterator[Table]:
        # Not `splitlines`: U+2028 may appear in a string.
        lines, self._text = self._text.split("\n"), ""
        for number, line in enumerate(lines, 1):
            if line := line.lstrip("\ufeff").strip():  # files that were joined have several BOMs
                yield _json_table(line, f"{self.name}, line {number}")

    def _toml(self) -> Iterator[Table]:
        text, self._text = self._text, ""
        document = parse_toml(text, self.name)
        for key in (key for key in document if key not in ("defaults", "task")):
            hint = nearest(key.lower(), ("defaults", "task"))
            fix = "put each field under [defaults] or [[task]]"
            raise Rejected(f"{self.name}: unknown key `{key}`{hint}", fix=fix)
        defaults, tasks = document.get("defaults", {}), document.get("task", [])
        if not isinstance(defaults, dict):
            raise Rejected(f"{self.name}: `defaults` is not a table", fix="write [defaults]")
        if not (isinstance(tasks, list) and all(isinstance(task, dict) for task in tasks)):
            fix = "write [[task]] above each task"
            raise Rejected(f"{self.name}: `task` is not a list of tables", fix=fix)
        self.defaults = Table(defaults, f"{self.name}, [defaults]")
        names = (f" ({task['id']!r:.60})" if "id" in task else "" for task in tasks)
        places = (f"{self.name}, task {number}{name}" for number, name in enumerate(names, 1))
        return map(Table, tasks, places)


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
        fix = "write \\ as \\\\" if line[error.pos :][:1] == "\\" else _ONE_A_LINE
        fix = lookalike_fix(line[error.pos :][:1]) or fix
        raise Rejected(f"{place}, column {error.colno}: {cause}; {fix}") from None
    except (RecursionError, ValueError):
        raise Rejected(f"{place}: a value is too deep or too long; shorten it") from None
    if not isinstance(fields, dict):
        raise Rejected(f"{place}: this is not a JSON object; {_ONE_A_LINE}")
    return Table(fields, place)
