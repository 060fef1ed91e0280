"""Shared by the benchmarks: a temporary HOME and project, and ways to measure commands there."""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

TOOLS = Path(__file__).resolve().parents[1] / ".tools"
AGENTRUN = str(Path(sys.executable).with_name("agentrun"))
KEY = "sk-made-up-0123456789abcdef"
RESULT = json.dumps({"type": "result", "subtype": "success", "is_error": False, "result": "Done."})
_K = TypeVar("_K")


class Machine:
    def __init__(self, root: Path) -> None:
        self.root, self.cwd = root, root / "project"
        for name in ("home", "project", "tmp", "fake"):
            (root / name).mkdir()
        path = f"{TOOLS}/clis/node_modules/.bin:{TOOLS}/srt/node_modules/.bin:{os.defpath}"
        self.env = {"HOME": f"{root}/home", "TMPDIR": f"{root}/tmp", "PATH": path}
        self.env |= {"LANG": "C.UTF-8", "ANTHROPIC_API_KEY": KEY}

    def fake(self, body: str, interpreter: str = "/bin/sh") -> list[str]:
        """Install a program as a fake `claude`, and return the agentrun command that runs it."""
        program = self.root / "fake/claude"
        program.write_text(f"#!{interpreter}\n{body}\n")
        program.chmod(0o755)
        return [AGENTRUN, "claude", "--path", str(program.parent), "--prompt", "Go."]

    def srt(self, *hosts: str) -> list[str]:
        """The start of a command that runs under Anthropic's sandbox."""
        settings = {
            "network": {"allowedDomains": hosts, "deniedDomains": []},
            "filesystem": {"denyRead": [], "allowWrite": [str(self.root)], "denyWrite": []},
        }
        (self.root / "srt.json").write_text(json.dumps(settings))
        return ["srt", "--settings", str(self.root / "srt.json"), "--"]

    def output(self, argv: Sequence[str], env: Mapping[str, str] = {}, input: str = "") -> str:
        done = subprocess.run(
            argv, cwd=self.cwd, env={**self.env, **env}, input=input, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"{argv} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return done.stdout

    def seconds(self, argv: Sequence[str], env: Mapping[str, str] = {}, input: str = "") -> float:
        started = time.perf_counter()
        self.output(argv, env, input)
        return time.perf_counter() - started

    def peak_mb(self, argv: Sequence[str], env: Mapping[str, str] = {}, input: str = "") -> float:
        """Run a command and return its peak memory, excluding its child processes."""
        (self.root / "input").write_text(input)
        with open(self.root / "input") as stdin:
            process = subprocess.Popen(
                argv, cwd=self.cwd, env={**self.env, **env}, stdin=stdin, stdout=subprocess.DEVNULL
            )
        peak = 0.0
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            with suppress(IndexError):  # it has just ended
                peak = int(status.partition("VmHWM:")[2].split()[0]) / 1024
            time.sleep(0.005)
        if process.returncode:
            sys.exit(f"{argv} exited {process.returncode}")
        return peak


def medians(rounds: int, measures: Mapping[_K, Callable[[], float]]) -> dict[_K, float]:
    """Return each measure's median, after one warm-up round.

    The measures alternate, so that a change in the machine's load affects all of them equally.
    """
    rows = [[measure() for measure in measures.values()] for _ in range(rounds + 1)][1:]
    return dict(zip(measures, map(statistics.median, zip(*rows, strict=True)), strict=True))


def report(what: str, ours: float, theirs: float, unit: str, peer: str = "srt") -> None:
    print(f"{what}: {ours:.4g} {unit}, {peer} {theirs:.4g} {unit}, ratio {ours / theirs:.2f}")


@contextmanager
def serving(handle: Callable[[socket.socket], None], host: str = "127.0.0.1") -> Iterator[int]:
    """Run a TCP server with one thread per connection, and yield its port."""

    def serve(client: socket.socket) -> None:
        with client, suppress(OSError):
            handle(client)

    def accept() -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=serve, args=listener.accept()[:1], daemon=True).start()

    with socket.create_server((host, 0), backlog=512) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1]


def claude_stream(events: int) -> str:
    """Return Claude Code output that produces this many events (text, usage and tool events)."""
    usage = {"input_tokens": 120, "cache_creation_input_tokens": 50, "cache_read_input_tokens": 400}
    lines = []
    for n in range(events // 4):
        call = {"type": "tool_use", "id": f"toolu_{n:024}", "name": "Bash"}
        call_input = {"input": {"command": f"pytest tests/test_{n}.py", "description": "Run it"}}
        answer = {"id": f"msg_{n:024}", "type": "message", "role": "assistant"}
        more = {"model": "claude-opus-5-6", "stop_reason": None, "usage": usage}
        output = {"stdout": "1 passed in 0.01s", "stderr": "", "interrupted": False}
        returned = {"type": "tool_result", "tool_use_id": call["id"], "content": output["stdout"]}
        said = {"type": "text", "text": "I will run the next test, to see whether it passes now."}
        ids = {"parent_tool_use_id": None, "session_id": "0" * 36, "uuid": f"{n:036}"}
        for block in (said, call | call_input):
            message = {**answer, "content": [block], **more}
            lines.append({"type": "assistant", "message": message, **ids})
        message = {"role": "user", "content": [{**returned, "is_error": False}]}
        lines.append({"type": "user", "message": message, **ids, "tool_use_result": output})
    return "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines) + RESULT + "\n"


def main(parts: Sequence[Callable[[Machine], None]]) -> None:
    if [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))]:
        sys.exit("real CLIs may run only without a network; start this with benchmarks/run.sh")
    by_name = {part.__name__: part for part in parts}
    if sys.argv[1:] and not set(sys.argv[1:]) <= by_name.keys():
        sys.exit(f"the parts are: {', '.join(by_name)}")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, Python {sys.version.split()[0]}")
    for name in sys.argv[1:] or by_name:
        with tempfile.TemporaryDirectory() as root:
            by_name[name](Machine(Path(root)))
