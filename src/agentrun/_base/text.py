"""Reads the text files that users write, however their editor saved them, in any locale."""

import codecs
import os
from typing import Any

from agentrun.errors import Rejected

MIB = 1 << 20
MAX_JSON_DEPTH = 64


def read_bytes(path: str | os.PathLike[str], what: str, limit: int) -> bytes:
    """The file's content. `what` names it in errors, such as `--prompt-file`."""
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise Rejected(f"cannot read {what} {path}: {cause}; check the path") from None
    if len(data) > limit:
        raise Rejected(f"{what} {path} is over the limit of {limit / MIB:g} MiB; make it smaller")
    return data


def decode(data: bytes, what: str) -> str:
    """UTF-8, or UTF-16 with a BOM. The BOM is dropped and CRLF becomes LF."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8").removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Rejected(f"{what} is not UTF-8 (line {line}); save it as UTF-8") from None
    if "\0" in text:
        raise Rejected(f"{what} holds NUL bytes, so it is not text; save it as UTF-8")
    return text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")


def utf8_bytes(text: str) -> bytes:
    """Bytes that the system gave and Python could not decode stay as they were."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # half of a character
        return text.encode(errors="replace")


def system_bytes(text: str) -> bytes:
    """For an argument, variable or path: as the locale has it, or UTF-8 if the locale cannot."""
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:
        return utf8_bytes(text)


def read_text(path: str | os.PathLike[str], what: str, limit: int = MIB) -> str:
    return decode(read_bytes(path, what, limit), f"{what} {path}")


def read_json(path: str | os.PathLike[str], what: str, limit: int = MIB) -> Any:
    return parse_json(read_text(path, what, limit), f"{what} {path}")


def parse_json(text: str, what: str) -> Any:
    import json

    too_deep = Rejected(f"{what} nests deeper than {MAX_JSON_DEPTH} levels; flatten it")
    try:
        value = json.loads(text, parse_constant=_finite, parse_float=_finite)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise Rejected(f"{what} is not valid JSON: {error}; correct it") from None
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


def read_toml(path: str | os.PathLike[str], what: str, limit: int = MIB) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(read_text(path, what, limit))
    except RecursionError:
        raise Rejected(f"{what} {path} nests too deeply; flatten it") from None
    except ValueError as error:
        raise Rejected(f"{what} {path} is not valid TOML: {error}; correct it") from None


def _finite(text: str) -> float:
    if abs(number := float(text)) < float("inf"):
        return number
    raise ValueError(f"{text:.30} is not a finite number")
