"""Checks an event stream against the published JSON Schema and the rules of order."""

import functools
import json

from jsonschema import Draft202012Validator

from support.programs import ROOT

SCHEMA = json.loads((ROOT / "docs/events.schema.json").read_text())


@functools.cache
def _validator(kind):
    """A validator for one event type's part of the schema, which gives readable errors."""
    assert {"$ref": f"#/$defs/{kind}"} in SCHEMA["oneOf"], f"no such event: {kind}"
    return Draft202012Validator({**SCHEMA, "oneOf": [True], "$ref": f"#/$defs/{kind}"})


def check_event(event):
    _validator(event["type"]).validate(event)
    assert set(event) == {*SCHEMA["required"], *SCHEMA["$defs"][event["type"]]["required"]}


def checked_events(text):
    assert text.endswith("\n") and text.splitlines() == text.split("\n")[:-1], text[-2000:]
    events = [json.loads(line) for line in text.splitlines()]
    for event in events:
        assert list(event)[:3] == ["schema", "type", "time"]
        check_event(event)
    kinds = [event["type"] for event in events]
    assert kinds[-1] == "end" and kinds.count("end") == 1
    assert kinds == ["end"] or (kinds[:2] == ["start", "prompt"] and kinds.count("start") == 1)
    for opening, closing in (("tool_start", "tool"), ("subagent_start", "subagent_end")):
        open_ids = set()
        for event in events:
            if event["type"] == opening:
                assert event["id"] not in open_ids
                open_ids.add(event["id"])
            elif event["type"] == closing:
                open_ids.remove(event["id"])
        assert not open_ids
    return events
