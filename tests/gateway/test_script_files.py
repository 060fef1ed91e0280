"""Scripts as people write and save them."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.errors import Rejected
from agentrun.gateway.scripted.script import load_script, parse_script
from agentrun.gateway.scripted.steps import Fail, RunCommand, Say, Script

STEPS = (RunCommand(run="echo é"), Fail(fail=429, retry_after=1.5, times=2), Say(say="One.\nTwo."))
SCRIPT = Script(steps=STEPS, model="m")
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
from agentrun.gateway.scripted.script import load_script
kinds = [type(step).__name__ for step in load_script("demo").steps]
print(kinds, {"asyncio", "h11", "pydantic", "tomllib"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.stdout == b"['RunCommand', 'Say'] set()\n", done.stderr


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
        ([{"write": "a", "contents": ""}], "did you mean 'content'"),
        ([{"wait": 1, "usage": {}}], "unknown key 'usage'"),
        ([{"wait": True}], "seconds"),
        ([{"say": "", "usage": 1}], "an object such as"),
        ([{"say": "", "usage": {"input_tokens": 1.0}}], "usage: 'input_tokens' is 1.0"),
        ([{"say": "", "\ud800": 1}], "unknown key"),
        ([{"tool": "a\nb"}], "one line"),
        ([{"tool": "a", "input": []}], "an object or text"),
        ([{"subagent": "Go.", "steps": "ls"}], "a list of steps"),
        ({"steps": [], "model": " "}, "one line"),
        (nested(9), "nest over 8 deep"),
    ],
)
def test_a_mistake_is_named_with_its_place_and_fix(tmp_path, value, message):
    path = tmp_path / "script.json"
    path.write_text(json.dumps(value))
    with pytest.raises(Rejected, match=message) as raised:
        load_script(str(path))
    assert str(path) in str(raised.value) and "; " in str(raised.value)
    assert raised.value.option == "script"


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
