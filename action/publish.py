"""Runs `agentrun publish`. It is the only step that uses the token, and runs no agent's code."""

import json
import os
import subprocess

from job import AGENTRUN, Job
from workflow import add_summary, commands_stopped, log, run_step, set_outputs

from agentrun import Rejected


def main() -> int:
    job = Job.load()
    state = {"AGENTRUN_STATE_DIR": str(job.artifact)} if job.command == "publish" else {}
    argv = [AGENTRUN, "publish", os.environ["DELEGATION_ID"], *job.publish_args, "--json"]
    done = subprocess.run(
        argv, env=os.environ | state, stdin=subprocess.DEVNULL, capture_output=True
    )
    with commands_stopped():
        log(notes := done.stderr.decode(errors="replace").rstrip())
    if done.returncode:
        raise Rejected(notes.rpartition("\n")[2].removeprefix("agentrun: "))
    if url := json.loads(done.stdout)["url"]:  # a dry run may have none
        set_outputs(url=url)
        add_summary(f"Pull request: <{url}>")
    return 0


if __name__ == "__main__":
    run_step(main)
