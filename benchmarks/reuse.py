"""Compares a repeated delegation on a Node project with doing the same by hand.

Usage: `benchmarks/run.sh reuse`. ROUNDS sets the number of rounds.

By hand means `git worktree add`, `npm ci` and the check, with no agent and no clean-up. Both ways
install from npm's cache on disk, which is the quickest that `npm ci` can be. In the delegation,
real Claude Code fixes a function and adds a test, so the time includes the proof.
"""

import json
import os
import shutil
import statistics
import time

from bench import AGENTRUN, KEY, TOOLS, Machine, main

from agentrun.testing.model_server import ModelServer, Received

ROUNDS = int(os.environ.get("ROUNDS", 7))
PROJECT = TOOLS / "node-project"  # its lock file and npm's cache come from run.sh
CODE = 'const { round } = require("lodash");\nexports.discounted = (price, percent) => %s;\n'
TEST = """\
const { discounted } = require("./prices");
require("node:test")("%s", () => require("node:assert").equal(%s));
"""
STEPS = [
    {"write": "ten.test.js", "content": TEST % ("ten percent", "discounted(200, 10), 180")},
    {"run": "sed -i 's/price \\* percent/price * (100 - percent)/' prices.js"},
    {"say": "discounted() now returns the price after the discount."},
]


class TimedRequests(list[Received]):
    """A model server's list of requests that also notes when the first one arrived."""

    first = 0.0

    def append(self, request: Received) -> None:
        if request.body and not self.first:
            self.first = time.perf_counter()
        super().append(request)


def create_project(machine: Machine) -> None:
    for name in ("package.json", "package-lock.json"):
        shutil.copy(PROJECT / name, machine.cwd)
    files = {
        ".gitignore": "node_modules/\n",
        "prices.js": CODE % "round((price * percent) / 100, 2)",
        "half.test.js": TEST % ("half", "discounted(200, 50), 100"),
    }
    for name, text in files.items():
        (machine.cwd / name).write_text(text)
    identity = "[user]\nname = Benchmark\nemail = b@example.com\n"
    (machine.root / "home/.gitconfig").write_text(identity)
    machine.output(["sh", "-c", "git init -q && git add -A && git commit -qm Start"])


def node(machine: Machine) -> None:
    create_project(machine)
    npm = shutil.which("npm") or "npm"
    (machine.root / "fake/npm").symlink_to(npm)
    machine.env["PATH"] += f":{machine.root}/fake"
    install = f"npm ci --offline --cache {PROJECT}/cache --logs-max 0 --no-audit --no-fund"
    check = "node --test"

    def by_hand() -> float:
        tree = machine.root / "by-hand"
        script = f"git worktree add -q --detach {tree} && cd {tree} && {install} && {check}"
        took = machine.seconds(["sh", "-c", script])
        sizes["node_modules"] = megabytes(f"{tree}/node_modules")
        machine.output(["git", "worktree", "remove", "--force", str(tree)])
        return took

    def megabytes(path: str) -> int:
        return int(machine.output(["du", "-smx", path]).split()[0])

    def delegate(*flags: str) -> tuple[float, float]:
        """Return the whole time, and the time to the first model call."""
        argv = [AGENTRUN, "delegate", "--agent", "claude", "--prompt", "Fix the discount."]
        argv += ["--setup", install, "--check", check, "--allow-write", f"{PROJECT}/cache", *flags]
        with ModelServer(STEPS, key=KEY) as server:
            server.requests = requests = TimedRequests()
            started = time.perf_counter()
            output = machine.output(argv, {"ANTHROPIC_BASE_URL": server.url})
            ended = time.perf_counter()
        receipt = json.loads(output.splitlines()[-1])
        assert receipt["proof"] == "proven", receipt
        return ended - started, requests.first - started

    def one_round() -> tuple[float, ...]:
        os.sync()
        hand = by_hand()
        os.sync()
        return hand, *delegate("--setup-key", "package*.json")

    sizes: dict[str, int] = {}
    first = one_round()
    sizes["first"] = megabytes(machine.env["HOME"])
    rounds = [one_round() for _ in range(ROUNDS)]
    added = (megabytes(machine.env["HOME"]) - sizes["first"]) / ROUNDS
    hand, *repeated = map(statistics.median, zip(*rounds, strict=True))
    print(f"by hand: {hand:.2f} s, with {sizes['node_modules']} MB in node_modules")
    for name, (whole, call) in {
        "repeated": repeated,
        "first (once)": first[1:],
        "without --setup-key (once)": delegate(),
    }.items():
        print(
            f"{name}: {whole:.2f} s, ratio {whole / hand:.2f}; "
            f"first model call {call:.2f} s, ratio {call / hand:.2f}"
        )
    print(f"disk: {sizes['first']} MB after the first, and {added:.1f} MB for each further one")


if __name__ == "__main__":
    main([node])
