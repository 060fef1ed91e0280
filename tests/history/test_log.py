"""`agentrun log` on transcripts that are written here: as text, on a terminal and as a page."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

import agentrun
from agentrun._base.sanitize import printable
from agentrun.transcript import entries as e
from agentrun.transcript.store import Store
from agentrun.views.log import page as log_page
from agentrun.views.log.blocks import Layout
from batch.browser import laid_out
from history.sample import fix, tool, write_transcript
from support.terminal import Terminal

ID, OTHER = "ab" + "0" * 14, "ac" + "0" * 14
MARKUP = '</pre></script><script>window.hacked = 1</script>"><img src=x onerror=hacked=1>'
CONTROLS = "\x1b[2J\x1b]0;title\x07\x9b\r\u202e"
ESCAPED = r"\x1b[2J\x1b]0;title\x07\x9b\r\u202e"
in_chromium = pytest.mark.tool("chromium")


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A state dir for the Python API."""
    monkeypatch.setenv("AGENTRUN_STATE_DIR", str(tmp_path))
    return tmp_path


def everywhere(text):
    """A run with this text in each place that an agent or a model service can fill."""
    return [
        e.Message(role="prompt", text=text, images=(text,)),
        e.Message(role="context", text=text),
        e.Message(role="reasoning", step=1, text=text),
        e.Message(role="assistant", step=1, text=text),
        *tool(1, "Bash", {"command": text}, text, error=True),
        *tool(2, text, {text: text}, text),
        e.SubagentStart(id="s", tool="t2", kind=text, description=text),
        e.ModelCall(agent="s", step=3, model=text, usage=e.Counts(input_tokens=1)),
        e.SubagentEnd(id="s", status="failed"),
        e.Note(text=text),
    ]


def body(text):
    """The lines between the heading and the end, without their indentation and times."""
    return [line[6:] for line in text.splitlines() if line.startswith(" ")]


def test_each_result_follows_its_call_and_a_subagent_is_indented(here):
    first, second = tool(1, "Bash", {"command": "a\nb"}, "1"), tool(2, "Read", {"path": "x"}, "2")
    entries = [
        e.Message(role="system", text="You are an agent."),
        *(first[0], second[0], second[2], first[2]),
        e.ToolCall(step=3, id="t3", name="Agent", input={"prompt": "Look."}, summary="Agent: Look"),
        e.SubagentStart(id="s", tool="t3", kind="explore"),
        *tool(4, "Bash", {"command": "false"}, "", error=True, agent="s"),
        e.ToolResult(id="t3", output="Seen."),
    ]
    write_transcript(here, ID, entries)
    assert body(agentrun.log()) == [
        *("Bash", "│ $ a", "│ b", "┆ 1", "Read", "│ path: x", "┆ 2", "Agent", "│ prompt: Look."),
        *("subagent explore", "  Bash failed", "  │ $ false", "result  Agent: Look", "┆ Seen."),
    ]
    full = body(agentrun.log(full=True))
    assert "│ You are an agent." in full
    assert "  claude-sonnet-4-5  2.1s in 14.9k out 0.1k cached 94%" in full


def test_long_output_is_shortened_unless_all_is_wanted(here):
    lines = [*map(str, range(99)), "x" * 1000]
    write_transcript(here, ID, tool(1, "Bash", {"command": "seq"}, "\n".join(lines)))
    short = agentrun.log(ID)
    assert body(short)[5:8] == ["┆ 3", "… 92 more lines", "┆ 96"] and "x" * 400 not in short
    assert short.endswith(f"`agentrun log {ID} --full` leaves nothing out.\n")
    assert [line[2:] for line in body(agentrun.log(ID, full=True))[3:]] == lines


def test_the_latest_is_the_default_and_a_prefix_is_enough(here):
    write_transcript(here, OTHER, fix(), started="2026-03-01T00:00:00.000Z")
    write_transcript(here, ID, fix(), end=None)
    assert agentrun.log().startswith(f"run {ID}") and "\nrun killed" in agentrun.log()
    assert agentrun.log(" AC ").startswith(f"run {OTHER}")
    (transcript,) = agentrun.transcripts("ac")
    assert transcript.steps[2].tools[0].input == {"command": "pytest -q"}
    assert json.loads(agentrun.log("ac", format="atif"))["agent"]["name"] == "claude-code"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["a"], "2 ids start with a; give more of the id"),
        (["../x"], "there is no run, delegation or batch '../x'"),
        ([""], "there is no run, delegation or batch ''"),
        (["--follow", "--format", "html"], "--follow cannot write html"),
        (["--full", "--format", "atif"], "--full is for text"),
        ([OTHER], "is damaged in line 2"),
    ],
)
def test_bad_input_is_rejected(cli, state, args, message):
    write_transcript(state, ID, [])
    path = state / f"transcripts/{write_transcript(state, OTHER, [], end=None)}.jsonl"
    path.write_text(path.read_text() + "{\n")
    done = cli.run("log", *args).expect(2)
    assert message in done.stderr and done.stderr.count("\n") == 1


