"""A user's repository in a harness, with agents that are shell scripts behind a fake `claude`."""

import hashlib
import json
import os
from pathlib import Path

from support.clis import RUNTIMES
from support.fakes import INIT, emit, result
from support.stream import check_event, checked_events

FLAGS = " ".join(RUNTIMES["claude-code"].help_needs[("--help",)])
#: One model call through the gateway. It fails if that is refused.
CALL_MODEL = (
    'curl -sf -o /dev/null "$ANTHROPIC_BASE_URL/v1/messages" -H "x-api-key: $ANTHROPIC_API_KEY" '
    '-H "content-type: application/json" -d \'{"model": "wanted-1", "max_tokens": 9, '
    '"tools": [{"name": "Bash", "input_schema": {"type": "object"}}], '
    '"messages": [{"role": "user", "content": "Go."}]}\''
)
#: Without a sandbox, an agent can find the user's checkout by the objects that it borrows.
CANONICAL = '"$(head -n 1 .git/objects/info/alternates)/../.."'
_CLAUDE = """\
case $1 in --help) echo '{flags}'; exit;; --version) echo 1.2.3; exit;; esac
agent=auto
for word; do [ "$last" = --model ] && agent=$word; last=$word; done
read -r prompt
{init}
( set -e; . "{folder}/$agent.sh" ) >&2
code=$?; [ $code = 0 ] || exit $code
{done}"""


class DelegationHarness:
    def __init__(self, cli):
        self.cli = cli
        self.repo = cli.cwd
        self.state = cli.home / ".local/state/agentrun"
        self.install_claude()
        self._agents = 0

    def install_claude(self, flags=FLAGS):
        parts = {"folder": self.cli.bin, "init": emit(INIT), "done": emit(result())}
        self.cli.program("claude", _CLAUDE.format(flags=flags, **parts))

    def agent(self, script, name=None):
        """The flags for a candidate that runs this script. It finds what it was told in $prompt."""
        self._agents += 1
        name = name or f"agent{self._agents}"
        self.cli.write(self.cli.bin / f"{name}.sh", os.fsencode(f"{script}\n"))
        return ["--agent", f"claude:{name}"]

    def args(self, *args):
        model = [] if {"--script", "--base-url"} & set(args) else ["--script", "demo"]
        prompt = [] if "--prompt" in args else ["--prompt", "Do the task."]
        return ["delegate", *model, *prompt, *args]

    def delegate(self, script, *args, code=0, **options):
        """The receipt of a delegation to one agent, which must leave the checkout as it was."""
        before = self.checkout()
        done = self.cli.run(*self.args(*self.agent(script), *args), **options)
        assert self.checkout() == before
        return receipt_of(done.expect(code))

    def fail(self, script, *args, **options):
        """The one attempt of a delegation that fails."""
        receipt = self.delegate(script, *args, code=1, **options)
        (attempt,) = receipt["attempts"]
        assert (receipt["status"], attempt["verdict"]) == ("failed", "failed")
        assert receipt["transport_commit"] is None and not receipt["transport_created"]
        return attempt

    def apply(self, receipt, cwd=None):
        """The tree of the branch that `apply` makes: the mode and bytes of each path."""
        branch = self.cli.run("apply", receipt["id"]).expect(0).stdout.strip()
        line = self.cli.git("rev-list", "--parents", "-n1", branch, cwd=cwd)
        assert line.split() == [receipt["transport_commit"], receipt["base"]]
        return self.tree(branch, cwd)

    def tree(self, commit, cwd=None):
        found = {}
        for record in self.cli.git("ls-tree", "-r", "-z", commit, cwd=cwd).split("\0")[:-1]:
            entry, _, path = record.partition("\t")
            mode, kind, id = entry.split()
            blob = kind == "blob" and os.fsencode(self.cli.git("cat-file", "blob", id, cwd=cwd))
            found[path] = (mode, blob if kind == "blob" else id)
        return found

    def checkout(self):
        """Every file of the user's repository, those in .git included."""
        found = {}
        for folder, folders, files in os.walk(self.repo):
            for path in (Path(folder, name) for name in (*folders, *files)):
                data = path.read_bytes() if path.is_file() and not path.is_symlink() else b""
                found[path] = (path.lstat().st_mode, hashlib.sha256(data).digest())
        return found

    def folders(self):
        """The names of the folders in all attempts: what takes room."""
        return sorted(p.name for p in self.state.glob("delegations/*/[0-9]*/*") if p.is_dir())


def receipt_of(done):
    """The last line, after checking that the lines before it are whole runs and warnings."""
    *lines, last = done.stdout.splitlines(keepends=True)
    run = ""
    for line in lines:
        event = json.loads(line)
        if event["type"] == "warning" and not run:
            check_event(event)
            continue
        run += line
        if event["type"] == "end":
            checked_events(run)
            run = ""
    receipt = json.loads(last)
    assert run == "" and list(receipt)[:3] == ["schema", "type", "time"]
    assert receipt["type"] == "receipt"
    return receipt


def events_of(done, kind):
    return [event for event in map(json.loads, done.stdout.splitlines()) if event["type"] == kind]


def verdicts(receipt):
    return [(attempt["verdict"], attempt["failure"]) for attempt in receipt["attempts"]]


def text_of(path):
    return Path(path).read_text()


def regular(data):
    return ("100644", data)
