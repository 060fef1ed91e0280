"""Measures time, memory and leaks under load. Usage: `benchmarks/run.sh load`."""

import asyncio
import json
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from bench import AGENTRUN, KEY, RESULT, Machine, claude_stream, main, serving

import agentrun
from agentrun.testing.model_server import ModelServer

CALLER = f"""
import http.client, json, os
model = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
messages = [{{"role": "user", "content": "?"}}]
body = json.dumps({{"model": "m", "stream": True, "messages": messages}})
for _ in range(int(os.environ["N"])):
    model.request("POST", "/v1/messages", body, {{"x-api-key": os.environ["ANTHROPIC_API_KEY"]}})
    assert b"message_stop" in model.getresponse().read()
print('{RESULT}')
"""


def tenfold(what: str, count: int, machine: Machine, command: Callable[[int], list[str]]) -> None:
    figures = []
    for n in (count, 10 * count):
        argv, started = command(n), time.perf_counter()
        peak = machine.peak_mb(argv)
        figures.append(f"{n:,} in {time.perf_counter() - started:.1f} s and {peak:.0f} MiB")
    print(f"{what}: {'; '.join(figures)}")


def output(machine: Machine) -> None:
    def command(events: int) -> list[str]:
        (machine.cwd / "stream").write_text(claude_stream(events))
        return [*machine.fake("cat stream"), "--script", "demo"]

    tenfold("events", 100_000, machine, command)


def calls(machine: Machine) -> None:
    caller = machine.fake(CALLER, os.path.realpath(sys.executable))
    with ModelServer([{"say": "Yes."}], key=KEY) as server:
        caller += ["--base-url", server.url]
        tenfold("model calls", 1000, machine, lambda n: [*caller, "--env", f"N={n}"])


def connections(machine: Machine) -> None:
    def answer(client: socket.socket) -> None:
        client.recv(1 << 16)
        client.sendall(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")

    with serving(answer, "127.0.0.2") as port:
        curl = [AGENTRUN, "exec", "--allow-host", f"127.0.0.2:{port}", "--", "curl", "-sSfp"]
        curl += ["--fail-early", "--parallel", "--no-progress-meter"]
        tenfold("connections", 1000, machine, lambda n: [*curl, f"127.0.0.2:{port}/[1-{n}]"])


def resources(machine: Machine) -> dict[str, int]:
    """Count everything that a run could leak."""
    working = [link for link in Path("/proc").glob("[0-9]*/cwd") if link.exists()]
    return {
        "descriptors": len(os.listdir("/proc/self/fd")),
        "threads": threading.active_count(),
        "processes": sum(os.path.realpath(link) == str(machine.cwd) for link in working),
        "children": sum(
            len(f.read_text().split()) for f in Path("/proc/self").glob("task/*/children")
        ),
        "folders": len(os.listdir(machine.root / "tmp")),
    }


def own_memory_mb() -> float:
    return int(Path("/proc/self/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


def enter(machine: Machine) -> None:
    os.environ.clear()
    os.environ.update(machine.env)


def at_once(machine: Machine) -> None:
    """Run 64 real Claude Codes at once. Each waits in a tool until all have reached it."""
    count = 64
    enter(machine)

    async def one(name: str) -> None:
        meet = f"touch {name}; until [ $(ls | wc -l) = {count} ]; do sleep 1; done"
        steps = [{"tool": "Bash", "input": {"command": meet, "timeout": 600_000}}, {"say": name}]
        (script := machine.root / name).write_text(json.dumps(steps))
        async with agentrun.start("claude", name, cwd=machine.cwd, script=script) as run:
            lines = [event.to_json() async for event in run]
            end = await run.result()
        assert (end.status, end.result, end.usage.output_tokens) == ("finished", name, 60), end
        assert "".join(lines).count("agent-no-") == "".join(lines).count(name) == 5
        assert '"error":false' in "".join(lines)

    async def all_of_them() -> None:
        await asyncio.gather(*(one(f"agent-no-{number:02}") for number in range(count)))

    before, started = resources(machine), time.perf_counter()
    asyncio.run(all_of_them())
    took = time.perf_counter() - started
    time.sleep(0.1)
    assert resources(machine) == before, (before, resources(machine))
    print(f"{count} agents at once: {took:.0f} s, no crossed event, nothing leaked")


def in_a_row(machine: Machine) -> None:
    """Run a fake CLI that makes one model call, 1,000 times."""
    enter(machine)
    call = 'curl -sf "$ANTHROPIC_BASE_URL/v1/messages" -H "x-api-key: $ANTHROPIC_API_KEY" -d {}'
    machine.fake(f"{call} > /dev/null && echo '{RESULT}'")

    def runs(count: int) -> None:
        for _ in range(count):
            end = agentrun.run(
                "claude", "Go.", cwd=machine.cwd, script="demo", path=[machine.root / "fake"]
            )
            assert (end.status, end.usage_source) == ("finished", "gateway"), end

    before, started = resources(machine), time.perf_counter()
    runs(100)
    early = own_memory_mb()
    runs(900)
    assert resources(machine) == before, (before, resources(machine))
    print(
        f"1,000 runs in a row: {time.perf_counter() - started:.0f} s, nothing leaked; "
        f"{early:.0f} MiB after 100, {own_memory_mb():.0f} MiB at the end"
    )


if __name__ == "__main__":
    main([in_a_row, output, calls, connections, at_once])  # the first measures our own memory
