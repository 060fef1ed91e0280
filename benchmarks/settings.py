"""Compares a run that has a config file and a profile with one that has neither.

Usage: `benchmarks/run.sh settings [claude] [true]`. ROUNDS sets the number of rounds.
"""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import AGENTRUN, KEY, Machine, main, medians

from agentrun.testing.model_server import ModelServer

ROUNDS = int(os.environ.get("ROUNDS", 101))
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


def compare(what: str, machine: Machine, seconds: Callable[[bool, dict[str, str]], float]) -> None:
    """Time `seconds(configured, env)` both ways. Each way keeps its own HOME for all rounds."""

    def environment(configured: bool) -> dict[str, str]:
        home = machine.root / f"home-{configured}"
        home.mkdir()
        if configured:
            config = Path(home, ".config/agentrun/config.toml")
            config.parent.mkdir(parents=True)
            config.write_text(CONFIG)
        return {"HOME": str(home)}

    took = medians(ROUNDS, {way: partial(seconds, way, environment(way)) for way in (False, True)})
    print(
        f"{what}: {1000 * took[False]:.1f} ms without, {1000 * took[True]:.1f} ms with, "
        f"ratio {took[True] / took[False]:.3f}"
    )


def claude(machine: Machine) -> None:
    """A one-tool run of real Claude Code. Flags give the other run the same limits."""
    flags = ["claude-code", "--timeout", "1800", "--max-turns", "20"]
    with ModelServer([{"run": "touch ran"}, {"say": "Done."}], key=KEY) as server:

        def seconds(configured: bool, env: dict[str, str]) -> float:
            argv = [AGENTRUN, *(["quick"] if configured else flags), "--prompt", "Go."]
            took = machine.seconds(argv, env | {"ANTHROPIC_BASE_URL": server.url})
            (machine.cwd / "ran").unlink()  # fails if the tool did not run
            return took

        compare("Claude Code", machine, seconds)


def true(machine: Machine) -> None:
    """`exec` takes no profile, but reads the same config file."""

    def seconds(configured: bool, env: dict[str, str]) -> float:
        flags = [] if configured else ["--timeout", "1800"]
        return machine.seconds([AGENTRUN, "exec", *flags, "--", "true"], env)

    compare("exec -- true", machine, seconds)


if __name__ == "__main__":
    main([claude, true])
