"""Runs `agentrun delegate` or `verify`, and reports its receipt. This step has no token."""

import json
import os
import shutil
import signal
import subprocess
import threading
from pathlib import Path
from typing import IO, Any

from job import AGENTRUN, Job
from workflow import add_summary, commands_stopped, log, run_step, set_outputs

import agentrun
from agentrun._base.sanitize import one_line, printable
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.storage.records import FOLDER, Record

#: The events that go into the log, each with the field that says what happened.
_LOGGED = {"text": "text", "tool_start": "summary", "warning": "message", "end": "status"}


def main() -> int:
    job = Job.load()
    with commands_stopped():
        code, last = _run([AGENTRUN, job.command, *job.args])
        if last.get("type") != "receipt":
            set_outputs(status="interrupted" if last.get("status") == "interrupted" else "rejected")
            raise agentrun.Rejected(last.get("detail") or f"agentrun exited {code}; see the log")
        receipt = agentrun.show(last["id"])
        commit, proof = receipt.transport_commit or "", receipt.proof or ""
        set_outputs(id=receipt.id, status=receipt.status, commit=commit, proof=proof)
        log(f"\n{_output('show', receipt.id)}")
        add_summary(summary := _output("show", receipt.id, "--markdown"))
        if job.upload and (code or (receipt.passed and job.command == "delegate")):
            _collect(receipt, job.artifact)
            set_outputs(artifact=f"agentrun-{receipt.id}")
            if code:
                (job.artifact / "summary.md").write_bytes(summary.encode())
                page = _output("log", receipt.id, "--format=html")
                (job.artifact / "log.html").write_bytes(page.encode())
    if code:
        log(f"::error title=agentrun::{receipt.word}; the job summary has the details")
    return code


def _run(argv: list[str]) -> tuple[int, dict[str, Any]]:
    """Log the events as they come. Return the exit code and the last event."""
    last: dict[str, Any] = {}
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe) as process:
        assert process.stdout and process.stderr
        for number in (signal.SIGINT, signal.SIGTERM):  # a cancelled job signals only this process
            signal.signal(number, lambda number, _: process.send_signal(number))
        (copier := threading.Thread(target=_log_lines, args=(process.stderr,))).start()
        for line in process.stdout:
            if field := _LOGGED.get((last := json.loads(line))["type"]):
                log(f"[{last['type']}] {one_line(last[field])}")
        copier.join()
    return process.returncode, last


def _log_lines(stream: IO[bytes]) -> None:
    for line in stream:
        log(printable(line.decode(errors="replace").rstrip()))


def _output(*args: str) -> str:
    done = subprocess.run([AGENTRUN, *args], stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise agentrun.Rejected(done.stderr.decode(errors="replace"))
    return done.stdout.decode()


def _collect(receipt: Receipt, artifact: Path) -> None:
    """Copy what `publish` needs of a pass, or else the evidence. Hidden checks stay hidden."""
    record = Record(receipt.id, os.environ)
    files: list[str | None] = [str(record.receipt_file)]
    if passed := receipt.passed:
        files += (passed.bundle, passed.patch)
    for attempt in () if passed else receipt.attempts:
        files += (attempt.patch, attempt.events)
        files += (check.log for check in attempt.commands if not check.hidden)
    for file in (Path(name) for name in files if name and os.path.isfile(name)):
        target = artifact / FOLDER / receipt.id / file.relative_to(record.folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)


if __name__ == "__main__":
    run_step(main)
