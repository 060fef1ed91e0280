"""Runs the steps of action.yml as GitHub's runner does, with a folder in place of its artifacts."""

import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field

import yaml

from support.programs import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
TOKEN = "made-up-job-token-0123456789"
AGENT_STEP = "Delegate or verify"


@dataclass
class Use:
    """What one use of the action did."""

    code: int = 0
    log: str = ""
    summary: str = ""
    outputs: dict = field(default_factory=dict)
    #: The environment of each script, by the name of its step.
    environments: dict = field(default_factory=dict)

    def expect(self, code):
        assert self.code == code, f"exit {self.code}\n{self.log[-4000:]}"
        return self

    @property
    def commands(self):
        """The workflow commands in the log that the runner would obey, except the pauses."""
        found, token = [], None
        for line in self.log.splitlines():
            command = re.match(r"\s*::([\w-]+)[^:]*::(.*)", line)
            if command := command or re.search(r"##\[([\w-]+)[^]]*](.*)", line):
                if token:
                    token = None if command[1] == token else token
                elif command[1] == "stop-commands":
                    token = command[2]
                else:
                    found.append((command[1], command[2]))
        assert token is None
        return found


class Job:
    """One job, with a workspace, HOME and temp folder of its own."""

    def __init__(self, cli, name, *, token=TOKEN, installed=True, env=None):
        self.cli, self.token, self.artifacts = cli, token, cli.folder("artifacts")
        self.workspace, self.home, self.temp = (
            cli.folder(f"{name}/{each}") for each in ("workspace", "home", "temp")
        )
        self.env = cli.env | {
            "CI": "true",
            "HOME": str(self.home),
            "RUNNER_TEMP": str(self.temp),
            "GITHUB_ACTION_PATH": str(ROOT),
            **(env or {}),
        }
        if installed:  # as after an earlier use in the same job
            (self.temp / "agentrun").mkdir()
            (self.temp / "agentrun/venv").symlink_to(sys.prefix)

    def check_out(self, source, *flags, url=None):
        """As actions/checkout does with `persist-credentials: false`."""
        self.cli.git("clone", *flags, source.as_uri(), self.workspace)
        self.git("checkout", "--detach")
        if url:
            self.git("remote", "set-url", "origin", url)
        return self

    def git(self, *args):
        return self.cli.git(*args, cwd=self.workspace)

    def use(self, inputs, env=None, *, on_start=lambda name, process: None, until=None):
        """`env` is that of the step in the workflow. The step `until` does not start."""
        assert inputs.keys() <= ACTION["inputs"].keys()
        values, use = {"github.token": self.token}, Use()
        for name, declared in ACTION["inputs"].items():
            default = _filled(declared.get("default", ""), values)
            values[f"inputs.{name}"] = str(inputs.get(name, default))
        for step in ACTION["runs"]["steps"]:
            condition = step.get("if", "'true'")
            if step["name"] == until:
                break
            if (use.code and "always()" not in condition) or not _value(condition, values):
                continue
            if "uses" in step:
                self._transfer(step["uses"], _all_filled(step["with"], values))
                continue
            variables = self.env | (env or {}) | _all_filled(step["env"], values)
            outputs = self._run(step, variables, use, on_start)
            values |= {f"steps.{step['id']}.outputs.{name}": text for name, text in outputs}
        use.outputs = {n: _filled(each["value"], values) for n, each in ACTION["outputs"].items()}
        return use

    def _run(self, step, variables, use, on_start):
        assert step["shell"] == "bash"
        names = ("GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STEP_SUMMARY")
        files = {name: self.cli.write(self.temp / name, "") for name in names}
        use.environments[step["name"]] = variables = variables | files
        process = self.cli.start(
            *("--noprofile", "--norc", "-eo", "pipefail"),
            self.cli.write(self.temp / "step.sh", step["run"]),
            executable="bash",
            prefix=["env", *(f"{name}=" for name, value in variables.items() if not value)],
            env=variables,
            cwd=self.workspace,
            stderr=subprocess.STDOUT,
        )
        on_start(step["name"], process)
        done = self.cli.finish(process)
        outputs, paths, summary = (file.read_text() for file in files.values())
        use.code = use.code or done.code
        use.log, use.summary = use.log + done.stdout, use.summary + summary
        self.env["PATH"] = ":".join([*reversed(paths.splitlines()), self.env["PATH"]])
        return [found[::2] for found in re.findall(r"(?ms)^([\w-]+)<<(\w+)\n(.*?)\n\2$", outputs)]

    def _transfer(self, action, given):
        stored = self.artifacts / given["name"]
        if action.startswith("actions/upload-artifact@"):
            shutil.copytree(given["path"], stored, ignore=shutil.ignore_patterns(".*"))
        else:
            assert action.startswith("actions/download-artifact@")
            shutil.copytree(stored, given["path"])


def _value(expression, values):
    """Evaluate the part of the expression language that action.yml uses."""
    words = {"&&": "and", "||": "or", "always()": "True"}
    python = re.sub(
        r"'[^']*'|always\(\)|&&|\|\||[a-z][\w.-]+",
        lambda m: m[0] if m[0][0] == "'" else words.get(m[0], repr(values.get(m[0], ""))),
        expression,
    )
    return eval(python, {"__builtins__": {}})


def _filled(text, values):
    return re.sub(r"\$\{\{ (.*?) }}", lambda found: _value(found[1], values), str(text))


def _all_filled(texts, values):
    return {name: _filled(text, values) for name, text in texts.items()}
