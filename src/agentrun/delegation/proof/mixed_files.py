"""Separates the test part of a file that also contains code or build settings. Pure."""

import difflib
import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from agentrun.delegation.proof.check_scripts import Read

#: A larger file is not searched for a test part.
MAX_BYTES = 1 << 20

_KeyPath = tuple[str, ...]
_TEST_KEYS = {
    "package.json": """
        scripts/test scripts/pretest scripts/posttest jest jest-junit mocha ava vitest tap c8 nyc
        jasmine eslintConfig eslintIgnore
    """,
    "pyproject.toml": """
        tool/pytest tool/coverage tool/tox tool/nox tool/ruff tool/mypy tool/pyright tool/pylint
        tool/flake8 tool/hatch/envs tool/pdm/scripts tool/poe tool/taskipy
        project/entry-points/pytest11 tool/poetry/plugins/pytest11
    """,
    "Cargo.toml": """
        test profile/test lints package/autotests lib/test lib/doctest lib/harness
        workspace/default-members
    """,
}
#: Where the test part of a text file starts. With `{`, it ends at the matching brace.
_INI = r"(?ms)^\[(tool:pytest|coverage:|flake8|mypy|tox:|testenv|aliases|nosetests).*?(?=^\[|\Z)"
_RUST = (
    r"#!?\[(cfg\((all\()?test\b.*\)|(\w+::)?test|ignore.*|should_panic.*)\](\s*#\[.*\])*[^{;]*[{;]"
)
_GRADLE = r"(?m)^[ \t]*(tasks\.)?(test(ing)?\b|(named|withType|getByName)\W+[tT]est\b)[^{\n]*\{?"
_MAVEN = (
    r"(?s)<plugin>((?!</plugin>).)*?(surefire|failsafe).*?</plugin>"
    r"|<(skipTests|skipITs|maven\.test\.[\w.]+|testSourceDirectory|testFailureIgnore)>[^<]*<[^>]*>"
)
_TEST_TEXT = {
    "setup.cfg": _INI,
    "build.gradle": _GRADLE,
    "build.gradle.kts": _GRADLE,
    "pom.xml": _MAVEN,
    ".rs": _RUST,
}
_BRACE_OR_LITERAL = re.compile(
    r"""[{}]|//[^\n]*|/\*.*?\*/|\br(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL
)


class Mixed(NamedTuple):
    tests_changed: bool
    code_changed: bool
    #: The new content with the base's test part, and the base's content with the new test part.
    without_tests: bytes = b""
    without_code: bytes = b""


def split_file(
    path: str, read_base: Read, read_new: Read, scripts: Collection[str]
) -> Mixed | None:
    """None for a file of a kind that has no test part. `scripts` are those that a check runs."""
    name = posixpath.basename(path)
    pattern = _TEST_TEXT.get(name) or _TEST_TEXT.get(posixpath.splitext(name)[1])
    if not (pattern or name in _TEST_KEYS):
        return None
    before, after = read_base(path) or b"", read_new(path) or b""
    if pattern:
        if max(len(before), len(after)) > MAX_BYTES or (
            pattern is _RUST and not (before and after)
        ):
            return None
        return _split_text(before, after, pattern)
    keys = [tuple(key.split("/")) for key in _TEST_KEYS[name].split()]
    try:
        if name.endswith(".json"):
            keys += (("scripts", script) for script in scripts)
            return _split_data(before or b"{}", after or b"{}", keys, json.loads, _dump_json)
        import tomli_w

        return _split_data(before, after, keys, tomllib.loads, tomli_w.dumps)
    except (ValueError, TypeError, RecursionError):  # what a runner makes of it is not known
        return Mixed(tests_changed=True, code_changed=False)


def _dump_json(value: Any) -> str:
    return json.dumps(value, indent=2)


def _split_data(
    before: bytes,
    after: bytes,
    keys: Sequence[_KeyPath],
    load: Callable[[str], Any],
    dump: Callable[[Any], str],
) -> Mixed:
    base, new = (load(data.decode("utf-8-sig")) for data in (before, after))
    without_tests, without_code = new, base
    for key in keys:
        without_tests = _with_value(without_tests, key, base)
        without_code = _with_value(without_code, key, new)
    changed = (without_tests != new, without_tests != base)
    return Mixed(*changed, dump(without_tests).encode(), dump(without_code).encode())


def _with_value(table: Any, key: _KeyPath, source: Any) -> Any:
    """A copy of the table whose value at this key is the source's, or is absent as it is there."""
    if not (isinstance(table, dict) and isinstance(source, dict)):
        raise TypeError
    first, rest = key[0], key[1:]
    value = _with_value(table.get(first, {}), rest, source.get(first, {})) if rest else None
    if rest and value == table.get(first, {}):
        return table
    if not rest and first in source:
        return table | {first: source[first]}
    return table | {first: value} if value else {k: v for k, v in table.items() if k != first}


def _split_text(before: bytes, after: bytes, pattern: str) -> Mixed:
    """Apply the changes to test lines and those to other lines separately."""
    base, new = (_tagged_lines(data.decode("latin-1"), pattern) for data in (before, after))
    without_tests: list[tuple[bool, str]] = []
    without_code: list[tuple[bool, str]] = []
    for _, start, end, new_start, new_end in difflib.SequenceMatcher(None, base, new).get_opcodes():
        old, changed = base[start:end], new[new_start:new_end]
        for result, tests, code in ((without_tests, old, changed), (without_code, changed, old)):
            lines = [line for line in tests if line[0]] + [line for line in code if not line[0]]
            in_test = bool(result and result[-1][0])
            result += old if old == changed else sorted(lines, key=lambda line: line[0] != in_test)

    def differ(is_test: bool) -> bool:
        parts = ([t.strip() for flag, t in side if flag == is_test] for side in (base, new))
        return len({tuple(filter(None, part)) for part in parts}) > 1

    contents = ("".join(text for _, text in side) for side in (without_tests, without_code))
    return Mixed(differ(True), differ(False), *(text.encode("latin-1") for text in contents))


def _tagged_lines(text: str, pattern: str) -> list[tuple[bool, str]]:
    """Each line, after whether it belongs to the test part."""
    marks = bytearray(len(text))
    for start, end in _test_spans(text, pattern):
        marks[start:end] = b"\1" * (end - start)
    lines = re.finditer(r".*\n|.+", text)
    return [(any(marks[slice(*line.span())]), line[0].removesuffix("\n") + "\n") for line in lines]


def _test_spans(text: str, pattern: str) -> Iterator[tuple[int, int]]:
    end = 0
    while found := re.compile(pattern).search(text, end):
        end, depth = found.end(), int(found[0].endswith("{"))
        while depth and (token := _BRACE_OR_LITERAL.search(text, end)):
            end, depth = token.end(), depth + {"{": 1, "}": -1}.get(token[0], 0)
        yield found.start(), end
