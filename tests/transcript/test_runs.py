"""What a run leaves in the state dir, and who can get at it."""

import json
import os
import sys

import pytest

from agentrun.redact import Redactor
from agentrun.runner.output.translator import Translator
from agentrun.testing.fixture import CWD, Fixture
from agentrun.testing.playback import invocation
from agentrun.transcript.recorder import Recorder
from agentrun.transcript.steps import join, walk
from agentrun.transcript.store import Store
from support.clis import RUNTIMES
from support.disk import on_small_disk
from support.fakes import INIT, RUN, emit, fake_claude, result, said, tool_result, tool_use
from support.harness import wait_for
from support.programs import AGENTRUN, ROOT
from transcript.talking import HEADER

TOKEN = "made-up-token-0123456789"


def test_a_run_that_makes_no_call_to_the_gateway_is_recorded_from_its_stream(cli):
    command = f"curl -H 'Key: {TOKEN}' x\n{'y' * 500}"
    lines = (said("Looking."), tool_use(command=command), tool_result(content="no", is_error=True))
    fake_claude(cli, emit(INIT, *lines, said("Done."), result()))

    done = cli.run(*RUN, "--env", f"API_TOKEN={TOKEN}", "--max-turns", "5").expect(0)

    store = Store(cli.env)
    path, transcript = store.path(done.end["run_id"]), store.load(done.events[0]["run_id"])
    prompt, first, last = (step for step in transcript.steps if step.kind != "note")
    assert (prompt.text, first.text, last.text) == ("Go.", "Looking.", "Done.")
    (tool,) = first.tools
    assert tool.input == {"command": command.replace(TOKEN, "[redacted]")}
    assert (tool.output, tool.error, transcript.end.status) == ("no", True, "finished")
    notes = [step.text for step in transcript.steps if step.kind == "note"]
    assert notes == [each["message"] for each in done.of("warning")] != []
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)


@pytest.mark.parametrize("name", sorted(RUNTIMES))
def test_every_adapter_reports_the_input_and_output_of_its_tools(name):
    fixture = Fixture.load(ROOT / "fixtures" / name, "opencode-task" if name == "acp" else "task")
    runtime, entries = RUNTIMES[name], [HEADER]
    adapter = runtime.adapter()
    adapter.plan(invocation(runtime, fixture))
    stream = Translator(adapter, CWD, Redactor(), record=Recorder(entries.append).add_event)
    for line in fixture.lines:
        stream.feed(line.encode())

    steps = [step for _, step in walk(join(entries).steps)]
    tools = [tool for step in steps for tool in step.tools]
    command = next(tool for tool in tools if "echo hello" in json.dumps(tool.input))
    assert "subject" not in command.input and any(tool.output is not None for tool in tools)
    assert sum(step.call.usage.tokens for step in steps if step.call) == stream.usage.tokens


@pytest.mark.parametrize("how", [["--no-history"], {"AGENTRUN_NO_HISTORY": "1"}], ids=str)
def test_no_history_keeps_nothing_and_the_run_still_has_an_id(cli, how):
    fake_claude(cli)
    done = cli.run(*RUN, env=how) if isinstance(how, dict) else cli.run(*RUN, *how)

    assert done.expect(0).end["run_id"] == done.events[0]["run_id"]
    assert not Store(cli.env).folder.exists()


@pytest.mark.parametrize("sandbox", ["off", pytest.param("on", marks=pytest.mark.sandbox)])
def test_a_state_dir_that_cannot_be_written_is_a_warning(cli, sandbox):
    fake_claude(cli)
    env = {"AGENTRUN_STATE_DIR": cli.write("file", "") / "state", "AGENTRUN_SANDBOX": sandbox}

    done = cli.run(*RUN, env=env).expect(0)

    (warning,) = (each["message"] for each in done.of("warning") if "transcript" in each["message"])
    assert "Not a directory; set AGENTRUN_STATE_DIR" in warning


@pytest.mark.sandbox
@pytest.mark.tool("bwrap")
@pytest.mark.parametrize(("free_kib", "listed"), [(0, []), (8, ["finished"])])
def test_a_full_state_dir_is_a_warning_and_the_list_stays_true(cli, free_kib, listed):
    fake_claude(cli, emit(INIT, *[said("x" * 900)] * 20, result()))
    state = cli.env["AGENTRUN_STATE_DIR"] = cli.folder("state")
    fill = f"head -c {64 - free_kib}K /dev/zero > {state}/other"
    prefix = on_small_disk(state, 64, before=fill, after=f"{AGENTRUN} runs --json > runs.json")

    done = cli.run(*RUN, "--sandbox", "off", prefix=prefix).expect(0)

    assert sum("; free some disk space" in each["message"] for each in done.of("warning")) == 1
    assert [each["status"] for each in json.loads((cli.cwd / "runs.json").read_text())] == listed


