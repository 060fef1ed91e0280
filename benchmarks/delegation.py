"""Compares a delegation with plain git. Usage: `python benchmarks/delegation.py [FILES...]`

The agent is a shell script that only edits one file, and the check is `true`, so the whole wall
time of `agentrun delegate` is agentrun's own: start-up, sandboxes, checkouts, commit and receipt.
Plain git does `clone --shared`, the same edit, `add -A` and `commit`, and one more checkout where
there is a check.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agentrun._base import selfexec
from agentrun.loading.runtimes import load_runtime

ROUNDS = 5
FILES_PER_FOLDER = 50
EDIT = "echo changed >> d0/f0.txt"
RESULT = {"type": "result", "subtype": "success", "is_error": False, "result": "Done."}


class Machine:
    def __init__(self, root):
        self.root, self.repo = root, root / "repo"
        for name in ("home", "bin", "repo"):
            (root / name).mkdir()
        self.env = {"HOME": str(root / "home"), "PATH": f"{root}/bin:{os.environ['PATH']}"}
        (root / "home/.gitconfig").write_text("[user]\nname = Benchmark\nemail = b@example.com\n")
        flags = " ".join(load_runtime("claude-code").help_needs[("--help",)])
        agent = root / "bin/claude"
        agent.write_text(
            f"#!/bin/sh\ncase $1 in --help|--version) echo '{flags}'; exit;; esac\n"
            f"{EDIT}\necho '{json.dumps(RESULT)}'\n"
        )
        agent.chmod(0o755)

    def run(self, *argv, cwd=None, input=None):
        subprocess.run(
            argv, cwd=cwd or self.repo, env=self.env, input=input, capture_output=True, check=True
        )

    def fill(self, files):
        """Create a repository of 1 KiB files, stored in one pack as after a clone."""
        stream = [b"commit refs/heads/main\ncommitter B <b@example.com> 0 +0000\ndata 0\n"]
        for number in range(files):
            text = b"".join(b"line %d of file %d\n" % (line, number) for line in range(48))
            path = b"d%d/f%d.txt" % (number // FILES_PER_FOLDER, number)
            stream.append(b"M 100644 inline %s\ndata %d\n%s\n" % (path, len(text), text))
        self.run("git", "init", "--initial-branch=main")
        self.run("git", "fast-import", input=b"".join(stream))
        self.run("git", "reset", "--hard")
        time.sleep(1.1)  # otherwise git distrusts the new index and rereads every file
        self.run("git", "status")

    def plain_git(self, check):
        clone = self.root / "made/clone"
        self.run("git", "clone", "--shared", self.repo, clone)
        for command in (["sh", "-c", EDIT], ["git", "add", "-A"], ["git", "commit", "-m", "Edit"]):
            self.run(*command, cwd=clone)
        if check:
            self.run("git", "clone", "--shared", clone, self.root / "made/second")

    def delegate(self, check):
        args = ["--agent", "claude", "--script", "demo", "--scope", "d0/", "--prompt", "Edit."]
        self.run(*selfexec.command("delegate", *args, *(["--check", "true"] if check else [])))

    def timed(self, way, check):
        """Return the wall time, and the CPU time of all child processes."""
        os.sync()
        began, used = time.perf_counter(), sum(os.times()[2:4])
        way(check)
        taken = time.perf_counter() - began, sum(os.times()[2:4]) - used
        for made in ("made", "home/.local/state/agentrun/delegations"):
            shutil.rmtree(self.root / made, ignore_errors=True)
        return taken


def main(sizes):
    print("  files  check   wall: git  agentrun  ratio    CPU: git  agentrun  ratio")
    for files in sizes:
        with tempfile.TemporaryDirectory() as root:
            machine = Machine(Path(root))
            machine.fill(files)
            machine.timed(machine.delegate, False)  # caches the check of the CLI's flags
            for check in (False, True):
                rounds = [
                    machine.timed(machine.plain_git, check) + machine.timed(machine.delegate, check)
                    for _ in range(ROUNDS)
                ]
                git, git_cpu, own, own_cpu = map(statistics.median, zip(*rounds, strict=True))
                pairs = ((git, own), (git_cpu, own_cpu))
                figures = (f"{one:11.2f} {other:9.2f} {other / one:6.2f}" for one, other in pairs)
                print(f"{files:7,}  {'yes' if check else 'no':5}", *figures, flush=True)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [5_000, 50_000])
