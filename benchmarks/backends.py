"""Compares the Linux sandbox back ends. Usage: `benchmarks/run.sh backends`."""

import os
import resource
from functools import partial

from bench import AGENTRUN, Machine, main, medians

BACKENDS = ("bubblewrap", "landlock")
ROUNDS = int(os.environ.get("ROUNDS", "11"))
FILES = 2000


def compare(machine: Machine, what: str, *args: str) -> None:
    def cpu_ms(backend: str) -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        machine.output([AGENTRUN, *args], {"AGENTRUN_SANDBOX_BACKEND": backend})
        return (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) * 1000

    usual, landlock = medians(ROUNDS, {name: partial(cpu_ms, name) for name in BACKENDS}).values()
    print(f"{what}: CPU {usual:.0f} ms, Landlock {landlock:.0f} ms, ratio {landlock / usual:.2f}")


def start(machine: Machine) -> None:
    compare(machine, "exec -- true", "exec", "--", "true")


def claude(machine: Machine) -> None:
    (script := machine.root / "script").write_text('{"steps": [{"run": "true"}, {"say": "Done."}]}')
    compare(machine, "one tool of Claude Code", "claude", "--script", str(script), "--prompt=Go.")


def files(machine: Machine) -> None:
    (machine.cwd / "tree").mkdir()
    for number in range(FILES):
        (machine.cwd / f"tree/{number}").write_text("x")
    script = "cp -R tree copy && cat copy/* > /dev/null && rm -r copy"
    compare(machine, f"copy, read and remove {FILES} files", "exec", "--", "sh", "-c", script)


if __name__ == "__main__":
    main([start, claude, files])
