"""The gateway records each thing once, for the right agent, whatever a CLI does to its history."""

import gc
import tracemalloc

import pytest

from agentrun import events
from agentrun.gateway.protocols import DIALECTS
from transcript.talking import PROMPT, Run, uses


@pytest.fixture(params=list(DIALECTS))
def run(request):
    return Run(request.param)


def subagents(steps):
    return [each for step in steps for each in step.subagents]


def test_a_conversation_that_is_sent_whole_each_time_is_recorded_once(run):
    talk = run.talk("A reminder.", PROMPT)
    for n in range(30):
        talk.bash(f"step {n}", f"<output {n}>", id=str(n))
    talk.say("Done.")

    assert uses(run.steps) == [(f"step {n}", f"<output {n}>") for n in range(30)]
    assert [(step.kind, step.text) for step in run.steps if step.text] == [
        ("context", "A reminder."),
        ("answer", "Done."),
    ]
    assert run.text.count("<output 0>") == 1


def test_a_retry_adds_only_its_failure(run):
    talk = run.talk("A reminder.", PROMPT)
    talk.fail()
    talk.bash("make", "<output>")
    talk.add("user", "Another reminder.")
    for _ in range(5):
        talk.fail()
    talk.say("Done.")

    assert [run.text.count(x) for x in ("A reminder.", "Another reminder.", "<output>")] == [1] * 3
    assert [step.call.failure for step in run.steps if step.call].count("network") == 6


def test_a_side_call_is_recorded_without_its_request(run):
    talk = run.talk()
    talk.bash("make", "<output>")
    run.talk("Give this a title: <the whole conversation>").say("A title", tools=False)
    talk.say("Done.")

    assert [(step.kind, step.text) for step in run.steps][1:] == [
        ("side", "A title"),
        ("answer", "Done."),
    ]
    assert uses(run.steps) == [("make", "<output>")] and "whole conversation" not in run.text


@pytest.mark.parametrize("kept", [0, 2], ids=["nothing kept", "the last turn kept"])
@pytest.mark.parametrize("tools", [False, True], ids=["asked without tools", "asked with tools"])
def test_compaction_loses_and_repeats_nothing(run, kept, tools):
    talk = run.talk()
    talk.bash("first", "<one>", id="1")
    talk.bash("second", "<two>", id="2")
    last_turn = talk.messages[len(talk.messages) - kept :]
    talk.add("user", "Summarise all this.")
    talk.say("A summary.", tools=tools)
    talk = run.talk("So far: a summary.")
    talk.messages += last_turn
    talk.bash("third", "<three>", id="3")
    talk.say("Done.")

    assert uses(run.steps) == [("first", "<one>"), ("second", "<two>"), ("third", "<three>")]
    assert run.text.count("<two>") == 1 and not subagents(run.steps)


def test_the_earlier_turns_of_a_resumed_session_are_left_out(run):
    before = Run(run.protocol).talk("An earlier task.")
    before.bash("old", "<old>")
    before.say("Finished earlier.")
    talk = run.talk()
    talk.messages[:0] = before.messages
    talk.bash("new", "<new>")
    talk.say("Done.")

    assert uses(run.steps) == [("new", "<new>")] and "arlier" not in run.text


@pytest.mark.parametrize("marked", [False, True], ids=["by content", "by header"])
@pytest.mark.parametrize("protocol", list(DIALECTS))
def test_subagents_that_run_at_once_with_the_same_ids_are_told_apart(protocol, marked):
    run = Run(protocol, knows_subagents=marked)
    main = run.talk()
    main.use("task", {"prompt": "Read a."}, id="a")("started")
    main.use("task", {"prompt": "Read a. Then b."}, id="b")("started")
    b, a = run.talk("Read a. Then b.", marked=marked), run.talk("Read a.", marked=marked)
    b.fail()
    for n in range(2):
        results = [
            (talk.use("bash", {"command": f"{x}{n}"}), x) for talk, x in ((b, "b"), (a, "a"))
        ]
        main.bash(f"main{n}", f"<main{n}>")
        for give, name in results:
            give(f"<{name}{n}>")
    parents = [talk.say("Done.").parent for talk in (a, b, main)]

    first, second = subagents(run.steps)
    assert parents == [first.id, second.id, None]
    assert uses(first.steps) == [("a0", "<a0>"), ("a1", "<a1>")]
    assert uses(second.steps) == [("b0", "<b0>"), ("b1", "<b1>")]
    assert uses(run.steps)[2:] == [("main0", "<main0>"), ("main1", "<main1>")]
    assert (first.steps[0].kind, first.steps[0].text, first.status) == (
        "prompt",
        "Read a.",
        "finished",
    )


def test_subagents_that_make_the_same_call_are_told_apart_by_their_tasks(run):
    main = run.talk()
    for name in "ab":
        main.use("task", {"prompt": f"Read {name}."}, id=name)("started")
    talks = {name: run.talk(f"Read {name}.") for name in "ab"}
    for name, talk in talks.items():
        talk.bash("ls", f"<{name}>")
    for talk in talks.values():
        talk.say("Done.")

    assert [uses(each.steps) for each in subagents(run.steps)] == [[("ls", "<a>")], [("ls", "<b>")]]


