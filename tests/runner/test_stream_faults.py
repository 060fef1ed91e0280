"""Odd and broken streams, from a fake CLI."""

import json

import pytest

from support.fakes import INIT, RUN, emit, fake_claude, result, said, tool_result, tool_use


def feed(cli, data, *more):
    fake_claude(cli, f"cat {cli.write('stream', data)}", *more)


def line(message):
    return json.dumps(message, ensure_ascii=False).encode() + b"\n"


@pytest.mark.parametrize("size", [70 << 10, 20 << 20])
def test_long_lines_arrive_whole(cli, size):
    feed(cli, line(said("x" * size)) + line(result()))
    assert len(cli.run(*RUN).expect(0).of("text")[0]["text"]) == size


def test_a_line_past_the_limit_is_dropped_with_a_warning(cli):
    fake_claude(cli, "head -c 70000000 /dev/zero; echo", emit(result()))
    assert "64 MiB" in cli.run(*RUN).expect(0).of("warning")[0]["message"]


def test_noise_goes_only_to_the_raw_file(cli):
    noise = b'Welcome!\n\n{"type": "assis\n[1]\nnull\n' + b"[" * 100_000 + b"\n"
    data = noise + line(said("a?b")).replace(b"?", b"\xbb") + line(result())[:-1]
    feed(cli, data)
    done = cli.run(*RUN, "--raw", cli.root / "raw").expect(0)
    assert [event["type"] for event in done.events] == ["start", "prompt", "text", "end"]
    assert (done.of("text")[0]["text"], done.end["result"]) == ("a\ufffdb", "Done.")
    assert (cli.root / "raw").read_bytes() == data + b"\n"


def test_a_character_may_be_split_over_two_writes(cli):
    first, second = line(result("大")).split(b"\xa4")
    feed(cli, first, "sleep 0.2", f"cat {cli.write('rest', bytes([0xA4]) + second)}")
    assert cli.run(*RUN).expect(0).end["result"] == "大"


def test_no_reader_finds_a_line_break_inside_an_event(cli):
    text = "a\u2028b\u2029c\x85d\x0be\x1cf\rg"
    fake_claude(cli, emit(said(text + "\ud83d"), result()))
    assert cli.run(*RUN).expect(0).of("text")[0]["text"] == text + "\ufffd"


def test_drift_is_ignored(cli):
    drift = [
        {"type": "hologram"},
        {"type": "rate_limit_event", "rate_limit_info": {"status": "allowed"}},
        {"type": "assistant", "message": "text"},
        {"type": "assistant", "message": {"content": [7, {"type": "text", "text": 7}]}},
        {"type": "system", "subtype": "api_retry", "error_status": 529},
        tool_result("never-started"),
    ]
    fake_claude(cli, emit(INIT, *drift, result(usage="many", new_field=1)))
    done = cli.run(*RUN).expect(0)
    assert len(done.events) == 3 and done.end["usage"]["input_tokens"] is None


def test_a_failing_tool_and_an_agent_s_words_fail_nothing(cli):
    words = "401 Unauthorized: quota exceeded"
    fake_claude(cli, emit(tool_use(command="x"), tool_result(is_error=True), result(words)))
    done = cli.run(*RUN).expect(0)
    assert done.of("tool")[0]["error"] is True and done.end["failure"] is None


@pytest.mark.parametrize(
    ("commands", "failure", "detail"),
    [
        (["true"], "protocol", "exited 0 without"),
        (["echo 'no such flag' >&2; exit 7"], "agent", "exited 7 without finishing its turn: no"),
        (["kill -9 $$"], "agent", "killed by SIGKILL"),
        ([emit(result("Bad key", is_error=True, api_error_status=401))], "auth", "Bad key"),
        ([emit(result("Oops", is_error=True))], "agent", "Oops"),
        ([emit(result(stop_reason="max_tokens"))], "model", "cut off"),
        ([emit(result()), "exit 3"], "agent", "exited 3"),
    ],
)
def test_success_needs_proof(cli, commands, failure, detail):
    fake_claude(cli, *commands)
    end = cli.run(*RUN).expect(1).end
    assert (end["status"], end["failure"]) == ("failed", failure) and detail in end["detail"]


def test_open_tools_and_subagents_are_closed_before_the_end(cli):
    inner = tool_use("t2", command="ls") | {"parent_tool_use_id": "t1"}
    fake_claude(cli, emit(tool_use(name="Agent", description="Look", subagent_type="Plan"), inner))
    done = cli.run(*RUN).expect(1)
    assert [tool["error"] for tool in done.of("tool")] == [None, None]
    assert done.of("subagent_end")[0]["status"] == "interrupted"


def test_summaries_are_one_short_line_with_paths_relative(cli):
    calls = [
        tool_use("a", command="\nfirst\nsecond"),
        tool_use("b", command="x" * 500),
        tool_use("c", "Edit", file_path=f"{cli.cwd}/src/a.py"),
        tool_use("d", "Read", file_path="/etc/hosts"),
        tool_use("e", "TodoWrite"),
    ]
    fake_claude(cli, emit(*calls, result()))
    assert [tool["summary"] for tool in cli.run(*RUN).of("tool_start")] == [
        *("Bash: first", f"Bash: {'x' * 113}…", "Edit: src/a.py", "Read: /etc/hosts", "TodoWrite")
    ]


def test_a_hang_after_the_result_is_a_success(cli):
    fake_claude(cli, emit(result()), "exec sleep 999")
    assert cli.run(*RUN, "--idle-timeout", "3").expect(0).end["exit_code"] is None
    cli.expect_nothing_left()


def test_a_child_that_holds_stdout_does_not_hold_the_run(cli):
    fake_claude(cli, "sleep 999 &", emit(result()))
    assert cli.run(*RUN).expect(0).end["exit_code"] == 0
    cli.expect_nothing_left()


def test_work_after_an_early_result_is_kept(cli):
    later = ["sleep 3", emit(said("More.")), "touch late.txt", emit(result("Second."))]
    fake_claude(cli, emit(result("First.")), *later)
    assert cli.run(*RUN).expect(0).end["result"] == "Second."
    assert (cli.cwd / "late.txt").exists()


def test_a_silent_tool_is_not_idle(cli):
    fake_claude(cli, emit(tool_use(command="x")), "sleep 3", emit(tool_result(), result()))
    cli.run(*RUN, "--idle-timeout", "1.5").expect(0)


def test_silence_with_nothing_under_way_is_idle(cli):
    fake_claude(cli, emit(INIT), "exec sleep 999")
    assert "--idle-timeout" in cli.run(*RUN, "--idle-timeout", "0.3").expect(3).end["detail"]


def test_a_flood_on_stderr_passes_through(cli):
    fake_claude(cli, "head -c 3000000 /dev/zero | tr '\\0' x >&2", emit(result()))
    assert cli.run(*RUN).expect(0).stderr == "x" * 3_000_000


def test_a_cli_that_does_not_read_its_prompt_holds_nothing_up(cli):
    fake_claude(cli, "exec <&-", emit(result()))
    cli.run("claude", "--script", "demo", input="x" * 2_000_000).expect(0)
