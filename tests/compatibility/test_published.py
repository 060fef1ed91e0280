"""What `publish` stores in the state dir and on a forge can be read by every later version."""

import shutil

from agentrun.delegation.storage.records import Record
from agentrun.history.batch_index import read_entries
from agentrun.publishing.chain import Published
from agentrun.publishing.description import Description
from support.programs import ROOT

FIXTURES = ROOT / "fixtures/published"
ID = "3f2a90c1d4e5"


def test_the_note_of_a_delegation(tmp_path):
    record = Record(ID, {"AGENTRUN_STATE_DIR": str(tmp_path)})
    shutil.copytree(FIXTURES, record.folder)
    note = Published.of(record)
    assert (note.branch, note.target, note.number) == ("upgrade", "main", 7)


def test_the_index_of_a_batch():
    (entry,) = read_entries(FIXTURES / "batch.jsonl")
    assert (entry.id, entry.task, entry.status) == (ID, "upgrade/shop", "pass")


def test_a_description_is_recognized_as_unedited():
    new = Description(first=ID, receipt="0123456789ab", title="New", text="Another receipt.")
    merged = new.merged_into("Upgrade", (FIXTURES / "description.md").read_text())
    assert merged == ("New", f"Closes #12\n\n{new.body()}\n")
