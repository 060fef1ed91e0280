"""A worker refuses a task that it would misread. Stored tasks are in test_stored_state.py."""

import fnmatch
import json
import tarfile
import threading

import pytest

from agentrun.batch.fleet import task_inputs
from agentrun.batch.fleet.artifacts import Artifacts
from agentrun.errors import Rejected
from compatibility.machine import RELEASES


@pytest.fixture
def released():
    """A task as it was sent by 0.1.0, whose workers ignore options that they do not know."""
    with tarfile.open(RELEASES / "72764a3/fleet_task.tar.gz") as archive:
        (name,) = fnmatch.filter(archive.getnames(), "shared/*/task.json")
        return json.load(archive.extractfile(name))


def refusal(cli, sent):
    id = sent["task"]["id"]
    cli.write(f"shared/batch/tasks/{id}/task.json", json.dumps(sent))
    artifacts = Artifacts(str(cli.root / "shared"), "batch")
    with pytest.raises(Rejected) as raised:
        task_inputs.receive(artifacts, id, str(cli.tmp), cli.env, threading.Event())
    return str(raised.value)


def test_tasks_have_a_format_that_workers_which_ignore_options_refuse(released):
    assert released["format"] < task_inputs.FORMAT


def test_a_newer_format_is_refused(cli, released):
    assert "upgrade the workers" in refusal(cli, released | {"format": task_inputs.FORMAT + 1})


def test_an_unknown_option_is_refused(cli, released):
    released["task"]["options"]["added_later"] = True
    assert "'added_later' comes from a newer agentrun" in refusal(cli, released)
