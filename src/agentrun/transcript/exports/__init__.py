"""Writes a transcript in a format that another program reads."""

from collections.abc import Iterator

from agentrun.errors import Rejected
from agentrun.events import json_line
from agentrun.transcript.exports.atif import to_atif
from agentrun.transcript.exports.script import script_text, to_script
from agentrun.transcript.store import Store

FORMATS = ("jsonl", "atif", "script")


def export(store: Store, run_id: str, format: str) -> Iterator[str]:
    """Yield the text in pieces. It is JSON, with every control character escaped."""
    if format == "jsonl":
        yield from (f"{entry.to_json()}\n" for entry in store.entries(run_id))
    elif format == "atif":
        yield f"{json_line(to_atif(store.load(run_id)))}\n"
    elif format == "script":
        yield script_text(to_script(store.load(run_id)))
    else:
        raise Rejected(f"unknown format {format!r}", fix=f"use one of {', '.join(FORMATS)}")
