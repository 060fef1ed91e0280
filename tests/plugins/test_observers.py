"""Installed observers get every event of every command, and cannot change what it does."""

import json
import shutil
import sys
import textwrap
import tomllib

import pytest

from batch.cluster import Cluster, Temporal
from batch.harness import BatchHarness
from delegation.harness import DelegationHarness
from support.fakes import INIT, RUN, emit, fake_claude, result, said
from support.harness import KEY, wait_for
from support.install import built_wheel, pip_install
from support.programs import ROOT

EXAMPLE = ROOT / "examples/observer"
NO_ORIGIN = {"batch": None, "task": None, "delegation": None, "run": None}
HEADER = """
import json, os, sys, time
from agentrun.plugin.observer import hookimpl
"""
RECORDER = """
@hookimpl
def agentrun_event(event, origin):
    with open(os.environ["SEEN"], "a") as file:
        file.write(json.dumps([event.to_dict(), vars(origin)]) + "\\n")
"""
HOOK = "@hookimpl\ndef agentrun_event(event):\n    "
BROKEN = {
    "raises": (HOOK + "1 / 0", "raised ZeroDivisionError"),
    "exits": (HOOK + "sys.exit(9)", "raised SystemExit: 9"),
    "hangs": (HOOK + "time.sleep(3600)", "did not finish within 2 s"),
    "spins": (HOOK + "while True: pass", "did not finish within 2 s"),
    "prints": (HOOK + "print('noise'); sys.stdout.buffer.write(b'noise')", "printed to stdout"),
    "prints on import": ("print('noise')\n" + HOOK + "pass", "printed to stdout"),
    "hangs on import": ("time.sleep(3600)", "did not finish within 2 s"),
    "exits on import": ("sys.exit(9)", "cannot be loaded (SystemExit: 9)"),
    "syntax": ("def (", "cannot be loaded (SyntaxError"),
    "misspelt": (HOOK.replace("_event", "_evnet") + "pass", "no agentrun_event function"),
    "wrong argument": (HOOK.replace("(event)", "(item)") + "pass", "are declared in the hookimpl"),
    "async": (HOOK.replace("def", "async def") + "pass", "must be a plain function"),
}


def install_observer(cli, name, code):
    folder = cli.folder("plugins")
    cli.write(folder / f"{name}.py", HEADER + code)
    entry = f"[agentrun.observers]\n{name} = {name}\n"
    cli.write(folder / f"{name}-1.0.dist-info/entry_points.txt", entry)
    cli.env["AGENTRUN_PLUGIN_PATH"] = str(folder)


@pytest.fixture
def seen(cli):
    """Install an observer that records. Returns a function that gives its events and origins."""
    install_observer(cli, "recorder", RECORDER)
    cli.env["SEEN"] = str(cli.write("seen", ""))

    def seen(name="seen"):
        pairs = list(map(json.loads, (cli.root / name).read_text().splitlines()))
        return [event for event, _ in pairs], [origin for _, origin in pairs]

    return seen


def python(cli, code):
    """The code ends with `os._exit`, so only what was delivered during the call counts."""
    code = f"import agentrun, os, sys\n{textwrap.dedent(code)}\nsys.stdout.flush(); os._exit(0)"
    return cli.run("-c", code, executable=sys.executable).expect(0)


def printed(done):
    return list(map(json.loads, done.stdout.splitlines()))


def test_a_run_is_observed_as_it_is_printed(cli, seen):
    fake_claude(cli, emit(INIT, said(f"It is {KEY}."), result(KEY)))
    done = cli.run(*RUN, "--env", f"API_TOKEN={KEY}").expect(0)
    events, origins = seen()
    assert events == done.events and done.stderr == ""
    assert done.end["result"] == "[redacted]" and KEY not in json.dumps(events)
    ids = {name: origins[0][name] for name in ("invocation", "run")}
    assert origins == [NO_ORIGIN | ids] * len(events) and all(ids.values())


