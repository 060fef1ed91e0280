"""A harness for batches: a repository, a task file, and fake agents that log each start."""

import json
from collections import Counter

from delegation.harness import DelegationHarness
from support.fakes import emit, result
from support.harness import wait_for

#: It finds its task's id in the prompt, and does what `BatchHarness.script` has set for that task.
_AGENT = """\
task=${{prompt#*@}}; task=${{task%%@*}}
echo "$task $agent" >> "{root}/starts"
if [ -e "{root}/bin/$task.task" ]; then . "{root}/bin/$task.task"; else {body}; fi"""
#: Until `BatchHarness.release`, or for two minutes.
HOLD = 'for i in $(seq 2400); do [ -e "$HOLD_UNTIL" ] && break; sleep 0.05; done'
WRITE = 'echo "$task" > result.txt'


class BatchHarness:
    def __init__(self, cli):
        self.cli, self.delegation = cli, DelegationHarness(cli)
        self.repo = cli.repo({"README": "A project.\n", "src/app.py": "print(1)\n"})
        self.state, self.out = self.delegation.state, cli.root / "out"
        self.file = cli.root / "tasks.jsonl"
        self.agent("good")

    def agent(self, name, body=WRITE):
        self.delegation.agent(_AGENT.format(root=self.cli.root, body=self._filled(body)), name)
        return f"claude:{name}"

    def script(self, task, body):
        self.cli.write(f"bin/{task}.task", self._filled(body))

    def charge(self, model="good", **usage):
        """From now on each run reports this, as Claude Code does."""
        self.delegation.install_claude()
        claude = self.cli.bin / "claude"
        by_model = {model: {"inputTokens": 1000, "outputTokens": 100, **usage}}
        charged = result(model_usage_since_last_result=by_model)
        claude.write_text(claude.read_text().replace(emit(result()), emit(charged)))

    def release(self):
        self.cli.write("released", "")

    def _filled(self, body):
        return body.replace("$HOLD_UNTIL", str(self.cli.root / "released"))

    def task(self, id, **fields):
        usual = {"repo": str(self.repo), "prompt": f"Do @{id}@", "agents": ["claude:good"]}
        return {"id": id, **usual, **fields}

    def write(self, *tasks):
        """Each is a task or its id."""
        tasks = (self.task(task) if isinstance(task, str) else task for task in tasks)
        self.file.write_text("".join(f"{json.dumps(task)}\n" for task in tasks))

    def args(self, *args):
        model = [] if {"--script", "--base-url"} & set(args) else ["--script", "demo"]
        return ["batch", self.file, "--out", self.out, *model, *args]

    def run(self, *args, code=0, **options):
        """The results by task, which stdout must have given too."""
        self.last = self.cli.run(*self.args(*args), **options).expect(code)
        results = self.results()
        printed = map(json.loads, self.last.stdout.splitlines())
        assert sorted(printed, key=str) == sorted(results.values(), key=str)
        return results

    def start(self, *args, **options):
        """Its stdout goes to a file, since nobody reads it."""
        with open(self.cli.root / "stdout", "ab") as stdout:
            return self.cli.start(*self.args(*args), **{"stdout": stdout, **options})

    def rejection(self, *args, **options):
        done = self.cli.run(*self.args(*args), **options).expect(2)
        assert done.stdout == "" and done.stderr.count("\n") == 1
        assert not self.starts()
        return done.stderr.removeprefix("agentrun: ").rstrip()

    def results(self):
        lines = list(map(json.loads, (self.out / "results.jsonl").read_text().splitlines()))
        names = [(each["task"], each["agent"]) if each["agent"] else each["task"] for each in lines]
        assert len(set(names)) == len(names)
        return dict(zip(names, lines, strict=True))

    def starts(self):
        """How often an agent was given each task."""
        return Counter(line.split()[0] for line in self.log())

    def log(self):
        path = self.cli.root / "starts"
        return path.read_text().splitlines() if path.exists() else []

    def wait_for_start(self, *tasks):
        wait_for(lambda: all(self.starts()[task] for task in tasks), f"{tasks} to start")

    def executions(self):
        """Of the one Work."""
        (work,) = json.loads(self.cli.run("work", "list", "--json").expect(0).stdout)
        shown = self.cli.run("work", "show", work["id"], "--json").expect(0)
        return json.loads(shown.stdout)["executions"]

    def commit(self, name):
        self.cli.write(self.repo / name, name)
        self.cli.git("add", name)
        self.cli.git("commit", "-m", name)
        return self.head()

    def head(self):
        return self.cli.git("rev-parse", "HEAD").strip()


def statuses(results):
    return {name: each["status"] for name, each in results.items()}
