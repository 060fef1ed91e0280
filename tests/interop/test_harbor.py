"""Harbor's own validator accepts the ATIF of every real CLI's run."""

import json

from agentrun.transcript.exports import export
from agentrun.transcript.store import Store
from support.clis import each_cli
from support.harness import loopback_only
from support.programs import ROOT
from transcript.scenario import WITHOUT_SUBAGENTS, run_scenario

PYTHON = ROOT / ".tools/harbor/bin/python"
FIXTURE = ROOT / "fixtures/transcripts/format-1.jsonl"


def validate(cli, atif):
    path = cli.write("trajectory.json", json.dumps(atif))
    module = ("-m", "harbor.utils.trajectory_validator")
    return cli.run(*module, path, executable=PYTHON, prefix=loopback_only())


@each_cli(always=True)
def test_a_real_run_is_valid(cli, runtime):
    done, store = run_scenario(cli, runtime)
    atif = json.loads("".join(export(store, done.end["run_id"], "atif")))

    validate(cli, atif).expect(0)
    assert ("subagent_trajectories" in atif) == (runtime.name not in WITHOUT_SUBAGENTS)


def test_every_kind_of_entry_and_a_killed_run_are_valid_and_a_fault_is_found(cli):
    store = Store(cli.env)
    run_id, lines = store.add(FIXTURE), FIXTURE.read_bytes().splitlines(keepends=True)
    for kept in (1, len(lines) // 2, len(lines)):
        store.path(run_id).write_bytes(b"".join(lines[:kept]))
        atif = json.loads("".join(export(store, run_id, "atif")))
        validate(cli, atif).expect(0)

    atif["subagent_trajectories"][0]["steps"][0]["step_id"] = 7
    failed = validate(cli, atif).expect(1)
    assert "step_id" in failed.stdout + failed.stderr