def test_a_rejected_run_is_observed(cli, seen):
    done = cli.run(*RUN, "--max-turns", "many")
    assert done.rejection() and seen()[0] == done.events and seen()[1][0]["run"]


def test_python_runs_are_observed_and_each_has_its_own_id(cli, seen):
    fake_claude(cli)
    done = python(
        cli,
        """
        import asyncio
        agentrun.run("claude", "Go.", script="demo", on_event=lambda e: print(e.to_json()))
        async def main():
            async with agentrun.start("claude", "Go.", script="demo") as run:
                async for event in run:
                    print(event.to_json())
        asyncio.run(main())
        try:
            agentrun.run("claude", "Go.", max_turns=-1)
        except agentrun.Rejected as error:
            print(error, file=sys.stderr)
        """,
    )
    (*events, rejected), origins = seen()
    assert events == printed(done) != []
    assert (rejected["status"], rejected["detail"]) == ("rejected", done.stderr.strip())
    assert len({origin["run"] for origin in origins}) == 3


@pytest.mark.sandbox
@pytest.mark.tool("curl")
@pytest.mark.parametrize("caller", ["cli", "python"])
def test_a_command_s_events_are_observed_redacted(cli, seen, caller):
    install_observer(cli, "noisy", BROKEN["prints"][0])
    secret = "made-up-token-0123"
    line = 'curl -s -o /dev/null "http://$API_TOKEN.invalid"; echo out'  # the proxy denies it
    if caller == "cli":
        done = cli.sh(line, "--env", f"API_TOKEN={secret}", "--allow-host", "other.invalid")
    else:
        options = {"env": [f"API_TOKEN={secret}"], "allow_host": ["other.invalid"]}
        done = python(cli, f"agentrun.execute(['sh', '-c', {line!r}], **{options})")
    (event,), (origin,) = seen()
    assert (event["host"], event["allowed"]) == ("[redacted].invalid", False) and origin["run"]
    assert done.expect(0).stdout == "out\n"


@pytest.mark.parametrize("caller", ["cli", "python"])
def test_a_delegation_is_observed_with_its_receipt_last(cli, seen, caller):
    cli.repo()
    delegation = DelegationHarness(cli)
    agents = ["--agent", "codex", *delegation.agent("touch new", "good")]  # codex is missing
    if caller == "cli":
        done = cli.run(*delegation.args(*agents)).expect(0)
    else:
        call = 'agentrun.delegate(["codex", "claude:good"], "Go.", script="demo", on_event=show)'
        done = python(cli, f"show = lambda event: print(event.to_json())\n{call}")
    events, origins = seen()
    assert events == printed(done) and events[-1]["type"] == "receipt"
    assert {origin["delegation"] for origin in origins} == {events[-1]["id"]}
    ends = {
        o["run"]: e["status"]
        for e, o in zip(events, origins, strict=True)
        if o["run"]
        if e["type"] == "end"
    }
    assert list(ends.values()) == ["rejected", "finished"] and origins[-1]["run"] is None


def test_each_task_of_a_batch_is_observed_and_a_broken_observer_warns_once(cli, seen):
    install_observer(cli, "noisy", BROKEN["prints"][0])
    batch = BatchHarness(cli)
    batch.write("a", "b")
    results = batch.run("--jobs", "2")
    events, origins = seen()
    for task in "ab":
        own = [(e, o) for e, o in zip(events, origins, strict=True) if o["task"] == task]
        assert [e["type"] for e, _ in own if e["type"] != "warning"] == [
            *("start", "prompt", "end", "receipt")
        ]
        assert {o["delegation"] for _, o in own} == {results[task]["id"], own[-1][0]["id"]}
    (id,) = {origin["batch"] for origin in origins}
    assert id and batch.last.stderr.count("the observer 'noisy'") == 1


