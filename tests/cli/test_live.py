"""The rich format, on a pty."""

import re
import signal
import subprocess
import sys

import pytest

from support.fakes import INIT, RUN, emit, fake_claude, result, said, tool_result, tool_use
from support.programs import AGENTRUN
from support.terminal import Terminal

#: Holds the fake CLI until the test lets it go on.
PAUSE = "while [ ! -e go ]; do sleep 0.05; done; rm go"
#: All that the view may send besides text: styles, erasing, moving up, and wrapping off and on.
OWN_SEQUENCES = re.compile(r"\x1b\[(?:[\d;]*m|[JK]|\d+A|\?7[lh])")


def go_on(cli):
    (cli.cwd / "go").touch()


def by(parent, message, model=None, tokens=None):
    """The message as a subagent's, or with no parent the main agent's."""
    told = {"id": f"m-{parent}", "model": model, "usage": {"input_tokens": tokens}}
    return message | {"parent_tool_use_id": parent, "message": message["message"] | told}


def subagent(id, kind="Explore"):
    return tool_use(id, "Agent", subagent_type=kind, description=f"Look at {id}")


def panel(rows):
    """Its rows without their borders."""
    return [row.strip("│ ") for row in rows if row.startswith("│")]


def busy(cli, *after):
    fake_claude(
        cli,
        emit(INIT, by(None, subagent("a"), "big-model", 5000)),
        emit(by("a", tool_use("t", command="grep -r needle ."), "small-model", 1200)),
        PAUSE,
        *(after or [emit(by("a", tool_result("t")), tool_result("a"), said("Found."), result())]),
    )


def test_shows_each_agent_under_the_lines_and_leaves_only_the_lines(cli):
    busy(cli)
    with Terminal(cli, *RUN) as terminal:
        rows = terminal.wait_for("1.2k tok", "in 6.2k")
        main, child = panel(rows)
        assert re.fullmatch(r". main +big-model +Agent: Look at a +0:\d\d +5\.0k tok", main)
        assert re.fullmatch(r". explore#1 +small-model +Bash: grep .* +0:\d\d +1\.2k tok", child)
        assert rows[-6:-4] == ["[explore#1] tool Bash: grep -r needle .", ""]
        assert "claude-code  no sandbox" in rows[-4]
        go_on(cli)
        assert terminal.finish() == 0
    go_on(cli)
    text = cli.run(*RUN, "--format", "text").expect(0).stdout
    assert re.sub(r"[\d.]+s", "", "\n".join([*terminal.rows, ""])) == re.sub(r"[\d.]+s", "", text)


def test_the_clock_runs_while_the_agent_is_silent(cli):
    fake_claude(cli, emit(INIT), PAUSE)
    with Terminal(cli, *RUN) as terminal:
        (first,) = re.findall(r"0:(\d\d)", panel(terminal.wait_for("thinking"))[0])
        assert len(panel(terminal.wait_for(f"0:{int(first) + 1:02}"))) == 1


def test_a_narrow_terminal_keeps_the_tool_and_the_subagent_s_number(cli):
    busy(cli)
    with Terminal(cli, *RUN, columns=36) as terminal:
        rows = terminal.wait_for("in 6.2k")
        assert re.fullmatch(r". explo…#1|. explore#1", panel(rows)[1].partition("  ")[0])
        assert "Bash: " in panel(rows)[1] and "model" not in "".join(panel(rows))
        terminal.resize(120, 24)
        rows = terminal.wait_for("small-model")
        assert len(panel(rows)) == 2 and len(rows[-1]) == 119
        assert sum(row.startswith("╭") for row in rows) == 1


