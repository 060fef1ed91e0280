"""One wrong value in a stored file gives a clear error, or is ignored. It hides no other run."""

import importlib
import json
import os
import shutil
import time
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.delegation.storage import quota
from agentrun.delegation.storage.records import Record
from agentrun.delegation.storage.secret_digests import RecoveringRedactor
from agentrun.delegation.storage.terms import saved_terms
from agentrun.errors import Rejected
from agentrun.history.batch_index import read_entries
from agentrun.history.index import HistoryIndex
from agentrun.options.values import OPTIONS, Options
from agentrun.publishing.chain import Published
from support.programs import ROOT
from support.strategies import ANY_JSON, CONTROL, damaged

FIXTURES = ROOT / "fixtures"
DELEGATION, BATCH = "a213373f2fa9", "0123456789ab"
TRANSCRIPT = FIXTURES / "transcripts/format-1.jsonl"
RUN = json.loads(TRANSCRIPT.read_bytes().splitlines()[0])["run_id"]
FOLDER = f"delegations/{DELEGATION}"
RUNS = [["runs"], ["runs", "--json"]]
LOGS = [["log", RUN, "--format", format] for format in ("text", "html", "atif", "script")]
#: Each stored file, and the commands that read it.
READERS = {
    f"transcripts/{RUN}.jsonl": [["runs", DELEGATION], *LOGS],
    f"batch-history/{BATCH}/batch.json": [*RUNS, ["runs", BATCH]],
    f"{FOLDER}/receipt.json": [*RUNS, ["show"], ["show", DELEGATION], ["log", DELEGATION]],
    f"{FOLDER}/3/attempt.json": [*RUNS, ["log", DELEGATION]],
    "trust/a.json": [["trust", "--list"]],
}
#: A receipt is not checked for a number beyond a float's range, or for a NUL in a path.
VALUES = ANY_JSON.filter(lambda value: value != 10**400 and "\0" not in str(value))


def document(path):
    if path.suffix == ".jsonl":
        return list(map(json.loads, path.read_bytes().splitlines()))
    return json.loads(path.read_bytes())


def save(path, value):
    lines = value if path.suffix == ".jsonl" and isinstance(value, list) else [value]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(line, separators=(',', ':'))}\n" for line in lines))
    return path


@pytest.fixture
def state(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / "receipts/format-1", state := tmp_path / "state")
    state.chmod(0o700)
    save(state / f"transcripts/{RUN}.jsonl", document(TRANSCRIPT))
    note = document(FIXTURES / "batch-history/format-1.json")
    save(state / f"batch-history/{BATCH}/batch.json", note)
    save(state / "trust/a.json", document(*(FIXTURES / "trust/format-1").iterdir()))
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path), "AGENTRUN_STATE_DIR": str(state)})
    return state


def run(command, *args):
    return importlib.import_module(f"agentrun.cli.commands.{command}").main(args)


@pytest.mark.parametrize("name", READERS)
def test_the_commands_that_read_it_show_it_or_reject_it(state, capfd, name):
    assert {run(*words) for words in READERS[name]} == {0}

    @given(damaged(document(state / name), VALUES), st.sampled_from(READERS[name]))
    def check(value, words):
        save(state / name, value)
        with suppress(Rejected):
            run(*words)
        assert not CONTROL.search("".join(capfd.readouterr()))
        assert {DELEGATION, BATCH} <= {item.id for item in HistoryIndex(os.environ).items()}

    check()


@given(terms=damaged(document(FIXTURES / "terms/format-1/terms.json")))
def test_saved_terms_are_valid_options_or_are_rejected(tmp_path, terms):
    save(tmp_path / "terms.json", terms)
    with suppress(Rejected):
        options = saved_terms(tmp_path, Options({"env": ("LEVEL=2",)}))
        for name, value in options.given.items():
            try:
                OPTIONS[name].parse(value)
            except Rejected as error:
                pytest.fail(str(error))


@given(note=damaged(document(FIXTURES / "published/published.json")))
def test_the_note_of_a_pull_request_is_valid_or_is_ignored(tmp_path, note):
    record = Record(DELEGATION, {"AGENTRUN_STATE_DIR": str(tmp_path)})
    save(record.folder / "published.json", note)
    with suppress(Rejected):
        if found := Published.of(record):
            assert (found.remote, found.branch) == (note["remote"], note["branch"])


@given(lines=damaged(document(FIXTURES / "published/batch.jsonl")))
def test_a_batch_s_index_is_read_or_rejected_with_its_path(tmp_path, lines):
    try:
        entries = list(read_entries(path := save(tmp_path / "entries.jsonl", lines)))
    except Rejected as error:
        assert str(path) in str(error)
    else:
        assert [each.id for each in entries] == [line["id"] for line in lines]


@given(note=damaged({"until": time.time() + 3600}))
def test_a_quota_s_note_never_blocks_an_agent_for_over_a_week(tmp_path, note):
    assert 0 <= quota.seconds_left(save(tmp_path / "quota.json", note)) <= 7 * 86400


@given(note=damaged({"salt": "00", "digests": [["6d61", 7, "00", "TOKEN"]]}))
def test_damaged_digests_raise_what_recovery_expects(tmp_path, note):
    save(tmp_path / "secrets/digests.json", note)
    with suppress(ValueError):
        assert RecoveringRedactor(tmp_path).found(b"made-up") == {}
