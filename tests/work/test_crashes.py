"""Many writers at once, and SIGKILL at any moment."""

import json
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from agentrun.work import Ledger
from agentrun.work.storage.store import LEDGER_FILE
from support.programs import AGENTRUN
from work.driving import PATIENCE_S


def race(commands):
    """What each command printed. None begins until all have been spawned."""
    gate = ["sh", "-c", 'read -r _; exec "$@"', "gate", AGENTRUN]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    racers = [subprocess.Popen([*gate, *command], text=True, **pipes) for command in commands]
    for racer in racers:
        print(file=racer.stdin, flush=True)
    printed = [racer.communicate() for racer in racers]
    assert {(r.returncode, err) for r, (_, err) in zip(racers, printed, strict=True)} == {(0, "")}
    return [out.strip() for out, _ in printed]


def words(name):
    return Path(name).read_text().split()


@pytest.mark.parametrize("keys", [["one"] * 32, [str(n) for n in range(32)]], ids=["one", "own"])
def test_32_racing_processes_start_one_execution_a_key(ledger, work, keys):
    command = ["sh", "-c", 'echo "$0" >>began']
    ids = race(["work", "start", work, "subprocess", "--key", k, "--", *command, k] for k in keys)
    for execution in ids:
        assert ledger.wait(execution, timeout=PATIENCE_S).projection.outcome == "succeeded"
    recorded = {e.latest.key: e.id for e in ledger.show(work).executions}
    assert [recorded[key] for key in keys] == ids
    assert len(ledger.show(work).executions) == len(set(keys))
    assert sorted(words("began")) == sorted(set(keys))


def test_racing_processes_can_be_the_first_to_open_a_ledger():
    ids = race(["work", "create", str(number)] for number in range(12))
    with Ledger() as ledger:
        assert sorted(work.id for work in ledger.works()) == sorted(ids)


@pytest.mark.skipif(sys.platform != "linux", reason="finds runners in /proc")
@pytest.mark.timeout(900)
def test_sigkill_loses_nothing_repeats_nothing_and_invents_nothing():
    chaos = [sys.executable, Path(__file__).with_name("chaos.py"), "6", "101"]
    kills = json.loads(subprocess.run(chaos, stdout=subprocess.PIPE, check=True).stdout)
    assert kills == {"clients": 101, "runners": 101}
    recorded, fates = set(), Counter()
    with Ledger() as ledger:
        for summary in ledger.works(limit=None):
            key, work = summary.objective, ledger.show(summary.id)
            recorded |= {f"{key} work {work.id}"}
            recorded |= {f"{key} ref {a.ref.native_id}" for a in work.attachments}
            assert len(work.executions) <= 1
            for execution in work.executions:
                ended = ledger.wait(execution.id, timeout=PATIENCE_S)
                outcome, started = ended.projection.outcome, ended.latest.started
                recorded |= {f"{key} execution {ended.id}", f"{key} outcome {outcome}"}
                events = Counter(event.type for event in ledger.events(work.id))
                assert (events["DispatchRequested"], events["Started"]) == (1, started)
                assert events["Completed"] + events["Failed"] == (outcome is not None)
                if outcome:
                    assert key in words("ended")
                    assert outcome == ("failed" if int(key) % 2 else "succeeded")
                else:
                    assert ended.projection.phase == "unknown"
                assert started or key not in words("began")
                fates[outcome or ("lost" if started else "never started")] += 1
        with closing(sqlite3.connect(ledger.state_dir / LEDGER_FILE)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert not db.execute("PRAGMA foreign_key_check").fetchall()
    assert set(Path("acknowledged").read_text().splitlines()) <= recorded
    assert max(Counter(words("began")).values()) == 1
    assert len(fates) == 4, f"the kills missed a stage: {fates}"
    print(kills, dict(fates))
