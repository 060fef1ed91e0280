"""Answers as real services stream them, which have more in them than the scripted model's."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun._base.usage import Counts
from agentrun.gateway.protocols import DIALECTS
from agentrun.gateway.protocols.base import Reply, ToolCall, ToolSpec
from agentrun.transcript.tools import command_failed, output_text, summary_of
from transcript.talking import MODEL, PROMPT, Run, uses


def block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": x} for x in deltas)
    yield {"type": "content_block_stop", "index": index}


def chunks(*deltas):
    return [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]


def function(arguments, **fields):
    name = {"name": "bash"} if "id" in fields else {}
    return {"tool_calls": [{**fields, "function": {**name, "arguments": arguments}}]}


def candidate(*parts):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}}]}


def item(id, command):
    arguments = f'{{"command": "{command}"}}'
    return {"type": "function_call", "call_id": id, "name": "bash", "arguments": arguments}


A, B = ({"command": command} for command in "ab")
USE = {"type": "tool_use", "name": "bash", "input": {}}
GEMINI_CALLS = [{"functionCall": {"name": "bash", "args": args}} for args in (A, B)]
CHAT_START = [{"reasoning_content": "Hm"}, {"reasoning_content": "m."}, {"content": "Two."}]
ITEMS = [
    {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hmm."}]},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Two."}]},
    item("a", "a"),
    item("b", "b"),
]
OUTPUT_A, OUTPUT_B = (
    {"type": "function_call_output", "call_id": x, "output": f"<{x}>"} for x in "ab"
)


def chat_turn(first, second):
    calls = [function('{"command":"a"}', id=first), function('{"command":"b"}', id=second)]
    return [
        {"role": "assistant", "tool_calls": [each["tool_calls"][0] for each in calls]},
        {"role": "tool", "tool_call_id": second, "content": [{"type": "text", "text": "<b>"}]},
        {"role": "tool", "tool_call_id": first, "content": "<a>"},
    ]


#: The protocol, an answer with a thought, a text and two calls, and how the next request ends.
CASES = {
    "messages": (
        "messages",
        [
            *block(
                0, {"type": "thinking", "thinking": ""}, {"thinking": "Hmm."}, {"signature": "x"}
            ),
            *block(1, {"type": "text", "text": "T"}, {"text": "wo."}),
            *block(2, USE | {"id": "a"}, {"partial_json": '{"comm'}, {"partial_json": 'and":"a"}'}),
            *block(3, USE | {"id": "b", "input": B}),
        ],
        [
            {"role": "assistant", "content": [USE | {"id": "a"}, USE | {"id": "b"}]},
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "tool_use_id": x, "content": f"<{x}>"} for x in "ba"
                ],
            },
        ],
    ),
    "chat, calls interleaved": (
        "chat",
        chunks(
            *CHAT_START,
            function('{"command"', index=0, id="a"),
            function('{"command":"b"}', index=1, id="b"),
            function(':"a"}', index=0),
        ),
        chat_turn("a", "b"),
    ),
    "chat, one index, and ids that the CLI changes": (
        "chat",
        chunks(
            *CHAT_START,
            function('{"command":"a"}', index=0, id="bash:0"),
            function('{"command":"b"}', index=0, id="bash:1"),
        ),
        chat_turn("bash_0", "bash_1"),
    ),
    "responses, each result after its call": (
        "responses",
        [
            {"type": "response.output_text.delta", "delta": "Two."},
            *({"type": "response.output_item.done", "item": each} for each in ITEMS),
            {"type": "response.completed", "response": {"output": ITEMS}},
        ],
        [*ITEMS[:3], OUTPUT_A, ITEMS[3], OUTPUT_B],
    ),
    "responses, whole, with the history on the server": (
        "responses",
        [{"object": "response", "output": ITEMS}],
        [OUTPUT_A, OUTPUT_B],
    ),
    "gemini, no ids": (
        "gemini",
        [
            candidate({"text": "Hmm.", "thought": True}),
            candidate({"text": "T"}),
            candidate({"text": "wo."}, *GEMINI_CALLS),
        ],
        [
            {"role": "model", "parts": GEMINI_CALLS},
            {
                "role": "user",
                "parts": [
                    {
                        "functionResponse": {
                            "id": x,
                            "name": "bash",
                            "response": {"output": f"<{x}>"},
                        }
                    }
                    for x in "ab"
                ],
            },
        ],
    ),
}


@pytest.mark.parametrize(("protocol", "answer", "turn"), CASES.values(), ids=CASES)
def test_a_thought_a_text_and_two_calls_are_one_step(protocol, answer, turn):
    run = Run(protocol)
    talk = run.talk()
    run.call(talk.body, answer)
    talk.messages += turn
    talk.say("Done.")

    step, _ = run.steps
    assert (step.reasoning, step.text) == ("Hmm.", "Two.")
    assert uses([step]) == [("a", "<a>"), ("b", "<b>")]
    assert len({tool.id for tool in step.tools}) == 2


@pytest.mark.parametrize("protocol", list(DIALECTS))
def test_an_answer_that_is_not_streamed_or_breaks_off_is_recorded(protocol):
    run, dialect = Run(protocol), DIALECTS[protocol]
    said = Reply(id="1", model=MODEL, usage=Counts(output_tokens=1), text="Half here.")
    call = ToolCall(ToolSpec("bash"), A)
    events = list(dialect.events(said))
    run.call(run.talk().body, events[: max(1, (len(events) - 1) // 2)], failure="network")
    run.call(run.talk().body, [dialect.response(said)])
    run.call(run.talk().body, [dialect.response(Reply(**vars(said) | {"call": call}))])

    assert [step.text for step in run.steps] == ["Half ", "Half here.", ""]
    assert uses(run.steps) == [("a", None)]


def test_a_very_long_text_is_recorded_in_whole_lines():
    run, lines = Run("chat"), [f"{n:99}" for n in range(6000)]
    whole = "\n".join(lines)
    run.call(
        run.talk().body,
        chunks(*({"content": whole[at : at + 333]} for at in range(0, len(whole), 333))),
    )

    parts = [entry.text for entry in run.entries if entry.type == "message"]
    assert len(parts) == 3 and "\n".join(parts) == whole


def test_the_system_prompt_is_recorded_once_for_each_agent():
    run = Run()
    body = {"system": [{"type": "text", "text": "Be brief."}], "messages": [{"content": PROMPT}]}
    for _ in range(3):
        run.call(body, [])

    assert [(step.kind, step.text) for step in run.steps if step.text] == [("system", "Be brief.")]


WORDS = st.sampled_from(
    """type role content text index delta id name input arguments function tool_calls choices
    message messages output item response parts candidates contents functionCall functionResponse
    args system instructions call_id tool_use tool_result tool_use_id assistant model tool task
    content_block content_block_start content_block_delta content_block_stop partial_json prompt
    function_call function_call_output response.output_item.done agent_message reasoning
    """.split()  # noqa: SIM905
)
VALUES = st.recursive(
    WORDS | st.none() | st.booleans() | st.integers(-1, 2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=8,
)


def damaged(value, data):
    """The value, with one thing in it replaced."""
    if not isinstance(value, dict | list) or not value or not data.draw(st.integers(0, 5)):
        return data.draw(VALUES)
    copy = value.copy()
    key = data.draw(st.sampled_from(list(value if isinstance(value, dict) else range(len(value)))))
    copy[key] = damaged(value[key], data)
    return copy


@pytest.mark.parametrize(("protocol", "answer", "turn"), CASES.values(), ids=CASES)
@given(data=st.data())
def test_no_request_or_answer_raises_or_spoils_the_next(protocol, answer, turn, data):
    run = Run(protocol)
    talk = run.talk()
    events = [damaged(each, data) if data.draw(st.booleans()) else each for each in answer]
    run.call(talk.body, [each for each in events if isinstance(each, dict)])
    run.call(dict.fromkeys(talk.body, damaged(turn, data)), [])
    talk.bash("make", "<built>", id="last")
    talk.say("Done.")

    assert run.steps[-2].tools[0].output == "<built>"


@pytest.mark.parametrize(
    ("name", "output", "failed"),
    [
        (
            "exec_command",
            "Chunk ID: 1\nWall time: 1 s\nProcess exited with code 2\nOutput:\n",
            True,
        ),
        ("exec_command", "Process exited with code 0\nOutput:\nExit Code: 1", False),
        ("exec", 'Script completed\nOutput:\n{"chunk_id":"a","exit_code":1,"output":""}', True),
        ("Bash", "Exit code 127\nnot found", True),
        ("run_shell_command", "Output: x\nExit Code: 3\nProcess Group PGID: 21", True),
        ("bash", "x\n<shellId: 1 completed with exit code 0>", False),
        ("bash", "x\n[exit code: -9]", True),
        ("bash", "a log that says Exit Code: 1", None),
        ("read_file", "Exit Code: 1", None),
    ],
)
def test_an_exit_code_is_read_from_a_commands_output(name, output, failed):
    assert command_failed(name, output) is failed


@pytest.mark.parametrize(
    ("name", "input", "summary"),
    [
        ("Bash", {"command": "\nmake test\nmake lint", "description": "Test"}, "Bash: make test"),
        ("shell", {"command": ["bash", "-lc", "ls -l"]}, "shell: ls -l"),
        ("Edit", {"file_path": "/project/src/a.py"}, "Edit: src/a.py"),
        ("apply_patch", "*** Begin Patch\n*** Update File: a.py\n@@", "apply_patch: a.py"),
        ("exec", 'await tools.exec_command({cmd: "echo \\"a\\"\\nls"})', 'exec: echo "a"'),
        ("wait", {"ms": 5}, "wait"),
        ("Bash", {"command": "x" * 500}, f"Bash: {'x' * 113}…"),
    ],
)
def test_a_summary_is_one_short_line(name, input, summary):
    assert summary_of(name, input, "/project") == summary


def test_an_image_in_a_result_is_named_and_not_stored():
    image = {"type": "image", "source": {"type": "base64", "data": "A" * 1000}}
    assert output_text([{"type": "text", "text": "See:"}, image]) == "See:\n[image]"
    assert output_text({"matches": [1]}) == '{"matches": [1]}'
