"""Runs inside the virtual machine of test_cgroup_v2.py, and prints what it saw as JSON."""

import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import agentrun

ROOT = Path("/sys/fs/cgroup")
#: Each one succeeds if nothing notices that the kernel refused it.
COMMANDS = {
    "memory": """perl -e '$n = 100 << 20; $x = "x"; $x x= $n'; exit 0""",
    "processes": "perl -e 'for (1..30) { $pid = fork // last; $pid or exit }'; exit 0",
    "modest": "true",
}


def execute(command, sandbox="off"):
    with tempfile.TemporaryFile("w+") as output:
        limits = {"max_memory": "30M", "max_processes": 10}
        executed = agentrun.execute(["sh", "-c", command], stdout=output, sandbox=sandbox, **limits)
        output.seek(0)
        return executed, output.read()


def cgroup_of_a_command():
    path = execute("cat /proc/self/cgroup")[1].strip().removeprefix("0::")
    return path.rstrip("0123456789abcdef") if "agentrun-" in path else path


def enter(name, *, delegated):
    (folder := ROOT / name).mkdir()
    if delegated:
        os.setxattr(folder, "user.delegate", b"1")
    (folder / "cgroup.procs").write_text("0")
    return folder


def main():
    (ROOT / "cgroup.subtree_control").write_text("+memory +pids")
    seen = {"in the root": cgroup_of_a_command()}
    enter("service", delegated=False)
    seen["not delegated"] = cgroup_of_a_command()
    folder = enter("scope", delegated=True)
    seen["delegated"] = cgroup_of_a_command()
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda command: execute(command, "on")[0], COMMANDS.values())
        seen["side by side"] = [[each.status, each.resource_limit] for each in results]
    seen["left behind"] = [path.name for path in folder.iterdir() if path.is_dir()]
    seen["left behind"] += (folder / "cgroup.subtree_control").read_text().split()
    subprocess.run("sleep 600 &", shell=True, check=True)
    seen["shared"] = cgroup_of_a_command()
    return seen


if __name__ == "__main__":
    print("seen:", json.dumps(main()))
