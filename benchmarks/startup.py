"""Compares the time that agentrun adds to a run with what Anthropic's `srt` adds.

Usage: `benchmarks/run.sh startup [claude] [true] [steps]`. ROUNDS sets the number of rounds.
"""

import os
import statistics
import sys
import time
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from bench import AGENTRUN, KEY, Machine, main, medians, report

from agentrun.plugin import Invocation
from agentrun.testing.model_server import ModelServer
from agentrun_claude_code.launch import plan

ROUNDS = int(os.environ.get("ROUNDS", 41))
ONE_TOOL = [{"run": "touch ran"}, {"say": "Done."}]
CONFIG = """\
timeout = 1800

[profiles.quick]
runtime = "claude-code"
max_turns = 20

[profiles.review]
runtime = "codex"
effort = "high"
allow_host = ["@pypi"]
"""
#: Runs agentrun, and writes the time and its CPU time at the end of each of `STEPS` but the last.
TIMED = """
import sys, time
marks = open(sys.argv.pop(1), "w", 1)
def mark():
    print(time.monotonic(), time.process_time(), file=marks)
mark()
import gc; gc.set_threshold(50_000)
from agentrun.cli.main import program
__import__("agentrun.cli.commands." + ("exec" if sys.argv[1] == "exec" else "run"))
from agentrun.runner.setup.sandbox_setup import Process, SandboxSetup
mark()
start, finish = SandboxSetup.start, Process.finish
def timed_start(*args):
    mark(); process = start(*args); mark()
    Process.finish = timed_finish
    return process
def timed_finish(process):
    Process.finish = finish
    code = finish(process); mark()
    return code
SandboxSetup.start = timed_start
sys.exit(program())
"""
STEPS = (
    "starting Python",
    "imports",
    "flags, settings, plugin, policy and private HOME",
    "starting the sandbox",
    "the command itself",
    "concluding, cleaning up and exiting",
)


def home(machine: Machine, name: str, config: str = "") -> dict[str, str]:
    """The variable for a HOME that is kept between the rounds."""
    folder = machine.root / f"home-{name}"
    folder.mkdir(exist_ok=True)
    if config:
        (folder / ".config/agentrun").mkdir(parents=True, exist_ok=True)
        (folder / ".config/agentrun/config.toml").write_text(config)
    return {"HOME": str(folder)}


class Claude:
    """One-tool runs of real Claude Code, all with the same flags, variables and prompt."""

    def __init__(self, machine: Machine, server: ModelServer) -> None:
        self._machine, self._url = machine, server.url
        cwd, tmp = str(machine.cwd), machine.env["TMPDIR"]
        self._launch = plan(Invocation(prompt="Go.", cwd=cwd, home="", tmp=tmp))

    def run(self, measure: str, argv: Sequence[str], env: dict[str, str]) -> float:
        env = {"ANTHROPIC_BASE_URL": self._url, **env}
        figure: float = getattr(self._machine, measure)(argv, env, self._launch.input)
        (self._machine.cwd / "ran").unlink()  # fails if the tool did not run
        return figure

    def bare(self, name: str, wrapper: Sequence[str] = (), measure: str = "seconds") -> float:
        argv = [*wrapper, "claude", *self._launch.args]
        return self.run(measure, argv, home(self._machine, name) | dict(self._launch.env))


def claude(machine: Machine) -> None:
    """The warm-up round is the first use of each HOME."""
    srt = machine.srt("127.0.0.1")
    srt += ["env", "NO_PROXY=", "no_proxy=", f"TMPDIR={machine.env['TMPDIR']}"]
    plain = [AGENTRUN, "claude-code", "--no-history", "--prompt", "Go."], home(machine, "plain")
    configured = [AGENTRUN, "quick", "--prompt", "Go."], home(machine, "configured", CONFIG)
    with ModelServer(ONE_TOOL, key=KEY) as server:
        cli = Claude(machine, server)
        took = medians(
            ROUNDS,
            {
                "bare": partial(cli.bare, "bare"),
                "no config, no history": partial(cli.run, "seconds", *plain),
                "srt": partial(cli.bare, "srt", srt),
                "config and history": partial(cli.run, "seconds", *configured),
            },
        )
        ours = partial(cli.run, "peak_mb", *configured)
        peak = medians(3, {"ours": ours, "srt": partial(cli.bare, "srt", srt, "peak_mb")})
    bare, theirs = 1000 * took.pop("bare"), 1000 * took.pop("srt")
    for name, seconds in took.items():
        what = f"added to a {bare:.0f} ms run of Claude Code, {name}"
        report(what, 1000 * seconds - bare, theirs - bare, "ms")
    report("peak memory of the supervisor", peak["ours"], peak["srt"], "MiB")


def true(machine: Machine) -> None:
    ours = partial(machine.seconds, [AGENTRUN, "exec", "--", "true"])
    took = medians(
        ROUNDS,
        {
            "no config": ours,
            "srt": partial(machine.seconds, [*machine.srt(), "true"]),
            "with a config": partial(ours, home(machine, "configured", CONFIG)),
        },
    )
    theirs = 1000 * took.pop("srt")
    for name, seconds in took.items():
        report(f"exec -- true, {name}", 1000 * seconds, theirs, "ms")


def steps(machine: Machine) -> None:
    """Where the time goes, with a config file and history. CPU time is that of agentrun alone."""
    env, file = home(machine, "configured", CONFIG), machine.root / "marks"
    timed = [sys.executable, "-c", TIMED, str(file)]
    rows: dict[str, list[list[tuple[float, float]]]] = {"Claude Code": [], "exec -- true": []}

    def note(name: str, run: partial[float]) -> float:
        started, seconds = time.monotonic(), run()
        marks = [tuple(map(float, line.split())) for line in file.read_text().splitlines()]
        marks = [(started, 0), *marks, (started + seconds, float("nan"))]
        rows[name].append([(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(marks)])
        return seconds

    with ModelServer(ONE_TOOL, key=KEY) as server:
        cli = Claude(machine, server)
        run = partial(cli.run, "seconds", [*timed, "quick", "--prompt", "Go."], env)
        command = partial(machine.seconds, [*timed, "exec", "--", "true"], env)
        took = medians(
            ROUNDS // 2,
            {
                "used": partial(cli.bare, "bare"),
                "run": partial(note, "Claude Code", run),
                "empty": lambda: cli.bare(f"empty-{time.time_ns()}"),
                "exec": partial(note, "exec -- true", command),
            },
        )
    for name, rounds in rows.items():
        print(f"{name}, in ms:")
        for step, spent in zip(STEPS, zip(*rounds[1:], strict=True), strict=True):
            wall, cpu = (1000 * statistics.median(each) for each in zip(*spent, strict=True))
            print(f"  {wall:6.1f} {step}" + ("" if step == STEPS[-1] else f" ({cpu:.1f} of CPU)"))
    used, empty = 1000 * took["used"], 1000 * took["empty"]
    print(f"bare Claude Code: {used:.1f} ms with a used HOME, {empty:.1f} ms with an empty one")


if __name__ == "__main__":
    main([claude, true, steps])
