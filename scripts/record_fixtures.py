"""Records fixtures/RUNTIME/ again from the pinned CLIs. Read the diff before you commit it.

    .venv/bin/python scripts/record_fixtures.py [RUNTIME[/SCENARIO]...]
    .venv/bin/python scripts/record_fixtures.py --events [RUNTIME[/SCENARIO]...]

`--events` runs no CLI. It rewrites only the events files, after a change to an adapter.
"""

import argparse
import os
from dataclasses import replace
from pathlib import Path

from agentrun.errors import Rejected
from agentrun.testing import fixtures_in, record, replay

ROOT = Path(__file__).resolve().parents[1]
PINNED = (ROOT / ".tools/clis/node_modules/.bin", ROOT / ".tools/bin")

TASK = [
    {"run": "echo hello > greeting.txt"},
    {"write": "notes.txt", "content": "A note.\n"},
    {"run": "exit 3"},
    {"say": "I wrote two files. Größe: 大."},
]
SUBAGENT = [
    {"subagent": "Count the files.", "steps": [{"run": "ls | wc -l"}, {"say": "There are none."}]},
    {"say": "The folder is empty."},
]
SCENARIOS = {
    "task": {"steps": TASK},
    "subagent": {"steps": SUBAGENT},
    "resume": {
        "steps": [{"say": "Second answer."}],
        "resumes": [{"run": "true"}, {"say": "First."}],
    },
    "refused": {"steps": [{"run": "true"}, {"fail": 400}]},
    "cut-off": {"steps": [{"say": "This answer stops in the mid", "length": True}]},
    "interrupted": {"steps": [{"run": "sleep 1; touch started; sleep 999"}], "stop_at": "started"},
}
CLIS = ("claude-code", "codex", "pi", "opencode", "kimi", "gemini", "dsh", "copilot", "qwen")
GEMINI_ACP = {"model": "google/gemini-3.8-flash", "args": ["gemini", "--acp"]}
OPENCODE_ACP = {"model": "anthropic/claude-haiku-4-5", "args": ["opencode", "acp"]}
RECORDINGS = {
    **{(cli, name): how for cli in CLIS for name, how in SCENARIOS.items()},
    **{("acp", f"gemini-{n}"): SCENARIOS[n] | GEMINI_ACP for n in ("task", "resume", "refused")},
    **{("acp", f"opencode-{n}"): SCENARIOS[n] | OPENCODE_ACP for n in ("task", "resume")},
}
del RECORDINGS["pi", "subagent"]  # it has none


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="RUNTIME[/SCENARIO]")
    parser.add_argument("--events", action="store_true")
    flags = parser.parse_args()
    os.environ["PATH"] = os.pathsep.join([*map(str, PINNED), os.defpath])

    folders = {path.parent for path in ROOT.glob("fixtures/*/*.raw.jsonl")} if flags.events else ()
    kept = {(each.name, f.scenario): f for each in folders for f in fixtures_in(each)}
    known = {key: {key[0], "/".join(key)} for key in sorted(kept or RECORDINGS)}
    if unknown := set(flags.names).difference(*known.values()):
        parser.error(f"nothing to record for {', '.join(sorted(unknown))}")
    for (runtime, scenario), names in known.items():
        if flags.names and names.isdisjoint(flags.names):
            continue
        if fixture := kept.get((runtime, scenario)):
            fixture = replace(fixture, events=replay(runtime, fixture).events)
        else:
            fixture = record(runtime, scenario, **RECORDINGS[runtime, scenario])
        fixture.save(ROOT / "fixtures" / runtime)
        print(f"{runtime}/{scenario}: {len(fixture.lines)} lines, {fixture.events[-1]['status']}")


if __name__ == "__main__":
    try:
        main()
    except (AssertionError, Rejected) as error:
        raise SystemExit(str(error)) from None
