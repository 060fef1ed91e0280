"""A transcript in each stored format can be read and exported. The fixtures never change."""

import json

from agentrun.transcript.entries import VERSION
from agentrun.transcript.exports import export
from agentrun.transcript.steps import walk
from agentrun.transcript.store import Store
from support.programs import ROOT

FIXTURES = ROOT / "fixtures/transcripts"


def test_the_current_format_has_a_fixture():
    assert (FIXTURES / f"format-{VERSION}.jsonl").exists()


def test_format_1(tmp_path):
    store, fixture = Store({"AGENTRUN_STATE_DIR": str(tmp_path)}), FIXTURES / "format-1.jsonl"
    run_id = store.add(fixture)

    summary, steps = store.summary(run_id), store.load(run_id).steps
    assert (summary.status, summary.usage.cost_usd) == ("finished", 0.0067)
    assert summary.header.delegation == "a213373f2fa9"
    assert " ".join(f"{depth}:{step.kind}" for depth, step in walk(steps)) == (
        "0:prompt 0:side 0:system 0:context 0:answer 0:note 0:answer 0:answer "
        "1:prompt 1:answer 1:answer 0:answer"
    )
    assert (steps[6].tools[0].output, steps[6].tools[0].error) == ("1 failed: é\n", True)
    stored, exported = fixture.read_bytes().splitlines(), export(store, run_id, "jsonl")
    for old, new in zip(stored, exported, strict=True):
        assert json.loads(old).keys() <= json.loads(new).keys()
    write = {"write": "/project/fix.py", "content": "FIXED = True\n"}
    assert json.loads("".join(export(store, run_id, "script"))) == {
        "cwd": "/project",
        "steps": [
            {"run": "cd /project\nmake test"},
            {"subagent": "Write fix.py.", "steps": [write, {"say": "It is written."}]},
            {"say": "Fixed."},
        ],
    }
