"""Records a fixture: the real CLI runs in the sandbox against the scripted model.

It gets a throw-away HOME, no network, and nothing of the caller's environment except PATH. The
recording is kept only if its replay gives the events that the run itself gave.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from agentrun._base import selfexec
from agentrun.events import json_line
from agentrun.loading.runtimes import load_runtime
from agentrun.plugin import Json, Runtime
from agentrun.testing.fixture import CWD, HOME, Fixture
from agentrun.testing.playback import PLACEHOLDER, replay, without_times

#: Longer prose is left out where no event depends on it. It is mostly the CLI's own prompts.
MAX_TEXT = 80
MAX_STDERR = 300
TIMEOUT_S = 300
_INHERITED = ("PATH", "AGENTRUN_PLUGIN_PATH")
_FROM_THE_STREAM = ("text", "tool_start", "tool", "usage", "subagent_start", "subagent_end")


def record(
    runtime: str,
    scenario: str,
    steps: Sequence[Json],
    *,
    model: str | None = None,
    args: Sequence[str] = (),
    resumes: Sequence[Json] | None = None,
    stop_at: str | None = None,
) -> Fixture:
    """Record one run. Raise AssertionError if it is rejected, or if its replay differs.

    `resumes` are the steps of an earlier run, whose session this one continues. `stop_at` names a
    file that a step creates; the run then gets SIGTERM.
    """
    loaded = load_runtime(runtime)
    with tempfile.TemporaryDirectory(prefix="recording") as folder:
        root = Path(os.path.realpath(folder))
        for name in ("home", "project"):
            (root / name).mkdir()
        program = loaded.executable or args[0]
        homes = (f"--env={name}={root}/project" for name in loaded.help_homes)
        ask = ["exec", "--sandbox=on", *homes, "--", program, "--version"]
        version = _agentrun(root, ask, None)[0]
        shutil.rmtree(root / "project")
        (root / "project").mkdir()
        asked = Fixture(
            scenario=scenario,
            origin="recorded",
            source=" ".join([program, *re.findall(r"\d+\.\d(?:[\w.+-]*\w)?", version)[:1]]),
            model=model,
            args=tuple(args),
        )
        if resumes is not None:
            first = replay(
                loaded, _record_run(loaded, root, replace(asked, script=tuple(resumes)), None)
            )
            total = {name: n for name, n in vars(first.running_total).items() if n is not None}
            asked = replace(asked, resume=first.events[-1]["session_id"], running_total=total)
        return _record_run(loaded, root, replace(asked, script=tuple(steps)), stop_at)


def _record_run(runtime: Runtime, root: Path, asked: Fixture, stop_at: str | None) -> Fixture:
    stdout, stderr = _run(runtime, root, asked, stop_at)
    scrub = _scrubber(root, shutil.which(runtime.executable or asked.args[0]))
    live = [json.loads(scrub(line)) for line in stdout.splitlines()]
    if not live or live[-1]["status"] == "rejected":
        raise AssertionError(f"{asked.scenario} did not run: {stderr.strip()}")
    raw = scrub((root / "raw").read_text(encoding="utf-8", errors="replace"))
    fixture = replace(
        asked,
        exit_code=live[-1]["exit_code"] or 0,
        stderr=scrub(stderr).strip()[-MAX_STDERR:] if live[-1]["status"] != "finished" else "",
        status=live[-1]["status"],
        failure=live[-1]["failure"],
        lines=[line for line in raw.split("\n") if line.strip()],
    )
    events = replay(runtime, fixture).events
    ran, replayed = (
        [event for event in without_times(each) if event["type"] in _FROM_THE_STREAM]
        for each in (live, events)
    )
    if ran != replayed:
        raise AssertionError(f"{asked.scenario} ran as {ran}, but replays as {replayed}")
    for number, line in enumerate(fixture.lines):
        lines = [*fixture.lines[:number], _shortened(line), *fixture.lines[number + 1 :]]
        shorter = replace(fixture, lines=lines)
        if lines[number] != line and replay(runtime, shorter).events == events:
            fixture = shorter
    return replace(fixture, events=events)


def _run(runtime: Runtime, root: Path, asked: Fixture, stop_at: str | None) -> tuple[str, str]:
    (root / "script.json").write_text(json.dumps(asked.script))
    options = {
        "--sandbox": "on",
        "--network": "none",
        "--format": "jsonl",
        "--timeout": TIMEOUT_S,
        "--script": root / "script.json",
        "--raw": root / "raw",
        "--prompt": asked.prompt,
        "--model": asked.model,
        "--resume": asked.resume,
        "--session-dir": root / "sessions" if "resume" in runtime.options else None,
    }
    flags = [f"{flag}={value}" for flag, value in options.items() if value]
    return _agentrun(root, [runtime.name, *flags, "--", *asked.args], stop_at)


def _agentrun(root: Path, args: Sequence[str], stop_at: str | None) -> tuple[str, str]:
    """Run agentrun, and return its stdout and stderr."""
    argv = selfexec.command(*args)
    env = {"HOME": str(root / "home"), "LANG": "C.UTF-8"}
    env |= {name: os.environ[name] for name in _INHERITED if name in os.environ}
    with open(root / "stdout", "wb") as stdout, open(root / "stderr", "wb") as stderr:
        process = subprocess.Popen(
            argv,
            cwd=root / "project",
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
        )
    with process:
        while stop_at and process.poll() is None and not (root / "project" / stop_at).exists():
            time.sleep(0.05)
        if stop_at:
            process.terminate()
    events, said = ((root / name).read_text("utf-8", "replace") for name in ("stdout", "stderr"))
    return events, said


def _scrubber(root: Path, program: str | None) -> Callable[[str], str]:
    """Return a function that replaces local paths and the run's placeholder with fixed values."""
    places = {f"{root}/project": CWD, f"{root}/home": "/home/user", str(root): "/recording"}
    for path in (os.path.realpath(program), program) if program else ():
        prefix = re.match("(.+?)/(node_modules|bin)/", path)
        if prefix and not prefix[1].startswith("/usr"):
            places[prefix[1]] = "/opt/cli"
    places["/run/agentrun/home"] = HOME

    def scrub(text: str) -> str:
        for place in sorted(places, key=len, reverse=True):
            text = text.replace(place, places[place])
            # CLIs name a project's folder after its path, and make a path relative to the root.
            text = text.replace(re.sub(r"[\W_]", "-", place), places[place].replace("/", "-"))
            if place.startswith(str(root)):
                text = text.replace(place[1:], places[place][1:])
        return re.sub("agentrun-[0-9a-f]{32}", PLACEHOLDER, text)

    return scrub


def _shortened(line: str) -> str:
    def short(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: short(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(short, value))
        long = isinstance(value, str) and len(value) > MAX_TEXT and " " in value
        return f"[{len(value)} characters]" if long else value

    try:
        message = json.loads(line)
    except ValueError:
        return line
    return line if short(message) == message else json_line(short(message))