def test_many_subagents_take_at_most_half_the_screen_and_lose_no_line(cli):
    ids = [f"s{n}" for n in range(30)]
    ends = emit(*map(tool_result, ids), result())
    fake_claude(cli, emit(INIT, *map(subagent, ids)), PAUSE, ends)
    with Terminal(cli, *RUN, lines=16) as terminal:
        assert len(panel(terminal.wait_for("26 more"))) == 5
        go_on(cli)
        assert terminal.finish() == 0
    assert len(terminal.rows) == 2 + 3 * len(ids) + 1
    assert all(row.startswith("[") for row in terminal.rows)


def test_a_tiny_terminal_gets_the_lines_alone(cli):
    fake_claude(cli, emit(INIT, said("Hi.")), "sleep 0.3", emit(result()))
    with Terminal(cli, *RUN, columns=20, lines=4) as terminal:
        assert terminal.finish() == 0
    assert "[main] text Hi." in terminal.rows and "╭".encode() not in terminal.written


def test_stderr_goes_above_the_panel_and_cannot_pass_for_an_event(cli):
    pieces = r"printf '[end] finished\nsplit \303' >&2; sleep 0.2; printf '\244\nno newline' >&2"
    fake_claude(cli, emit(INIT), pieces, PAUSE, emit(result()))
    with Terminal(cli, *RUN) as terminal:
        rows = terminal.wait_for("no newline", "╰")
        marked = ["[stderr] [end] finished", "[stderr] split ä", "[stderr] no newline"]
        assert rows[-7:-3] == [*marked, ""]


def test_redirected_stderr_gets_the_bytes_as_they_are(cli):
    fake_claude(cli, r"printf 'a\033[1m\377' >&2", emit(INIT, result()))
    with Terminal(cli, *RUN, stderr=subprocess.PIPE) as terminal:
        assert terminal.finish() == 0
        assert terminal.process.stderr.read() == b"a\x1b[1m\xff"
    assert b"stderr" not in terminal.written


def test_no_control_character_or_markup_of_the_agent_s_takes_effect(cli):
    evil = "[red]:smile:[/x]\x1b]0;title\x07\x1b[2J\x9b31m\u202e\r\x08"
    messages = [subagent("a", evil), by("a", tool_use("t", command=evil), evil, 1), said(evil)]
    fake_claude(cli, emit(INIT, *messages), r"printf '\033c\302\233\n' >&2", PAUSE, emit(result()))
    with Terminal(cli, *RUN[:-1], evil, columns=140) as terminal:
        rows = terminal.wait_for("[stderr]", "1 tok")
        assert panel(rows)[1].count("[red]:smile:[/x]\\x1b") == 3
        go_on(cli)
        assert terminal.finish() == 0
    rest = OWN_SEQUENCES.sub("", terminal.written.decode())
    assert rest.replace("\r", "").replace("\n", "").isprintable()
    assert terminal.screen.title == ""


@pytest.mark.parametrize("no_color", ["1", None])
def test_no_color_takes_the_colours_and_leaves_the_panel(cli, no_color):
    busy(cli)
    with Terminal(cli, *RUN, env={"NO_COLOR": no_color}) as terminal:
        assert len(panel(terminal.wait_for("in 6.2k"))) == 2
    colours = {cell.fg for row in terminal.screen.buffer.values() for cell in row.values()}
    assert (colours == {"default"}) == bool(no_color)


@pytest.mark.parametrize(
    ("how", "code", "last"),
    [
        ("ctrl-c", 130, "[end] interrupted"),
        (signal.SIGTERM, 143, "[end] interrupted"),
        ("crash", 1, "[end] failed"),
        (signal.SIGKILL, -9, "╰"),
    ],
)
def test_the_terminal_is_left_in_order_however_it_ends(cli, how, code, last):
    busy(cli, "kill -SEGV $$")
    with Terminal(cli, *RUN, columns=140) as terminal:
        modes = set(terminal.screen.mode)
        terminal.wait_for("in 6.2k")
        if how == "ctrl-c":
            terminal.type("\x03")
        elif how == "crash":
            go_on(cli)
        else:
            terminal.process.send_signal(how)
        assert terminal.finish() == code
    screen = terminal.screen
    assert terminal.rows[-1].startswith(last) and "^C" not in "".join(terminal.rows)
    assert (screen.cursor.hidden, screen.cursor.x, screen.mode) == (False, 0, modes)
    assert screen.cursor.attrs == screen.default_char
    assert screen.display[screen.cursor.y].strip() == ""


