"""A user's machine at a fixed path, so that state written by a release can be restored anywhere.

Batch ids and idempotency keys are digests of absolute paths. Every command therefore runs under
bubblewrap, with the test's folder mounted at `ROOT`. The commands below are the ones that
record.py gave to the release, so they must not change.
"""

import json
import os
import shutil
import signal
import tarfile
from contextlib import suppress

from support.clis import RUNTIMES
from support.fakes import INIT, emit, result
from support.programs import AGENTRUN
from support.programs import ROOT as PROJECT

ROOT = "/recorded"
RELEASES = PROJECT / "fixtures/releases"

BATCH = (
    *("batch", "../tasks/tasks.toml", "--out", "../out", "--script", "demo", "--jobs", "1"),
    *("--agent", "claude:claude-sonnet-4-6", "--agent", "claude:claude-haiku-4-5"),
    *("--check", "test -s result.txt", "--scope", "result.txt", "--scope", "docs/"),
    *("--env", "LEVEL=2", "--repair", "1", "--timeout", "600", "--allow-no-change"),
)
DELEGATE = (
    *("delegate", "--agent", "claude:claude-sonnet-4-6", "--script", "demo", "--key", "nightly"),
    *("--prompt", "Do @keyed@", "--check", "test -s result.txt", "--scope", "result.txt"),
    *("--setup", "true", "--check-timeout", "60", "--repair", "2", "--message", "Add a result"),
    *("--timeout", "600", "--max-turns", "9", "--env", "LEVEL=2", "--env", "API_TOKEN=made-up-1"),
)
START_AGENT = (
    *("agent", "--key", "edit", "--", "claude-code", "--script", "demo", "--prompt", "Do @one@"),
    *("--model", "claude-sonnet-4-6", "--effort", "high", "--timeout", "600", "--env", "LEVEL=2"),
    *("--env", "API_TOKEN=made-up-1"),
)

#: It logs each start, and adds the task to its session. The task `held` waits while `hold` exists.
_CLAUDE = """\
case $1 in --help) echo '{flags}'; exit;; --version) echo 1.2.3; exit;; esac
read -r prompt
task=${{prompt#*@}}; task=${{task%%@*}}
printf '%s\\n' "$task LEVEL=$LEVEL API_TOKEN=$API_TOKEN $*" >> {root}/starts
mkdir -p ~/.claude/projects; echo "$task" >> ~/.claude/projects/turns
cp ~/.claude/projects/turns {root}/turns
{init}
while [ "$task" = held ] && [ -e {root}/hold ]; do sleep 0.05; done
case $task in idle) ;; stray) touch stray;; *) echo "$task" > result.txt;; esac
{done}"""


class Machine:
    def __init__(self, cli, executable=AGENTRUN):
        self.cli, self._executable = cli, executable
        flags = " ".join(RUNTIMES["claude-code"].help_needs[("--help",)])
        parts = {"flags": flags, "root": ROOT, "init": emit(INIT), "done": emit(result())}
        cli.program("claude", _CLAUDE.format(**parts))

    def restore(self, release, name):
        """Unpack a recording. Returns the values that were saved with it."""
        with tarfile.open(RELEASES / release / f"{name}.tar.gz") as archive:
            archive.extractall(self.cli.root, filter="tar")
        return json.loads((self.cli.root / "recorded.json").read_text())

    def run(self, *args, code=0):
        return self.cli.finish(self.start(*args)).expect(code)

    def start(self, *args, **options):
        own = str(self.cli.root)
        env = {name: value.replace(own, ROOT) for name, value in self.cli.env.items()}
        prefix = [shutil.which("bwrap"), "--bind", own, ROOT, "--chdir", f"{ROOT}/project"]
        for entry in os.scandir("/"):
            prefix += ["--dev-bind-try", entry.path, entry.path]
        return self.cli.start(*args, env=env, prefix=prefix, executable=self._executable, **options)

    def kill_all(self):
        """Stop every process before killing any, so that none can react to another's death."""
        pids = []
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                if os.path.samefile(f"/proc/{pid}/root{ROOT}", self.cli.root):
                    pids.append(int(pid))
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)

    def starts(self):
        """One line for each start of the agent: its task, two variables and its arguments."""
        path = self.cli.root / "starts"
        return path.read_text().splitlines() if path.exists() else []

    def started_tasks(self):
        return [line.split()[0] for line in self.starts()]

    def executions(self, work):
        return json.loads(self.run("work", "show", work, "--json").stdout)["executions"]


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