@given(st.text(), st.integers(24, 60), st.booleans())
def test_any_text_stays_behind_the_bar_and_inside_the_terminal(text, width, prose):
    rows = list(Layout(width=width, full=True).body(1, text, 5, prose=prose))
    assert all(row.startswith("        │") and cell_len(row) <= width for row in rows)
    assert all(printable(row) == row and "\n" not in row for row in rows)
    kept = "".join(row[9:] for row in rows)
    assert "".join(kept.split()) == "".join(printable(text).split())


def test_control_characters_stay_text_on_a_narrow_terminal(cli, state):
    text = f"{CONTROLS}\nrun finished"
    write_transcript(state, ID, everywhere(text), end="failed", cwd=text, model=text, title=text)
    for args in (("log", "--full"), ("runs",)):
        with Terminal(cli, *args, columns=50) as terminal:
            assert terminal.finish() == 0
            assert terminal.screen.title == "" and b"\x1b[2J" not in terminal.written
            assert len(terminal.rows) == terminal.written.count(b"\n")  # the terminal wrapped none
            assert not any(row.startswith("run finished") for row in terminal.rows)
            assert r"\x1b[2J" in "".join(terminal.rows)


def test_follow_prints_each_entry_as_it_comes_and_notices_a_kill(cli, state):
    first, second = tool(1, "Bash", {"command": "make"}, "built"), tool(2, "Read", {"p": "x"}, "")
    with Store({"AGENTRUN_STATE_DIR": str(state)}).create(ID) as file:

        def add(*entries):
            file.write("".join(f"{entry.to_json()}\n" for entry in entries).encode())

        add(e.Header(run_id=ID, runtime="codex", cwd="/shop"), first[0])
        terminal = Terminal(cli, "log", "--follow")
        terminal.wait_for("$ make")
        add(second[0], e.ToolResult(id="t1", output="built", error=True))
        terminal.wait_for("built")
    with terminal:
        assert terminal.finish() == 0 and terminal.rows[-1].startswith("run killed")
        assert body("\n".join(terminal.rows)) == [
            *("Bash", "│ $ make", "Read", "│ p: x", "result  Bash: make", "┆ built"),
            "failed  Bash: make",
        ]


def page_of(here, visit, **options):
    (path := here / "run.html").write_text(agentrun.log(format="html"))
    return visit(path, **options)


@in_chromium
def test_markup_and_control_characters_stay_text_on_the_page(here, visit):
    text = f"{MARKUP}{CONTROLS}!"
    write_transcript(here, ID, everywhere(text), cwd=text, model=text, title=MARKUP)
    page = page_of(here, visit, viewport={"width": 360, "height": 700})
    assert page.locator(".context").is_hidden()
    page.click("#context")
    page.click("#open")
    assert page.locator(".context").is_visible() and page.locator(".output").first.is_visible()
    assert page.evaluate("[window.hacked, document.scripts.length, document.images.length]") == [
        *(None, 1, 0)
    ]
    shown = f"{MARKUP}{ESCAPED}!"
    assert page.locator("h1").text_content() == MARKUP and page.title().startswith(MARKUP)
    assert page.locator(".said, .output, .notice").all_text_contents() == [shown] * 5
    assert page.locator(".input").all_text_contents() == [f"$ {shown}", f"{shown}: {shown}"]
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@in_chromium
def test_a_page_of_2000_steps_lays_out_little_and_can_be_filtered(here, visit):
    write_transcript(here, ID, fix(500))
    page = page_of(here, visit)
    assert page.locator(".step").count() == 2002 and laid_out(page) < 5000
    page.click("#failed")
    assert page.locator(".step:not([hidden])").count() == 500
    page.fill("input", "212 PASSED")
    assert page.locator("#nothing").is_visible()
    page.click("#failed")
    assert page.locator(".step:not([hidden]) code").all_text_contents() == ["pytest -q"] * 500


def test_a_page_cuts_only_its_longest_texts(here, monkeypatch):
    monkeypatch.setattr(log_page, "MAX_CHARACTERS", 10_000)
    outputs = {1: "s" * 3000, 2: "a" + "L" * 50_000 + "z"}
    write_transcript(here, ID, [x for n, o in outputs.items() for x in tool(n, "T", {"k": ""}, o)])
    page = agentrun.log(format="html")
    assert outputs[1] in page and "aLLL" in page and "LLLz" in page
    assert 6900 < page.count("L") < 7100 and f"agentrun log {ID} --full" in page
