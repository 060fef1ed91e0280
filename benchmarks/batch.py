"""Measures a batch's overhead. Usage: `python benchmarks/batch.py [local] [fleet] [report]`

The agent is a shell script that writes one file, so only agentrun's work is measured: the
sandbox, one check, git, the ledger and the report. It needs Linux and `scripts/setup.sh tests`.
"""

import os
import statistics
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

sys.path.pop(0)  # this file would hide the tests' package of the same name
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from batch.browser import chromium
from batch.cluster import Cluster, Temporal
from batch.harness import BatchHarness
from batch.sample import write_sample
from support.harness import CliHarness

SIZES = (200, 2000)
FLEET_TASKS, IDLE_WORKERS, IDLE_S = 200, 10, 120


@contextmanager
def batch_of(count):
    with (
        tempfile.TemporaryDirectory() as root,
        closing(CliHarness(root, sandbox=True, real_clis=False)) as cli,
    ):
        batch = BatchHarness(cli)
        batch.delegation.agent('echo "$prompt" > result.txt', "good")
        batch.write(*(batch.task(f"t{n}", check="test -s result.txt") for n in range(count)))
        yield batch


def cpu_s(process, *, children=True):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11 : 15 if children else 13])) / os.sysconf("SC_CLK_TCK")


def memory_mib(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def measure_until_exit(process, each_tick=lambda: None):
    """Return the process's peak memory, its own CPU time, and its CPU time including children."""
    peak = 0
    while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        with suppress(IndexError):  # it has just exited
            peak = memory_mib(process)
        each_tick()
        time.sleep(0.05)
    figures = peak, cpu_s(process, children=False), cpu_s(process)
    assert process.wait() == 0, process.stderr.read()
    return figures


def local():
    peaks = []
    for count in SIZES:
        with batch_of(count) as batch:
            peak, own, whole = measure_until_exit(batch.start())
            assert len(batch.results()) == count
        peaks.append(peak)
        each = f"{own / count * 1000:.0f} ms a task, {whole / count * 1000:.0f} with its children"
        print(f"{count} tasks: peak {peak:.1f} MiB; CPU {each}", flush=True)
    print(f"memory ratio {peaks[1] / peaks[0]:.2f}")


def fleet():
    with batch_of(FLEET_TASKS) as batch, Temporal(batch.cli.folder("server")) as temporal:
        cluster, server = Cluster(batch, temporal), temporal.process
        time.sleep(20)  # the server is busy for a while after it has started
        alone = idle_ms_a_second(server)
        workers = [cluster.worker(f"w{number}") for number in range(2)]
        before = [cpu_s(each) for each in (server, *workers)]
        sizes = {}

        def measure_artifacts():
            if not sizes:
                with suppress(OSError):
                    if archive := next(cluster.artifacts.glob("*/tasks/*/0-*.zip"), None):
                        sizes.update({f.name: f.stat().st_size for f in archive.parent.iterdir()})

        started = time.monotonic()
        peak, own, whole = measure_until_exit(batch.start(*cluster.flags()), measure_artifacts)
        taken = time.monotonic() - started
        used = [cpu_s(each) - was for each, was in zip((server, *workers), before, strict=True)]
        used[0] -= alone * taken / 1000
        events = temporal.history(batch.results()["t0"]["id"]).events

        def each(seconds):
            return f"{seconds / FLEET_TASKS * 1000:.0f} ms"

        print(f"submitter: {each(own)} a task, {each(whole)} with its children; {peak:.0f} MiB")
        print(f"workers: {each(sum(used[1:]))} a task; {memory_mib(workers[0]):.0f} MiB each")
        print(f"server: {each(used[0])} a task")
        print(f"history: {len(events)} events, {sum(e.ByteSize() for e in events)} bytes")
        print(f"artifacts: {len(sizes)} files, {sum(sizes.values())} bytes", flush=True)
        workers += [cluster.worker(f"w{number}") for number in range(2, IDLE_WORKERS)]
        polled = (idle_ms_a_second(server) - alone) / IDLE_WORKERS
        print(f"server: {alone:.1f} ms a second by itself, and {polled:.2f} for each idle worker")


def idle_ms_a_second(server):
    before = cpu_s(server)
    time.sleep(IDLE_S)
    return (cpu_s(server) - before) / IDLE_S * 1000


def report():
    with tempfile.TemporaryDirectory() as name, chromium(folder := Path(name)) as browser:
        for bulk in (1, 500):
            started = time.process_time()
            write_sample(folder, 1000, bulk=bulk)
            written = time.process_time() - started
            size = (folder / "report.html").stat().st_size / 1e6
            rounds = [busy_ms(browser, folder) for _ in range(5)]
            load, search = map(statistics.median, zip(*rounds, strict=True))
            print(
                f"1,000 tasks, {size:.1f} MB: {written:.1f} s of CPU to write; the page's thread "
                f"takes {load:.0f} ms to load it and {search:.0f} for the first search"
            )


def busy_ms(browser, folder):
    with closing(browser.new_page()) as page:
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def after_a_frame():
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(each["value"] for each in metrics if each["name"] == "TaskDuration") * 1000

        page.goto((folder / "report.html").as_uri(), timeout=0)
        loaded = after_a_frame()
        page.fill("#filters input", "out of scope")
        return loaded, after_a_frame() - loaded


if __name__ == "__main__":
    parts = {part.__name__: part for part in (local, fleet, report)}
    for name in sys.argv[1:] or parts:
        parts[name]()
