"""Reads the text, JSON and TOML files that users write, and encodes text in any locale.

In every function, `what` names the input in errors, such as `--prompt-file`.
"""

import io
import os
from typing import Any

from agentrun.errors import Rejected

MIB = 1 << 20
MAX_JSON_DEPTH = 64


def read_bytes(path: str | os.PathLike[str], what: str, limit: int = MIB) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise Rejected(f"cannot read {what} {path}: {cause}", fix="check the path") from None
    if len(data) > limit:
        cause = f"{what} {path} is over the limit of {limit / MIB:g} MiB"
        raise Rejected(cause, fix="make it smaller")
    return data


def decode(data: bytes, what: str) -> str:
    """Decode UTF-8, or UTF-16 with a BOM. The BOM is dropped, and line ends stay as they are."""
    import webencodings  # type: ignore[import-untyped]

    try:
        text: str = webencodings.decode(data, "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Rejected(f"{what} is not UTF-8 (line {line})", fix="save it as UTF-8") from None
    if "\0" in text:
        raise Rejected(f"{what} contains NUL bytes, so it is not text", fix="save it as UTF-8")
    return text


def read_text(path: str | os.PathLike[str], what: str, limit: int = MIB) -> str:
    """Read a text file. Its line ends stay as they are."""
    return decode(read_bytes(path, what, limit), f"{what} {path}")


def read_json(path: str | os.PathLike[str], what: str, limit: int = MIB) -> Any:
    return parse_json(read_text(path, what, limit), f"{what} {path}")


def read_toml(path: str | os.PathLike[str], what: str, limit: int = MIB) -> dict[str, Any]:
    return parse_toml(read_text(path, what, limit), f"{what} {path}")


def parse_json(text: str, what: str) -> Any:
    """Parse JSON that has only finite numbers and at most `MAX_JSON_DEPTH` levels."""
    import json

    too_deep = Rejected(f"{what} nests deeper than {MAX_JSON_DEPTH} levels", fix="flatten it")
    try:
        value = json.loads(text, parse_constant=_finite, parse_float=_finite)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise Rejected(f"{what} is not valid JSON: {error}") from None
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
        ]
    if level:
        raise too_deep
    return value


def parse_toml(text: str, what: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(io.StringIO(text, newline=None).read())  # a lone CR ends a line too
    except RecursionError:
        raise Rejected(f"{what} nests too deeply", fix="flatten it") from None
    except ValueError as error:
        import re

        suspect = re.search(r"(?m)^[\w ]*=?[ \[]*([\xa0“”‘’])", text)
        fix = lookalike_fix(suspect[1]) if suspect else None
        raise Rejected(f"{what} is not valid TOML: {error}", fix=fix) from None


def lookalike_fix(character: str) -> str | None:
    """The fix for a curly quote or a no-break space, which is hard to see."""
    import unicodedata

    if character.isascii():
        return None
    return f"retype the {unicodedata.name(character, 'character').lower()} in plain ASCII"


def utf8_bytes(text: str) -> bytes:
    """Encode as UTF-8. Bytes from the system that Python could not decode are restored."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # a lone surrogate
        return text.encode(errors="replace")


def system_bytes(text: str) -> bytes:
    """Encode an argument, variable or path in the locale's encoding, or else as UTF-8."""
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:
        return utf8_bytes(text)


def _finite(text: str) -> float:
    if abs(number := float(text)) < float("inf"):
        return number
    raise ValueError(f"{text:.30} is not a finite number")