def test_a_subagent_may_start_from_a_copy_of_its_parent_and_have_its_own(run):
    main = run.talk()
    main.bash("look", "<seen>", id="1")
    give = main.use("task", {"prompt": "Go deeper."}, id="2")
    fork = run.talk("Go deeper.")
    fork.messages[:0] = main.messages[:-1]
    give_inner = fork.use("task", {"prompt": "Go deepest."}, id="3")
    run.talk("Go deepest.").say("Bottom.")
    give_inner("Bottom.")
    fork.say("Middle.")
    give("Middle.")
    main.say("Top.")

    (outer,) = subagents(run.steps)
    (inner,) = subagents(outer.steps)
    assert [steps[-1].text for steps in (run.steps, outer.steps, inner.steps)] == [
        "Top.",
        "Middle.",
        "Bottom.",
    ]
    assert run.text.count("<seen>") == 1


def test_a_subagent_whose_task_is_encrypted_belongs_to_the_call_that_waits():
    run = Run("responses", knows_subagents=True)
    run.talk().use("spawn_agent", {"message": "gAAAAABo"}, id="s")
    run.talk("A new task.", marked=True).use("bash", {"command": "sleep 99"})
    run.recorder.finish()

    (subagent,) = subagents(run.steps)
    assert (subagent.tool, subagent.status) == ("call_s", "interrupted")


def test_a_summary_after_a_subagent_has_returned_is_the_main_agents(run):
    main = run.talk()
    give = main.use("task", {"prompt": "Look around."})
    run.talk("Look around.").use("complete_task", {"prompt": "Seen."}, id="2")
    give("Seen.")
    main.say("A summary.", tools=False)

    assert run.talk("So far: a summary.").say("Done.").parent is None


def ended(id, **fields):
    tool = {"name": "bash", "summary": "", "denied": False, "error": None} | fields
    return events.Tool(id=id, parent=None, **tool)


@pytest.mark.parametrize("id", ["toolu_1", "0:toolu_1", "bash__toolu_1", "toolu_1|fc_7"])
@pytest.mark.parametrize("is_late", [False, True])
def test_the_stream_says_whether_a_tool_failed_before_or_after_the_gateway_has_it(id, is_late):
    run = Run()
    talk = run.talk()
    talk.bash("rm x", "<as the model got it>")
    if is_late:
        talk.say("Done.")
    run.recorder.add_event(ended(id, error=True, denied=True), "<as the CLI printed it>")
    run.recorder.add_event(ended("toolu_11", error=False))
    if not is_late:
        talk.say("Done.")

    (tool,) = run.steps[0].tools
    assert (tool.output, tool.error, tool.denied) == ("<as the model got it>", True, True)


def test_a_command_that_the_stream_knows_by_another_id_is_found_by_its_text():
    run = Run("responses")
    talk = run.talk()
    talk.bash('grep "a b" x', "No exit code here.")
    start = events.ToolStart(id="item_1", parent=None, name="command_execution", summary="")
    run.recorder.add_event(start, {"command": "/bin/bash -lc 'grep \"a b\" x'"})
    run.recorder.add_event(ended("item_1", error=True))
    talk.say("Done.")

    assert run.steps[0].tools[0].error is True


def test_a_result_that_the_model_never_got_is_taken_from_the_stream():
    run = Run()
    run.talk().use("bash", {"command": "make"})
    run.recorder.add_event(ended("toolu_1", error=False), [{"type": "text", "text": "<built>"}])
    run.recorder.finish()

    assert uses(run.steps) == [("make", "<built>")]


def test_a_result_that_a_summary_replaced_is_recorded_before_its_id_is_used_again():
    run = Run()
    run.talk().use("bash", {"command": "first"})
    run.recorder.add_event(ended("toolu_1", error=False), "<one>")
    talk = run.talk("So far: a summary.")
    talk.bash("second", "<two>")
    talk.say("Done.")

    assert uses(run.steps) == [("first", "<one>"), ("second", "<two>")]


def test_reminders_after_an_output_are_context():
    run, reminder = Run(), "<system-reminder>\nTokens are left.\n</system-reminder>"
    talk = run.talk()
    talk.bash("cat a", f"a\n\n{reminder}\nb\n\n{reminder}\n\n{reminder}")
    talk.say("Done.")

    assert uses(run.steps) == [("cat a", f"a\n\n{reminder}\nb")]
    assert (run.steps[1].kind, run.steps[1].text) == ("context", f"{reminder}\n\n{reminder}")


class Unread(dict):
    def get(self, *_):
        raise AssertionError("an old message was read")


def test_only_the_end_of_a_request_is_read(run):
    talk = run.talk()
    for n in range(6):
        talk.bash(f"step {n}", "fine", id=str(n))
        talk.messages[:-3] = [Unread() for _ in talk.messages[:-3]]
    talk.say("Done.")

    assert len(uses(run.steps)) == 6 and isinstance(talk.messages[8], Unread)


def test_memory_does_not_grow_with_the_number_of_steps():
    talk = Run(write=lambda entry: None).talk()

    def used_after(steps):
        for n in steps:
            talk.bash(f"step {n} {'x' * 2000}", f"{n} {'y' * 2000}", id=str(n))
            del talk.messages[1:-2]
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = used_after(range(1000, 1300)), used_after(range(1300, 2000))
    finally:
        tracemalloc.stop()
    assert late - early < 70_000  # 100 bytes for each step
