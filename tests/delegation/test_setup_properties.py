"""A setup snapshot's manifest, and the patterns of `--setup-key`, with any content."""

import json
import os
import shutil

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from agentrun.delegation.git.client import Git
from agentrun.delegation.workspace.patterns import checked_scope, in_scope, matching
from agentrun.delegation.workspace.setup.snapshot import MANIFEST, SetupSnapshot
from agentrun.delegation.workspace.setup.store import FOLDER, SnapshotStore
from agentrun.errors import Rejected
from support.programs import ROOT
from support.strategies import damaged, text_of

FIXTURE = ROOT / "fixtures/setup-cache/format-1"
FILES = ["a", "a.lock", "b/a", "b/b/a.lock", "#a", "!a", "a b", "b/*", "é"]
PATTERNS = text_of(*"ab/*?[]!#\\. \r\né", "**", ".lock", "./", max_size=4)


@pytest.fixture
def snapshot(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / FOLDER / "key/name")


@given(stored=damaged(json.loads((FIXTURE / MANIFEST).read_bytes()) | {"inputs": {"a": "1"}}))
def test_a_manifest_with_a_wrong_value_is_not_used(tmp_path, snapshot, stored):
    (snapshot / MANIFEST).write_text(json.dumps(stored))
    assert [each.path for each in SnapshotStore(str(tmp_path)).usage()] == [snapshot]
    if found := SetupSnapshot.read(str(snapshot)):
        manifest = found.manifest
        in_checkout, in_cache = manifest.naming
        lists = (manifest.made, manifest.changed, manifest.removed, in_checkout, in_cache)
        for names in (*lists, manifest.places, manifest.dependencies, [*manifest.inputs.values()]):
            assert isinstance(names, list) and all(isinstance(name, str) for name in names)
        assert type(manifest.checked_out_ns) is type(manifest.bytes) is int


@pytest.fixture
def git(tmp_path):
    git = Git.without_settings(str(tmp_path), {"PATH": os.defpath}).using(GIT_DIR=str(tmp_path))
    git.run("init", "-q", "--bare", "--template=")
    return git


def checked(pattern):
    try:
        return checked_scope(["*", pattern], "/home/me/shop", "setup_key")[1]
    except Rejected as error:
        assert "--setup-key" in str(error)
        return None


@example("./.")
@given(PATTERNS)
def test_a_pattern_is_rejected_or_is_one_line_that_stays_the_same(pattern):
    """A stored task has the checked form, and is checked again."""
    assume(found := checked(pattern))
    assert "\n" not in found and checked(found) == found


@pytest.mark.slow
@given(patterns=st.lists(PATTERNS.map(checked).filter(bool), min_size=2, max_size=2))
def test_each_pattern_applies_as_it_does_alone(git, patterns):
    expected = set()
    for pattern in patterns:
        matched = matching(git, pattern.removeprefix("!"), FILES)
        expected = expected - matched if pattern.startswith("!") else expected | matched
    assert in_scope(git, patterns, FILES) == expected