@pytest.mark.tool("temporal")
def test_on_a_fleet_the_worker_observes_attempts_and_the_submitter_receipts(cli, seen):
    batch = BatchHarness(cli)
    batch.write("a")
    with Temporal(cli.folder("temporal")) as temporal:
        cluster = Cluster(batch, temporal)
        cluster.worker("one", env={"SEEN": cli.write("seen-by-worker", "")})
        id = batch.run(*cluster.flags())["a"]["id"]
        wait_for(lambda: '"end"' in (cli.root / "seen-by-worker").read_text(), "the end event")
    (receipt,), (origin,) = seen()
    assert (receipt["type"], receipt["id"], origin["task"]) == ("receipt", id, "a")
    events, origins = seen("seen-by-worker")
    assert [e["type"] for e in events if e["type"] != "warning"] == ["start", "prompt", "end"]
    assert {(o["batch"], o["delegation"]) for o in origins} == {(origin["batch"], id)}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_observer_gives_one_warning_and_changes_nothing(cli, seen, fault):
    code, cause = BROKEN[fault]
    install_observer(cli, "broken", code)
    fake_claude(cli, emit(INIT, said("Hello."), result()))
    done = cli.run(*RUN).expect(0)
    (warning,) = (line for line in done.stderr.splitlines() if "agentrun:" in line)
    assert "the observer 'broken' of broken 1.0" in warning and cause in warning
    assert seen()[0] == done.events and "Traceback" not in done.stderr
    assert [e["type"] for e in done.events if e["type"] != "warning"] == [
        *("start", "prompt", "text", "end")
    ]


def test_a_hanging_observer_does_not_change_a_timeout(cli):
    install_observer(cli, "broken", BROKEN["hangs"][0])
    fake_claude(cli, emit(INIT), "sleep 600")
    assert cli.run(*RUN, "--timeout", "1").expect(3).end["status"] == "timeout"


def test_without_observers_the_dispatcher_is_not_imported_and_metadata_is_read_once(cli):
    fake_claude(cli)
    code = """
        opened = []
        sys.addaudithook(lambda event, args: event == "open" and opened.append(str(args[0])))
        for _ in range(2):
            agentrun.run("claude", "Go.", script="demo")
        files = [path for path in opened if path.endswith("entry_points.txt")]
        assert len(files) == len(set(files)) > 0
        assert "agentrun.loading.dispatcher" not in sys.modules and sys.stdout is sys.__stdout__
    """
    python(cli, code)


def test_an_observer_with_a_switch_is_active_only_while_that_is_set(cli, seen):
    entries = cli.root / "plugins/recorder-1.0.dist-info/entry_points.txt"
    switches = "[agentrun.observer_switches]\nRECORD = recorder\nRECORD_TOO = recorder\n"
    entries.write_text(entries.read_text() + switches)
    assert cli.run(*RUN, "--max-turns", "many").rejection() and seen()[0] == []
    done = cli.run(*RUN, "--max-turns", "many", env={"RECORD_TOO": "1"})
    assert seen()[0] == done.events != []


def test_the_manual_shows_the_example():
    manual = "".join(path.read_text() for path in (ROOT / "docs").rglob("plugins.md"))
    assert (EXAMPLE / "agentrun_run_log.py").read_text().partition("import os\n\n")[2] in manual


@pytest.mark.parametrize("installed", [False, pytest.param(True, marks=pytest.mark.install)])
def test_the_example_logs_a_run(cli, tmp_path_factory, installed):
    source, options = shutil.copytree(EXAMPLE, cli.root / "source"), {}
    if installed:
        options["executable"] = pip_install(
            cli.root / "venv", built_wheel(tmp_path_factory), source
        )
    else:
        project = tomllib.loads((source / "pyproject.toml").read_text())["project"]
        ((name, target),) = project["entry-points"]["agentrun.observers"].items()
        entry = f"[agentrun.observers]\n{name} = {target}\n"
        cli.write(source / "example-1.dist-info/entry_points.txt", entry)
        cli.env["AGENTRUN_PLUGIN_PATH"] = str(source)
    fake_claude(cli)
    assert cli.run(*RUN, env={"RUN_LOG": "runs.jsonl"}, **options).expect(0).stderr == ""
    logged = json.loads((cli.cwd / "runs.jsonl").read_text())
    assert logged == {"status": "finished", "tokens": 0, "task": None}