def test_a_run_is_running_until_it_is_killed_and_gc_leaves_it_alone(cli):
    fake_claude(cli, emit(INIT, tool_use(command="sleep 600")), "exec sleep 600")
    process, store = cli.start(*RUN), Store(cli.env)
    (summary,) = wait_for(store.summaries, "the transcript")
    run_id = summary.header.run_id

    assert next(e for e in store.follow(run_id) if e.type == "tool_call").name == "Bash"
    assert cli.run("gc", "--all", "--older-than", "0").expect(0).stdout == ""
    assert store.summary(run_id).status == "running"
    process.kill()
    wait_for(lambda: store.summary(run_id).status == "killed", "the lock to be released")
    assert cli.run("gc", "--older-than", "0").expect(0).stdout == ""
    assert "would remove" in cli.run("gc", "--all", "--older-than", "0", "--dry-run").stdout
    os.utime(store.path(run_id), (0, 0))
    assert cli.run("gc").stdout == f"removed {store.path(run_id)}: an old transcript\n"
    assert store.ids() == []


@pytest.mark.sandbox
@pytest.mark.parametrize("moved", [False, True], ids=["its own state dir", "the default one"])
def test_an_agent_can_neither_read_nor_write_transcripts(cli, moved):
    fake_claude(cli)
    store = Store(cli.env)
    earlier = store.path(cli.run(*RUN).expect(0).end["run_id"])
    before, new = earlier.read_bytes(), store.path("0" * 16)
    tries = f"cat {earlier} > seen; ls -l /proc/$$/fd/ >> seen; echo x >> {earlier}; echo x > {new}"
    fake_claude(cli, tries, emit(INIT, result()))
    env = {"AGENTRUN_STATE_DIR": cli.root / "state"} if moved else {}

    cli.run(*RUN, "--allow-write", cli.home, "--no-default-deny-read", env=env).expect(0)

    assert "transcript" not in (cli.cwd / "seen").read_text()
    assert earlier.read_bytes() == before and not new.exists()
    for flag, path in (("--allow-read", earlier), ("--cwd", store.folder)):
        rejection = cli.run(*RUN, flag, path, env=env).rejection()
        assert "would open the transcripts of other runs" in rejection


#: Makes 2,000 model calls, each with 10 kB of new output, and notes the supervisor's memory.
LONG_RUN = """
import http.client, json, os, re, sys
gateway = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].partition("//")[2])
headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"]}
tools = [{"name": "Bash", "input_schema": {}}]
prompt, turn = {"role": "user", "content": "Go."}, []
for n in range(1, 2002):
    body = {"model": "claude-sonnet-4-5", "tools": tools, "messages": [prompt, *turn]}
    gateway.request("POST", "/v1/messages", json.dumps(body), headers)
    answer = json.load(gateway.getresponse())
    block = {"type": "tool_result", "tool_use_id": answer["content"][0]["id"]}
    turn = [answer, {"role": "user", "content": [block | {"content": f"{n:9} " * 1000}]}]
    for message in turn:
        print(json.dumps({"type": message["role"], "message": message}), flush=True)
    if n in (200, 2000):
        status = open(f"/proc/{open('supervisor').read()}/status").read()
        print(re.search(r"VmRSS:\\s*(\\d+)", status)[1], file=sys.stderr)
"""


@pytest.mark.interop
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_supervisors_memory_stays_flat_over_2000_steps(cli):
    fake_claude(
        cli, "cat > /dev/null", f"{sys.executable} {cli.write('a.py', LONG_RUN)}", emit(result())
    )
    script = cli.script({"run": "make"}, {"run": "make"})
    process = cli.start("claude-code", "--script", script, stdin=-1)
    cli.write(cli.cwd / "supervisor", str(process.pid))

    done = cli.finish(process, b"Go.").expect(0)

    early_kb, late_kb = map(int, done.stderr.split())
    print(f"resident memory at step 200: {early_kb} kB, at step 2,000: {late_kb} kB")
    (summary,) = Store(cli.env).summaries()
    # Keeping each output would take 18 MB. The allocator takes a few before it reuses them.
    assert summary.size > 20_000_000 and late_kb - early_kb < 8000
