"""Ledgers of other versions, and files that are no ledger."""

import json
import shutil
import sqlite3
from contextlib import closing
from typing import get_args

import pytest

from agentrun.errors import Rejected
from agentrun.work import SCHEMA_VERSION, Ledger, Report
from agentrun.work.model import EventType
from agentrun.work.storage.database import Database
from agentrun.work.storage.schema import MIGRATIONS
from agentrun.work.storage.store import LEDGER_FILE
from support.programs import ROOT

FIXTURES = ROOT / "fixtures/ledger"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "state").mkdir()
    return shutil.copyfile(FIXTURES / "v1.sqlite3", tmp_path / "state" / LEDGER_FILE)


def sql(path, statement):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(statement).fetchall()


def within(old, new):
    """`new`, less the fields that were added since `old`."""
    if isinstance(old, dict):
        return {name: within(value, new[name]) for name, value in old.items()}
    if isinstance(old, list):
        return [within(*pair) for pair in zip(old, new, strict=True)]
    return new


@pytest.mark.parametrize("version", range(1, SCHEMA_VERSION + 1))
def test_the_ledger_of_every_version_reads_as_it_did_and_can_be_continued(path, version):
    shutil.copyfile(FIXTURES / f"v{version}.sqlite3", path)
    expected = json.loads((FIXTURES / f"v{version}.json").read_bytes())
    assert {e["type"] for entry in expected for e in entry["events"]} == set(get_args(EventType))
    with Ledger() as ledger:
        read = [
            {
                "work": ledger.show(work.id).to_dict(),
                "events": [event.to_dict() for event in ledger.events(work.id)],
            }
            for work in ledger.works()
        ]
        assert within(expected, read) == expected
        work = ledger.reopen(ledger.works()[0].id)
        agent = work.executions[0]
        assert ledger.start_here(work.id, "agent", pytest.fail, key="edit") == agent
        resumed = ledger.resume_here(agent.id, lambda job: Report("failed"))
        assert resumed.dispatches[:-1] == agent.dispatches


def test_a_migrated_ledger_has_the_schema_of_a_new_one(path, tmp_path):
    for state in (path.parent, tmp_path / "new"):
        Ledger(state).close()
    schema = "SELECT name, sql FROM sqlite_master ORDER BY name"
    assert sql(path, schema) == sql(tmp_path / "new" / LEDGER_FILE, schema)


def test_a_migration_is_applied_once_and_keeps_the_rows(path):
    events = sql(path, "SELECT * FROM events")
    for _ in range(2):
        Database(path, [*MIGRATIONS, ["ALTER TABLE works ADD COLUMN extra"]]).close()
    assert sql(path, "PRAGMA user_version") == [(SCHEMA_VERSION + 1,)]
    assert sql(path, "SELECT extra FROM works") == [(None,), (None,)]
    assert sql(path, "SELECT * FROM events") == events


def test_a_migration_that_fails_leaves_nothing_of_itself(path):
    with pytest.raises(Rejected):
        Database(path, [*MIGRATIONS, ["CREATE TABLE half (x)", "DROP TABLE missing"]])
    assert sql(path, "PRAGMA user_version") == [(1,)]
    assert not sql(path, "SELECT 1 FROM sqlite_master WHERE name = 'half'")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: sql(path, f"PRAGMA user_version = {SCHEMA_VERSION + 1}"), "upgrade agentrun"),
        (lambda path: sql(path, "PRAGMA application_id = 7"), "another program's"),
        (lambda path: path.write_bytes(b"not a database\n" * 99), "restore it from a backup"),
    ],
)
def test_a_file_that_is_not_ours_to_write_is_refused_untouched(path, spoil, message):
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(Rejected, match=message):
        Ledger()
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_ledger_that_is_migrated_under_an_open_one_is_refused(path):
    with Ledger() as ledger:
        sql(path, f"PRAGMA user_version = {SCHEMA_VERSION + 1}")
        with pytest.raises(Rejected, match="upgrade agentrun"):
            ledger.create("Too late")
