"""Finds the line of each key in a TOML text, which `tomllib` does not tell. The text is valid."""

import re
import tomllib
from collections.abc import Iterator

#: The keys that lead to a value. A number stands for an item of an array of tables.
KeyPath = tuple[str | int, ...]

_TOKEN = re.compile(
    r'"""(?:[^"\\]|\\.|"(?!""))*+"{3,5}'
    r"|'''.*?'{3,5}"
    r'|"(?:[^"\\]|\\.)*+"'
    r"|'[^']*'|#[^\n]*|[][{}=\n]",
    re.DOTALL,
)


def key_lines(text: str) -> dict[KeyPath, int]:
    """The first line that names each path. In an inline array it tells only where tables start."""
    lines: dict[KeyPath, int] = {}
    arrays: dict[KeyPath, int] = {}
    table: KeyPath = ()
    for line, start, inline_tables in _statements(text):
        if start.startswith("["):
            path: KeyPath = ()
            keys = _keys(start)
            if start.startswith("[[") and len(keys) == 1:
                arrays[keys] = arrays.get(keys, -1) + 1
            for key in keys:
                path += (key, arrays[(key,)]) if not path and (key,) in arrays else (key,)
            table = path
        else:
            path = table + _keys(f"{start} 0")
        for length in range(1, len(path) + 1):
            lines.setdefault(path[:length], line)
        lines |= {(*path, index): at for index, at in enumerate(inline_tables)}
    return lines


def _statements(text: str) -> Iterator[tuple[int, str, list[int]]]:
    """Each one's line, its header or its key with the `=`, and the lines of its array's tables."""
    line = first = 1
    depth = begin = 0
    start, tables = "", list[int]()
    for match in _TOKEN.finditer(f"{text}\n"):
        token = match[0]
        if token == "{" and depth == 1:
            tables.append(line)
        depth += (token in "[{") - (token in "]}")
        if token in "=]" and not (depth or start):
            start = text[begin : match.end()].strip()
        line += token.count("\n")
        if token == "\n" and not depth:
            if start:
                yield first, start, tables
            first, begin, start, tables = line, match.end(), "", []


def _keys(statement: str) -> KeyPath:
    keys: list[str] = []
    node: object = tomllib.loads(statement)
    while isinstance(node, dict) and node:
        ((key, node),) = node.items()
        keys.append(key)
    return tuple(keys)
