"""Runs the `agentrun` executable with a temporary HOME, project and environment.

A test with no `sandbox` or `cli` marker runs with the sandbox off and sees no real CLI. A real CLI
never has more than loopback: where a test turns the sandbox off, it gets a network namespace.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from support import machine
from support.programs import AGENTRUN, PATH
from support.stream import checked_events

KEY = "sk-made-up-0123456789abcdef"


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str

    @cached_property
    def events(self):
        """Checked against the JSON Schema and the rules of order."""
        return checked_events(self.stdout)

    @property
    def end(self):
        return self.events[-1]

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    def expect(self, code):
        assert self.code == code, f"exit {self.code}\n{self.stdout[-3000:]}\n{self.stderr[-3000:]}"
        return self

    def rejection(self):
        """Check that the run was rejected in the standard format, and return the message."""
        (end,) = self.expect(2).events
        assert end["status"] == "rejected"
        assert self.stderr == f"agentrun: {end['detail']}\n"
        return end["detail"]


class CliHarness:
    def __init__(self, root, *, sandbox, real_clis):
        self.root = Path(os.path.realpath(root))
        self.home, self.cwd, self.bin, self.tmp = (
            self.folder(name) for name in ("home", "project", "bin", "tmp")
        )
        self.real_clis = real_clis
        self.env = {
            "HOME": str(self.home),
            "TMPDIR": str(self.tmp),
            "PATH": f"{self.bin}:{PATH if real_clis else os.defpath}",
            "LANG": "C.UTF-8",
            **({} if sandbox else {"AGENTRUN_SANDBOX": "off"}),
            **machine.VARIABLES,
        }
        self._started = []

    def folder(self, name):
        (self.root / name).mkdir(parents=True, exist_ok=True)
        return self.root / name

    def write(self, path, content):
        """`path` is absolute, or relative to the harness's root."""
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def script(self, *steps, **top):
        name = f"script-{len(list(self.root.glob('script-*')))}.json"
        return self.write(name, json.dumps({"steps": steps, **top}))

    def program(self, name, body):
        """Put a shell script on the harness's PATH."""
        path = self.write(self.bin / name, f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    def run(self, *args, input=b"", timeout=240, **options):
        """`env` adds variables, or with None removes them. `prefix` goes before the executable."""
        data = input.encode() if isinstance(input, str) else input
        process = self.start(*args, stdin=subprocess.PIPE, **options)
        return self.finish(process, input=data, timeout=timeout)

    def sh(self, command, *options, **more):
        return self.run("exec", *options, "--", "sh", "-c", command, **more)

    def start(self, *args, env=None, prefix=(), executable=AGENTRUN, **options):
        argv = [*prefix, *machine.WRAPPER, executable, *map(os.fspath, args)]
        env = {name: str(value) for name, value in (self.env | (env or {})).items() if value}
        if self.real_clis and {"off", "relax"} & {*argv, env.get("AGENTRUN_SANDBOX")}:
            argv = [*loopback_only(), *argv]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(argv, env=env, **{"cwd": self.cwd, **pipes, **options})
        self._started.append(process)
        return process

    def finish(self, process, input=None, timeout=240):
        stdout, stderr = process.communicate(input, timeout)
        return Result(process.returncode, (stdout or b"").decode(), (stderr or b"").decode())

    def git(self, *args, cwd=None):
        """The user's own git, on the host."""
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        argv = ["git", *identity, "-c", "init.defaultBranch=main", *map(os.fspath, args)]
        done = subprocess.run(argv, cwd=cwd or self.cwd, env=self.env, capture_output=True)
        assert done.returncode == 0, done.stderr
        return os.fsdecode(done.stdout)

    def repo(self, files=None, cwd=None):
        """Make the project a repository with one commit."""
        cwd = cwd or self.cwd
        for name, content in (files or {"README": "A project.\n"}).items():
            self.write(cwd / name, content)
        for command in (["init"], ["add", "-A"], ["commit", "-m", "Start"]):
            self.git(*command, cwd=cwd)
        return cwd

    def processes(self):
        """The pids of all processes whose working directory is in the harness."""
        return [pid for pid, cwd in _working_directories() if f"{cwd}/".startswith(f"{self.root}/")]

    def expect_nothing_left(self):
        wait_for(lambda: not self.processes(), "every process to be gone", seconds=20)
        assert list(self.tmp.iterdir()) == []

    def close(self):
        for process in self._started:
            with process:
                process.kill()


def loopback_only():
    assert sys.platform == "linux", "a real CLI may run without the sandbox only in a namespace"
    return [shutil.which("bwrap"), "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.02)
    return value


def _working_directories():
    if sys.platform == "linux":
        for pid in filter(str.isdigit, os.listdir("/proc")):
            try:
                yield int(pid), os.readlink(f"/proc/{pid}/cwd")
            except OSError:
                continue
        return
    fields = subprocess.run(["lsof", "-d", "cwd", "-Fn"], capture_output=True, text=True).stdout
    for record in f"\n{fields}".split("\np")[1:]:
        yield int(record.split()[0]), record.rpartition("\nn")[2].strip()
