"""Whatever an agent says and does, its transcript can be read and shown in every format."""

import json
import tempfile

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from agentrun._base.usage import Counts
from agentrun.errors import Rejected
from agentrun.gateway.scripted.script import parse_script
from agentrun.redact import Redactor
from agentrun.transcript import entries, tools
from agentrun.transcript.store import Store
from agentrun.transcript.writer import Writer
from agentrun.views.log.blocks import Layout
from agentrun.views.log.formats import render
from support.strategies import ANY_JSON, CONTROL, MARKUP, awkward_text, text_of

ID, SECRET = "0123456789abcdef", "made-up-4f9Xq27LmZ"
TEXT = awkward_text(SECRET, "/project/")
IDS, STEPS = st.sampled_from(["a", "b"]), st.integers(1, 2)
AGENTS = st.none() | IDS
NAMES = st.sampled_from(
    ["Bash", "shell", "Write", "Task", "write_stdin", "StructuredOutput", "complete_task", "exec"]
)
KEYS = st.sampled_from(["command", "cmd", "path", "content", "prompt", "session_id", "result"])
INPUTS = st.dictionaries(KEYS, TEXT | ANY_JSON, min_size=1, max_size=2) | ANY_JSON
ROLES = st.sampled_from(["prompt", "system", "context", "assistant", "reasoning"])
USAGE = st.builds(Counts, input_tokens=st.none() | STEPS, cost_usd=st.none() | st.just(0.5))
ENTRIES = st.one_of(
    st.builds(entries.ToolCall, agent=AGENTS, step=STEPS, id=IDS, name=NAMES | TEXT, input=INPUTS),
    st.builds(entries.ToolResult, agent=AGENTS, id=IDS, output=st.none() | TEXT),
    st.builds(entries.Message, agent=AGENTS, step=STEPS, role=ROLES, text=TEXT),
    st.builds(entries.ModelCall, agent=AGENTS, step=STEPS, model=TEXT, usage=USAGE),
    st.builds(entries.SubagentStart, agent=AGENTS, id=IDS, tool=IDS, kind=TEXT, description=TEXT),
    st.builds(entries.SubagentEnd, id=IDS, status=st.just("finished")),
    st.builds(entries.Note, text=TEXT),
    st.builds(entries.End, status=st.just("failed"), detail=TEXT),
)


#: A page takes much longer than the others.
FORMATS = st.sampled_from([*("text", "jsonl", "atif", "script") * 3, "html"])


@example("jsonl", "", [entries.ToolCall(step=1, id="a", name="Bash", input=5)])
@example("script", "", [entries.ToolCall(step=1, id="a", name="", input={})])
@example("html", MARKUP, [entries.Note(text=f"{MARKUP}\x1b{SECRET}")])
@given(FORMATS, TEXT, st.lists(ENTRIES, max_size=8))
def test_every_format_has_no_secret_and_keeps_text_as_text(format, title, written):
    with tempfile.TemporaryDirectory() as folder:
        environ = {"AGENTRUN_STATE_DIR": folder}
        writer = Writer(Store(environ).create(ID), Redactor([SECRET]), pytest.fail)
        writer.write(entries.Header(run_id=ID, runtime="pi", cwd="/project", title=title))
        for entry in written:
            writer.write(entry)
        writer.close()
        stored = list(map(json.loads, Store(environ).path(ID).read_bytes().splitlines()))
        try:
            shown = "".join(render(environ, ID, format, Layout(width=60), follow=False))
        except Rejected as error:
            assert format == "script" and "cannot be made into a script" in str(error)
            return
    assert shown and SECRET not in shown and not CONTROL.search(shown)
    if format == "html":
        assert MARKUP not in shown
    elif format == "jsonl":  # it stops at the end entry
        assert list(map(json.loads, shown.splitlines())) == stored[: shown.count("\n")]
    elif format == "atif":
        assert json.loads(shown)["steps"]
    elif format == "script":
        parse_script(json.loads(shown))


OUTPUTS = text_of(
    *("Exit code ", "Exit Code: ", "Process exited with code ", "1", "-", "٣", "\n", "x"),
    *("\n\n<system-reminder>", "</system-reminder>", 'cmd: "', '"', "\\", "*** Add File: "),
)


@given(NAMES, INPUTS | OUTPUTS, OUTPUTS)
def test_any_tool_call_has_a_short_summary_and_loses_no_output(name, input, output):
    summary = tools.summary_of(name, input, "/project")
    assert summary.startswith(name) and len(summary) <= tools.SUMMARY_LENGTH
    assert "\n" not in summary and len(tools.command_key(name, input)) <= 40
    assert tools.command_failed(name, output) is None or "ode" in output
    own, reminders = tools.split_reminders(output)
    assert output.startswith(own) and output[len(own) :].strip() == reminders
    assert (tools.output_text(input) is None) == (input is None)
