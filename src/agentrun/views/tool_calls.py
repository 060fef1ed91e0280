"""Words a tool call for people, on a terminal or a page."""

import json

from agentrun._base.sanitize import without_colour
from agentrun.transcript.tools import command_of


def input_text(name: str, input: object, *, whole: bool = True) -> str:
    """The arguments one after another, and last a command as it would be typed.

    Without `whole`, the other arguments of a command are left out.
    """
    if not isinstance(input, dict):
        return "" if input is None else _value(input)
    command = command_of(name, input)
    lines = []
    for key, value in input.items() if whole or command is None else ():
        if command is None or command_of(name, {key: value}) is None:
            text = _value(value).rstrip("\n")
            lines.append(f"{key}:\n{text}" if "\n" in text else f"{key}: {text}")
    return "\n".join(lines if command is None else [*lines, f"$ {command.rstrip()}"])


def output_text(output: str) -> str:
    """Remove colour codes, and the line breaks at both ends."""
    return without_colour(output).strip("\r\n")


def subagent_name(kind: str) -> str:
    return "subagent" if kind in ("", "subagent") else f"subagent {kind}"


def outcome_of(error: bool | None, denied: bool) -> str:
    return "denied" if denied else "failed" if error else ""


def _value(value: object) -> str:
    if isinstance(value, str):
        return value
    line = json.dumps(value, ensure_ascii=False)
    return line if len(line) <= 80 else json.dumps(value, ensure_ascii=False, indent=2)