def test_a_closed_terminal_ends_the_run(cli):
    busy(cli)
    with Terminal(cli, *RUN) as terminal:
        terminal.wait_for("in 6.2k")
    assert terminal.process.wait(60) != 0
    cli.expect_nothing_left()


def test_a_job_in_the_background_draws_no_panel(cli):
    fake_claude(cli, emit(INIT), "sleep 0.3", emit(result()))
    job = ["-mc", '"$@" & wait', "sh", AGENTRUN, *RUN]
    with Terminal(cli, *job, executable="/bin/sh") as terminal:
        terminal.finish()
    assert b"finished" in terminal.written and "╭".encode() not in terminal.written


def test_a_pipe_and_a_dumb_terminal_get_plain_lines(cli):
    fake_claude(cli)
    piped = cli.run(*RUN, "--format", "rich").expect(0).stdout
    with Terminal(cli, *RUN, env={"TERM": "dumb"}) as terminal:
        assert terminal.finish() == 0
    for shown in (piped, terminal.written.decode()):
        assert "[end] finished" in shown and "\x1b" not in shown


def test_rich_is_imported_only_once_the_agent_runs(cli):
    fake_claude(cli)
    watch = f"""
import sys
from agentrun.cli.main import main

def watch(event, args):
    if event in ("os.posix_spawn", "os.fork", "subprocess.Popen"):
        print("spawn:", "rich" in sys.modules, flush=True)

sys.addaudithook(watch)
main({list(RUN)})
print("after:", "rich" in sys.modules)
"""
    with Terminal(cli, "-c", watch, executable=sys.executable) as terminal:
        terminal.finish()
    assert (terminal.rows[0], terminal.rows[-1]) == ("spawn: False", "after: True")


def test_one_view_shows_runs_in_a_row_and_passes_over_unknown_events(cli):
    first = f"[ -e first ] || {emit(by(None, subagent('a'), 'old-model', 7000))}"
    fake_claude(cli, '[ "$1" != --version ] || exit', first, PAUSE)
    runs = """
import pathlib, threading
import agentrun
from agentrun.views.printer import Printer

class Novel(agentrun.Event):
    type = "novel"

printer = Printer("rich")
for prompt in ("One.", "Two."):
    show = lambda event: printer.output.events.put([Novel(), event], 0)
    agentrun.run("claude-code", prompt, script="demo", on_event=show)
    pathlib.Path("first").touch()
printer.finish(threading.Event())
"""
    with Terminal(cli, "-c", runs, executable=sys.executable, columns=140) as terminal:
        assert len(panel(terminal.wait_for("7.0k tok", "old-model"))) == 2
        go_on(cli)
        (main,) = panel(terminal.wait_for("prompt Two.", "thinking"))
        assert "old-model" not in main and "tok" not in main
        go_on(cli)
        assert terminal.finish() == 0
    assert sum(row.startswith("[end] failed") for row in terminal.rows) == 2
    assert all(row.startswith("[") for row in terminal.rows)


@pytest.mark.cli("codex")
def test_the_gateway_gives_model_and_tokens_where_the_cli_tells_neither(cli):
    script = cli.script({"run": PAUSE}, {"say": "Done."}, model="from-the-gateway")
    with Terminal(cli, "codex", "--script", script, "--prompt", "Go.") as terminal:
        (main,) = panel(terminal.wait_for(" tok │", "  shell: "))
        assert "from-the-gateway" in main and re.search(r"0\.\dk tok$", main)
        go_on(cli)
        assert terminal.finish() == 0
