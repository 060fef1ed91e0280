"""The patterns of `--deny-read` match what Python's `glob` matches."""

import glob
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.runner.setup.path_patterns import matches
from support.strategies import text_of

FILES = ["a/.env", "a/b/.env", "a/b/a", ".b/a", "[a]/b", "b", "a/*", "a/b/[", "a-b/!"]
PARTS = st.just("**") | text_of(*"ab*?[]!-^\\", ".env", ".b", max_size=4).filter(bool)


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    top = tmp_path_factory.mktemp("patterns")
    for name in FILES:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).touch()
    return top


@given(parts=st.lists(PARTS, min_size=1, max_size=3))
def test_a_pattern_denies_what_glob_finds_and_what_it_spells(top, parts):
    pattern = os.path.join(top, *parts)
    denied = matches(pattern)
    wanted = glob.glob(pattern, recursive=True, include_hidden=True)
    wanted = {path.rstrip("/") for path in (*wanted, pattern) if os.path.exists(path)}
    for path in wanted:
        assert any(f"{path}/".startswith(f"{each}/") for each in denied), path
    if "[" not in pattern and parts[-1] != "**":
        assert set(denied) == wanted
