"""Scripts as people write and save them."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.errors import Rejected
from agentrun.gateway.scripted.script import (
    Fail,
    RunCommand,
    Say,
    Script,
    load_script,
    parse_script,
)

SCRIPT = Script((RunCommand("echo é"), Fail(429, 1.5, times=2), Say("One.\nTwo.")), "m")
FORMS = {
    "json": """{"model": "m", "steps": [
        {"run": "echo é"}, {"fail": 429, "retry_after": 1.5, "times": 2}, {"say": "One.\\nTwo."}
    ]}
    """,
    "TOML": '''model = "m"
[[steps]]
run = "echo é"
[[steps]]
fail = 429  # a comment
retry_after = 1.5
times = 2
[[steps]]
say = """
One.
Two."""
''',
}


@pytest.mark.parametrize("suffix", FORMS)
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_a_script_reads_the_same_however_it_was_saved(tmp_path, suffix, encoding, newline):
    path = tmp_path / f"script.{suffix}"
    path.write_text(FORMS[suffix], encoding=encoding, newline=newline)
    assert load_script(str(path)) == SCRIPT


def test_the_demo_is_built_in_and_loads_nothing_heavy(tmp_path):
    (tmp_path / "demo").write_text("not this one")
    program = """
import sys
from agentrun.gateway.script import load_script
kinds = [type(step).__name__ for step in load_script("demo").steps]
print(kinds, {"asyncio", "h11", "tomllib"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.stdout == b"['Run', 'Say'] set()\n", done.stderr


def nested(depth):
    return [{"subagent": "Go.", "steps": nested(depth - 1)}] if depth else []


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("ls", "is not a script"),
        ({}, "has no 'steps'"),
        ({"step": []}, "did you mean 'steps'"),
        (["ls"], "step 1 is not an object"),
        ([{}], "step 1: nothing to do"),
        ([{"say": ""}, {"Run": "ls"}], "step 2: unknown key 'Run' .did you mean 'run'"),
        ([{"run": "ls", "say": "Hi."}], "make it two steps"),
        ([{"run": ["ls"]}], "make it text"),
        ([{"write": "a"}], "has no 'content'"),
        ([{"fail": 200}], "from 400 to 599"),
        ([{"fail": "429"}], "from 400 to 599"),
        ([{"fail": 429, "retry-after": 1}], "did you mean 'retry_after'"),
        ([{"fail": 500, "times": 0}], "1 or more"),
        ([{"wait": -1}], "seconds"),
        ([{"say": "", "times": 1}], "counts bad endings"),
        ([{"cut": True, "length": True}], "keep one"),
        ([{"say": "", "cut": "yes"}], "true or false"),
        ([{"say": "", "usage": {"input": 1}}], "usage: unknown key 'input'"),
        ([{"subagent": "Go.", "steps": [{"wait": "1s"}]}], r"step 1\.1: 'wait'"),
        (nested(9), "nest over 8 deep"),
    ],
)
def test_a_mistake_is_named_with_its_place_and_fix(tmp_path, value, message):
    path = tmp_path / "script.json"
    path.write_text(json.dumps(value))
    with pytest.raises(Rejected, match=message) as raised:
        load_script(str(path))
    assert str(path) in str(raised.value) and "; " in str(raised.value)


KEYS = st.sampled_from(
    [
        *("run", "write", "content", "tool", "input", "subagent", "steps", "wait", "fail"),
        *("times", "say", "cut", "model", "usage", "input_tokens", "other"),
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 600) | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=6,
)


@given(st.lists(st.dictionaries(KEYS, VALUES, max_size=2), max_size=2))
def test_any_value_is_a_script_or_is_rejected_in_one_line(steps):
    try:
        assert len(parse_script(steps).steps) == len(steps)
    except Rejected as error:
        assert "\n" not in str(error)
