"""Validates the action's inputs, and turns them into command lines. No agent runs in this step."""

import os
import re
import shlex
import tempfile
from pathlib import Path

from job import Job
from tokens import require_no_token
from workflow import run_step, set_outputs

from agentrun import Rejected
from agentrun.options.words import split_args, value_of

_LISTS, _VALUES = ("agent", "check", "setup", "scope"), ("prompt-file", "base", "trust-project")
_TERMS = ("check", "setup", "scope", "base", "trust-project", "args")
#: The inputs without a default that each command takes.
_INPUTS = {
    "delegate": (*_TERMS, "prompt", "prompt-file", "agent", "install", "publish-args"),
    "verify": (*_TERMS, "ref"),
    "publish": ("id", "publish-args"),
}


def main() -> int:
    command, publish = _input("command"), _switch("publish")
    _require_consistent(command, publish)
    repo = os.path.abspath(_input("repo"))
    if not os.path.lexists(os.path.join(repo, ".git")):
        raise Rejected(f"{repo} is not a checkout", fix="run actions/checkout first, or set `repo`")
    folder = tempfile.mkdtemp(prefix="job-", dir=Path(os.environ["RUNNER_TEMP"], "agentrun"))
    if command != "publish":
        require_no_token(repo)
    Job(
        folder=folder,
        command=command,
        args=[] if command == "publish" else _arguments(command, repo, folder),
        publish_args=[f"--repo={repo}", *_words("publish-args")],
        runtimes=_input("install").replace(",", " ").split(),
        upload=_switch("upload"),
    ).save()
    set_outputs(folder=folder, command=command, publish=str(publish).lower(), id=_input("id"))
    return 0


def _require_consistent(command: str, publish: bool) -> None:
    if command not in _INPUTS:
        raise Rejected(f"`command` takes delegate, verify or publish, not {command!r:.60}")
    for name in sorted({name for each in _INPUTS.values() for name in each} - {*_INPUTS[command]}):
        if _input(name):
            raise Rejected(f"the command {command} takes no `{name}`", fix="drop it")
    if command == "verify" and publish:
        raise Rejected("verify makes no change to publish", fix="drop `publish`")
    if command == "delegate" and _input("publish-args") and not publish:
        raise Rejected("`publish-args` needs `publish: true`", fix="add that, or drop them")
    if command == "delegate" and bool(_input("prompt")) == bool(_input("prompt-file")):
        raise Rejected("delegate needs one task", fix="set either `prompt` or `prompt-file`")
    if command == "publish" and not re.fullmatch("[0-9a-f]{12}", _input("id")):
        raise Rejected("publish needs the id of a delegation", fix="set `id` to that output")
    if (publish or command == "publish") and not _input("token"):
        raise Rejected("`token` is empty", fix="check the name of its secret")


def _arguments(command: str, repo: str, folder: str) -> list[str]:
    own, for_runtime = split_args(_words("args"))
    for flag in ("--repo", "--format", "--dry-run", "--help", "-h"):
        if any(word.partition("=")[0] == flag for word in own):
            raise Rejected(f"the action takes no {flag} in `args`", fix="drop it")
    if (value_of("--sandbox", own) or os.environ.get("AGENTRUN_SANDBOX") or "on") != "on":
        cause = "without a sandbox, an agent or a check could read the job's tokens"
        raise Rejected(cause, fix="drop --sandbox and AGENTRUN_SANDBOX")
    flags = [f"--repo={repo}", "--format=jsonl", "--sandbox=on"]
    lines = ((name, line.strip()) for name in _LISTS for line in _input(name).split("\n"))
    flags += (f"--{name}={line}" for name, line in lines if line)
    flags += (f"--{name}={_input(name)}" for name in _VALUES if _input(name))
    if prompt := _input("prompt"):  # an argument has a lower limit than a file
        Path(folder, "prompt").write_bytes(os.fsencode(prompt))
        flags.append(f"--prompt-file={folder}/prompt")
    if command == "verify" and not (_input("base") or value_of("--base", own)):
        if not (base := os.environ.get("GITHUB_BASE_REF")):
            raise Rejected("outside a pull request, verify needs `base`", fix="name a branch")
        flags.append(f"--base=origin/{base}")
    if (ref := _input("ref") or "HEAD").startswith("-"):
        raise Rejected(f"`ref` takes a commit, not {ref!r:.60}")
    names = [ref] if command == "verify" else []
    return [*names, *flags, *own, *(["--", *for_runtime] if for_runtime else [])]


def _input(name: str) -> str:
    return os.environ[f"INPUT_{name.upper().replace('-', '_')}"].strip()


def _switch(name: str) -> bool:
    if (value := _input(name).lower()) not in ("true", "false"):
        raise Rejected(f"`{name}` takes true or false, not {value!r:.60}")
    return value == "true"


def _words(name: str) -> list[str]:
    """Split the input as a shell would. Nothing is expanded."""
    try:
        return shlex.split(re.sub(r"\\\r?\n", "", _input(name)))
    except ValueError as error:
        raise Rejected(f"cannot read `{name}`: {str(error).lower()}") from None


if __name__ == "__main__":
    run_step(main)
