"""The `subprocess` provider: one command, as the user and with no sandbox.

The command starts only after its identity is on disk, so it can always be found again. It survives
if its runner dies, but its exit code is then lost, and it ends as unknown.
"""

import os
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress

from agentrun.plugin.provider import (
    Job,
    Operation,
    Plan,
    Provider,
    Ref,
    Rejected,
    Report,
    Request,
    Support,
    Turn,
    hookimpl,
    read_note,
    write_note,
)
from agentrun_subprocess.identity import Identity

_GATE = 'read -r _ && exec "$@" </dev/null'
_POLL_S = 0.05


class Subprocess(Provider):
    summary = "a command, with no sandbox"

    def capabilities(self) -> Mapping[Operation, Support]:
        return {"cancel": "provider_native", "stream": "supported"}

    def prepare(self, request: Request) -> Plan:
        if not request.args:
            raise Rejected("subprocess needs a command; give it after --, as in `-- make test`")
        program = request.args[0]
        if not shutil.which(os.path.join(request.cwd, program) if "/" in program else program):
            raise Rejected(
                f"cannot run {program.partition('=')[0][:80]!r}: no such program; "
                "check its name and mode, and put a shell's syntax in `sh -c '...'`"
            )
        # Only the program's name: the arguments may contain a secret.
        return Plan(os.path.basename(program), [Ref.of_folder("subprocess", request.cwd)])

    def start(self, job: Job) -> Report:
        with subprocess.Popen(
            ["/bin/sh", "-c", _GATE, "agentrun", *job.args],
            cwd=job.cwd,
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        ) as child:
            assert child.stdin
            identity = Identity.of(child.pid)
            write_note(job.folder / "process.json", identity)
            metadata = {"boot": identity.boot, "started": identity.started}
            job.attach(Ref("RunRef", "subprocess", str(child.pid), metadata=metadata))
            with suppress(BrokenPipeError), child.stdin:
                child.stdin.write(b"\n")
            while child.poll() is None:
                if job.cancelled.wait(_POLL_S) and child.poll() is None:
                    identity.stop(reap=child.poll)
                    return Report("cancelled", _ending(child.wait()))
        return Report("failed" if child.returncode else "succeeded", _ending(child.returncode))

    def observe(self, turn: Turn) -> Report:
        if _orphan(turn):
            return Report("active", "its runner is gone, so its exit code will be lost")
        if (turn.folder / "stopping.json").exists():
            return Report("cancelled", "stopped after its runner was gone")
        return Report("unknown", "its runner is gone, and nobody saw it end")

    def cancel(self, turn: Turn) -> Report:
        if orphan := _orphan(turn):
            write_note(turn.folder / "stopping.json", True)  # so that racing observers agree
            orphan.stop()
        return self.observe(turn)


def _orphan(turn: Turn) -> Identity | None:
    note = read_note(turn.folder / "process.json")
    return Identity(*note) if note and Identity(*note).is_running() else None


def _ending(code: int) -> str:
    return f"exit {code}" if code >= 0 else f"signal {-code}"


@hookimpl
def agentrun_provider() -> Provider:
    return Subprocess()
