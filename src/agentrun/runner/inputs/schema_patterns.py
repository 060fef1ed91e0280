r"""Supports ECMAScript patterns, such as `\p{L}+`, in a JSON Schema.

jsonschema calls Python's `re` for four keywords, and has no hook to change that. So `regress`
matches such a pattern against the strings of the answer, and jsonschema gets a pattern that lists
the matches. A pattern that `re` can compile keeps Python's meaning.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from jsonschema import FormatChecker
from regress import Regex, RegressError

#: For `check_schema`. Accepts the patterns of both dialects.
PATTERN_CHECKER = FormatChecker(())


@PATTERN_CHECKER.checks("regex", raises=RegressError)
def _is_pattern(pattern: object) -> bool:
    return not isinstance(pattern, str) or _is_python(pattern) or bool(Regex(pattern, "u"))


class _Replacement(str):
    """A Python pattern that error messages show as the pattern that it replaces."""

    original: str

    def __repr__(self) -> str:
        return repr(self.original)


def replace_patterns(subschemas: Iterable[dict[str, Any]], answer: Any) -> None:
    """Change these schemas in place, so that jsonschema can apply them to this one answer."""
    texts = set(_strings(answer))

    def replace(pattern: str) -> str:
        if _is_python(pattern):
            return pattern
        regex = Regex(pattern, "u")
        matches = [text for text in texts if regex.find(text.encode(errors="replace").decode())]
        choices = "|".join(map(re.escape, matches)) if matches else "(?!)"
        # The comment keeps two patterns with the same matches distinct, as keys.
        replacement = _Replacement(rf"(?#{pattern.encode().hex()})\A(?:{choices})\Z")
        replacement.original = pattern
        return replacement

    for schema in subschemas:
        if "pattern" in schema:
            schema["pattern"] = replace(schema["pattern"])
        if by_pattern := schema.get("patternProperties"):
            schema["patternProperties"] = {replace(key): sub for key, sub in by_pattern.items()}


def _is_python(pattern: str) -> bool:
    with suppress(re.error, OverflowError):
        return bool(re.compile(pattern))
    return False


def _strings(value: Any) -> Iterator[str]:
    """Yield every string in a JSON value, including the keys."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _strings(item)
