"""Times the history on made-up transcripts. Run it with .venv/bin/python; it needs Chromium."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import AGENTRUN

# In place of this folder, whose batch.py would hide the tests' package of that name.
sys.path[0] = str(Path(__file__).resolve().parents[1] / "tests")

from batch.browser import chromium  # noqa: E402
from batch.sample import write_sample  # noqa: E402
from history.sample import fix, write_transcript  # noqa: E402

ROUNDS = 3


def command_cpu(state: Path, *args: str) -> float:
    """The CPU seconds of a command, whose output goes to `out.html`."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with open(state / "out.html", "wb") as out:
        env = {"HOME": str(state), "AGENTRUN_STATE_DIR": str(state)}
        subprocess.run([AGENTRUN, *args], env=env, stdout=out, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def opening_cpu(page: Path) -> float:
    """The CPU seconds of Chromium's main thread until the page is painted."""
    with chromium(page.parent) as browser:
        tab = browser.new_page()
        session = tab.context.new_cdp_session(tab)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        tab.goto(page.as_uri(), timeout=0)
        tab.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        metrics = session.send("Performance.getMetrics")["metrics"]
        return float(next(each["value"] for each in metrics if each["name"] == "TaskDuration"))


def show(name: str, measure: Callable[[], float]) -> None:
    print(f"{name}: {statistics.median(measure() for _ in range(ROUNDS)):.2f} s", flush=True)


def main(state: Path) -> None:
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}; all times are CPU time")
    id, page = write_transcript(state, "f" * 16, fix(500)), state / "out.html"
    show("log of 2,000 steps", lambda: command_cpu(state, "log", id))
    show("as a page", lambda: command_cpu(state, "log", id, "--format", "html"))
    show(f"opening it ({page.stat().st_size / 1e6:.1f} MB)", lambda: opening_cpu(page))
    for name, rounds in (("without steps", 0), ("with 40 steps for each attempt", 10)):
        write_sample(state, 1000, rounds=rounds)
        show(f"writing a report of 1,000 tasks {name}", partial(rewriting_cpu, state, rounds))
        size = (report := state / "report.html").stat().st_size
        show(f"opening it ({size / 1e6:.1f} MB)", partial(opening_cpu, report))
    count = len(list(state.glob("transcripts/*.jsonl")))
    show(f"runs, with {count:,} transcripts", lambda: command_cpu(state, "runs"))


def rewriting_cpu(state: Path, rounds: int) -> float:
    """The transcripts exist already."""
    started = time.process_time()
    write_sample(state, 1000, rounds=rounds)
    return time.process_time() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
