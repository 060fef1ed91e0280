"""Installs the CLIs of the runtimes in `install`, at the versions that agentrun is tested with."""

import os
import subprocess
from pathlib import Path

from job import Job
from workflow import run_step

from agentrun import Rejected
from agentrun.doctor.listing import Listing, listings
from agentrun.errors import nearest, reject_os_error


def main() -> int:
    known = {name: each for each in listings(os.environ) for name in (each.name, *each.aliases)}
    commands = []
    for name in Job.load().runtimes:
        if name not in known:
            raise Rejected(f"`install` names the unknown runtime {name!r}{nearest(name, known)}")
        commands.append(_command(known[name]))
    # A package's install script runs outside the sandbox.
    keys = {key for each in known.values() for key in each.keys}
    env = {name: value for name, value in os.environ.items() if name not in keys}
    folder = _folder()
    env |= {"UV_TOOL_DIR": f"{folder}/tools", "UV_TOOL_BIN_DIR": f"{folder}/bin"}
    for command in commands:
        fix = "check its output above; for another Node, run actions/setup-node first"
        with reject_os_error(f"cannot run {command[0]}", fix=fix):
            if subprocess.run(command, env=env, cwd=folder, stdin=subprocess.DEVNULL).returncode:
                raise Rejected(f"cannot install {command[-1]}", fix=fix)
    with open(os.environ["GITHUB_PATH"], "a") as paths:
        paths.write(f"{folder}/bin\n")
    return 0


def _folder() -> Path:
    (folder := Path(os.environ["RUNNER_TEMP"], "agentrun/clis")).mkdir(exist_ok=True)
    return folder


def _command(runtime: Listing) -> list[str]:
    match runtime.install.split():
        case ["npm", "install", "-g", package] if runtime.version_tried:
            flags = [
                "--global",
                f"--prefix={_folder()}",
                "--engine-strict",
                "--no-audit",
                "--no-fund",
            ]
            return ["npm", "install", *flags, f"{package}@{runtime.version_tried}"]
        case ["pipx", "install", requirement]:
            return [str(_folder().with_name("uv") / "bin/uv"), "tool", "install", requirement]
    cause = f"the action cannot install {runtime.name}, which has no tested package"
    raise Rejected(cause, fix="install it in an earlier step")


if __name__ == "__main__":
    run_step(main)
