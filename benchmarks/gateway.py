"""Compares the gateway's CPU time for each MB of request with that of commit 72764a3.

Usage: `benchmarks/run.sh gateway`. ROUNDS sets the number of rounds.

Real Claude Code reads one source file in each call, and its requests are recorded. A fake CLI then
sends them through each gateway to the scripted model, over TLS. History is on.
"""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from bench import AGENTRUN, KEY, RESULT, TOOLS, Machine, main, medians, report

from agentrun.testing.model_server import ModelServer

ROUNDS = int(os.environ.get("ROUNDS", 11))
CALLS = 100
#: Sends each line of the file `requests`.
SENDER = f"""
import http.client, json, os
gateway = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
headers = json.load(open("headers")) | {{"x-api-key": os.environ["ANTHROPIC_API_KEY"]}}
for body in open("requests", "rb"):
    gateway.request("POST", "/v1/messages?beta=true", body.strip(), headers)
    assert b"message_stop" in gateway.getresponse().read()
print('{RESULT}')
"""


class CpuTimes(list[int]):
    """Replaces the server's list of requests, to note agentrun's CPU time at each, in ns."""

    pid = 0

    def append(self, _: object) -> None:
        threads = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        super().append(sum(int(each.read_text().split()[0]) for each in threads))


def record(machine: Machine, server: ModelServer, env: dict[str, str]) -> list[int]:
    """Save real Claude Code's requests as it sent them, and return their sizes."""
    machine.output([AGENTRUN, "claude-code", "--no-history", "--prompt", "Read the code."], env)
    calls = [each for each in server.requests if each.path.startswith("/v1/messages")]
    texts = (json.dumps(each.body, ensure_ascii=False, separators=(",", ":")) for each in calls)
    bodies = [text.encode() for text in texts]
    assert len(bodies) == CALLS
    (machine.cwd / "requests").write_bytes(b"\n".join(bodies))
    headers = {k: v for k, v in calls[0].headers.items() if k not in ("host", "content-length")}
    (machine.cwd / "headers").write_text(json.dumps(headers))
    return list(map(len, bodies))


def conversation(machine: Machine) -> None:
    sources = sorted(Path(TOOLS, "baseline-source/src").rglob("*.py"))
    sources = [each for each in sources if each.stat().st_size > 1000][: CALLS - 1]
    for number, source in enumerate(sources):
        (machine.cwd / f"{number}.py").write_bytes(source.read_bytes())
    steps = [
        {"tool": "Read", "input": {"file_path": f"{machine.cwd}/{number}.py"}}
        for number in range(len(sources))
    ]
    with ModelServer([*steps, {"say": "Done."}], key=KEY, tls=True) as server:
        env = {"ANTHROPIC_BASE_URL": server.url, "SSL_CERT_FILE": server.ca_file}
        sizes = record(machine, server, env)
        _, *args = machine.fake(SENDER, os.path.realpath(sys.executable))

        def cpu_ms(program: str) -> float:
            server.requests = times = CpuTimes()
            with subprocess.Popen(
                [program, *args], cwd=machine.cwd, env=machine.env | env, stdout=subprocess.DEVNULL
            ) as process:
                times.pid = process.pid
            assert process.returncode == 0 and len(times) == CALLS
            return (times[-1] - times[1]) / 1e6  # the first call still imports code

        programs = (AGENTRUN, str(TOOLS / "baseline/bin/agentrun"))
        took = medians(ROUNDS, {program: partial(cpu_ms, program) for program in programs})
    ours, theirs = (ms / (sum(sizes[2:]) / 1e6) for ms in took.values())
    print(f"{CALLS} requests that grow from {sizes[0] / 1e3:.0f} to {sizes[-1] / 1e3:.0f} kB")
    report("CPU for each MB", ours, theirs, "ms", "72764a3")


if __name__ == "__main__":
    main([conversation])
