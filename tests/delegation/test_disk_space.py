"""The state dir grows neither with endless output nor with each result's history."""

import json
import os
import random
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.runner.output.capped import TAIL_BYTES, CappedLog
from delegation.harness import FLAGS, regular, verdicts
from support.disk import on_small_disk
from support.fakes import INIT, emit, fake_claude, result, said

MIB = 1 << 20


def used(folder):
    """In MiB. A file with several names counts once."""
    files = {path.lstat().st_ino: path.lstat().st_size for path in Path(folder).rglob("*")}
    return sum(files.values()) / MIB


def flooded(cli, delegation, *commands, code):
    answers = f"case $1 in --help) echo '{FLAGS}'; exit;; --version) echo 1.2.3; exit;; esac"
    fake_claude(cli, answers, "touch work", emit(INIT), *commands)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    cli.run(*delegation.args("--agent", "claude"), **quiet).expect(code)
    (receipt,) = json.loads(cli.run("show", "--json").expect(0).stdout)
    return receipt, Path(receipt["attempts"][0]["folder"])


@pytest.mark.slow
def test_a_cli_that_prints_to_stderr_without_end_is_stopped_and_has_a_receipt(cli, delegation):
    receipt, folder = flooded(cli, delegation, "echo first >&2; yes again >&2", code=1)
    assert verdicts(receipt) == [("failed", "protocol")]
    assert receipt["reason"].endswith("it printed over 1 GiB to stderr")
    log = (folder / "stderr.log").read_bytes()
    assert log.startswith(b"first\nagain\n") and b" bytes are left out here\n" in log
    assert used(delegation.state) < 10 and receipt["attempts"][0]["changed_paths"] == ["work"]


@pytest.mark.slow
def test_a_flood_of_events_leaves_both_ends_in_the_logs(cli, delegation):
    line = cli.write("line", json.dumps(said("x" * 100_000)) + "\n")
    flood = f'yes "$(cat {line})" | head -n 700'
    receipt, folder = flooded(cli, delegation, flood, emit(result("Last.")), code=0)
    events = list(map(json.loads, Path(receipt["attempts"][0]["events"]).read_text().splitlines()))
    assert (events[0]["type"], events[-1]["result"]) == ("start", "Last.")
    assert sum("left out here" in each.get("message", "") for each in events) == 1
    first, *_, last = (folder / "0.raw.jsonl").read_text().splitlines()
    assert (json.loads(first), json.loads(last)) == (INIT, result("Last."))
    assert used(folder.parent) < 2 * 33.5 and used(delegation.state / "transcripts") < 65


@given(st.lists(st.integers(0, 700_000), max_size=6), st.integers(0, 900_000))
def test_a_log_is_the_start_and_the_end_of_its_data_however_that_is_cut(sizes, head):
    chunks = [bytes([65 + number]) * size for number, size in enumerate(sizes)]
    data = b"".join(chunks)
    with tempfile.TemporaryFile() as file:
        log = CappedLog([file], head, gap=lambda count: b"<%d>" % count)
        for chunk in chunks:
            log.write(chunk)
        log.close()
        file.seek(0)
        if (dropped := len(data) - head - TAIL_BYTES) > 0:
            data = data[:head] + b"<%d>" % dropped + data[-TAIL_BYTES:]
        assert bool(file.read() == data)


@pytest.fixture(params=[None, "/dev/shm"], ids=["same disk", "another disk"])
def state(cli, request):
    if request.param and not os.path.isdir(request.param):
        pytest.skip("there is no second file system")
    with tempfile.TemporaryDirectory(dir=request.param or cli.root) as folder:
        cli.env["AGENTRUN_STATE_DIR"] = f"{folder}/state"
        yield Path(folder, "state")


@pytest.mark.slow
def test_history_is_stored_once_and_for_as_long_as_a_result_needs_it(cli, delegation, state):
    cli.write(cli.home / ".gitconfig", "[core]\ncompression = 0\n")
    cli.git("checkout", "-b", "topic")
    cli.repo({"large": random.Random(0).randbytes(20 * MIB)})
    cli.git("rm", "large")
    cli.git("commit", "-m", "Remove it")
    receipts = []
    for name in ("one", "two", "three"):
        cli.repo({name: ""})
        if name == "three":
            cli.git(
                "rebase", "--force-rebase", "--committer-date-is-author-date", "--signoff", "main"
            )
        cli.git("gc")
        receipts.append(delegation.delegate("touch new"))
    assert 20 < used(state) < 21

    cli.git("checkout", "main")
    cli.git("branch", "-D", "topic")
    cli.git("reflog", "expire", "--expire=now", "--all")
    cli.git("gc", "--prune=now")
    assert used(delegation.repo) < 1
    assert "/kept: " not in cli.run("gc", "--older-than", "0").expect(0).stdout
    cli.env["AGENTRUN_STATE_DIR"] = str(state := state.rename(state.with_name("moved")))
    for receipt in reversed(receipts):
        assert delegation.apply(receipt)["new"] == regular(b"")
    cli.git("fsck", "--full")

    for flags in (["--dry-run"], []):
        assert used(state) > 20
        done = cli.run("gc", "--older-than", "0", *flags).expect(0)
        assert done.stdout.endswith("/kept: history that no result needs\n")
    assert used(state) < 1


@pytest.mark.sandbox
@pytest.mark.tool("bwrap")
def test_a_check_that_fails_on_a_full_disk_is_no_verdict_and_no_proof(cli, delegation):
    check = ("--sandbox", "off", "--check", 'test -e new || yes > "$TMPDIR/output"')
    prefix = on_small_disk(cli.tmp, 4096)
    cause = "failed while the disk of the temp dir was full; free some disk space"

    receipt = delegation.delegate("touch new", *check, prefix=prefix)
    assert receipt["proof"] == "unproven" and cause in receipt["proof_reason"]
    attempt = delegation.fail("touch other", *check, prefix=prefix)
    assert attempt["failure"] == "workspace" and cause in attempt["reason"]
