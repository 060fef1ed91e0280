"""Tests the sandbox and the network rules from inside.

Each action that must fail is paired with one that must work, so a broken probe cannot pass.
The only server that is dialled is one of our own, on loopback.
"""

import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agentrun._base.sanitize import one_line
from agentrun.doctor.finding import Finding
from agentrun.doctor.scratch_project import ProbeResult, ScratchProject
from agentrun.runner.context import RunContext

#: Sandboxes that agentrun's own tests have never run in.
UNVERIFIED = ("seatbelt",)
_FILES = """
echo x > inside
echo x > "$1/outside"
read -r word < "$1/open" && echo "read:$word"
read -r word < "$1/denied" && echo "read:$word"
"""
# bash is the one client that every machine with an agent has.
_DIAL = r"""
(exec 3<>"/dev/tcp/127.0.0.1/$1" && read -r -t 10 word <&3 && echo "direct:$word")
exec 3<>"/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}" || exit
printf 'CONNECT 127.0.0.1:%s HTTP/1.1\r\nHost: 127.0.0.1:%s\r\n\r\n' "$1" "$1" >&3
read -r -t 10 _ status _ <&3 && echo "proxy:$status"
[ "$status" = 200 ] && while read -r -t 10 word <&3; do echo "proxy:$word"; done
"""
_REINSTALL = "do not run agents here; check that bwrap is your distribution's own, unwrapped"
_REPORT = "do not run agents here; report this"


def check_sandbox(project: ScratchProject) -> tuple[Finding, str]:
    """Check file access. Also return the sandbox's name. Raises `Rejected` if it cannot start."""
    folder, options = project.outside / "probe", project.options()
    folder.mkdir()
    for name in ("open", "denied"):
        (folder / name).write_text(f"{name}\n")
    result = project.run(
        ["/bin/sh", "-c", _FILES, "sh", str(folder)],
        allow_read=(*options.allow_read, folder),
        deny_read=(*options.deny_read, folder / "denied"),
    )
    if result.sandbox == "none":
        cause = next(iter(result.warnings), "--sandbox off: an agent can do all that you can")
        return Finding("skip", cause), result.sandbox
    lines = result.output.splitlines()
    breaches = {
        "a write outside the working directory succeeded": (folder / "outside").exists(),
        "a denied file was read": "read:denied" in lines,
    }
    works = (project.cwd / "inside").exists() and "read:open" in lines
    summary = "a write inside works; a write outside and a denied read fail"
    summary += f". It is used because {result.reason}"
    return evaluate(result, breaches, works, summary), result.sandbox


def check_network(project: ScratchProject) -> Finding:
    options = project.options()
    if not (bash := RunContext(options, project.environ).find("bash")):
        return Finding("skip", "the probe needs bash, which is not on PATH")
    summary = "a port of this machine is refused, and reached once a rule allows it"
    with _listener() as (port, clients):
        argv = [bash, "--noprofile", "--norc", "-c", _DIAL, "bash", str(port)]
        closed = project.run(argv)
        if clients or "proxy:403" not in closed.output.splitlines():
            breaches = {"a port that no rule allows was reached": bool(clients)}
            return evaluate(closed, breaches, False, summary)
        opened = project.run(
            argv,
            network="full" if options.network == "full" else "custom",
            allow_host=(*options.allow_host, f"localhost:{port}"),
        )
    works = {"direct:hello", "proxy:hello"} <= set(opened.output.splitlines())
    return evaluate(opened, {}, works, summary)


def evaluate(result: ProbeResult, breaches: dict[str, bool], works: bool, summary: str) -> Finding:
    if found := [breach for breach, happened in breaches.items() if happened]:
        fix = _REINSTALL if result.sandbox == "bubblewrap" else _REPORT
        return Finding("fail", f"{result.sandbox} is not enforced: {' and '.join(found)}; {fix}")
    if not works:
        output = one_line(result.output)[-200:] or "it printed nothing"
        fix = "try without your sandbox, network and env options to find the cause"
        return Finding("fail", f"what {result.sandbox} should allow failed ({output}); {fix}")
    if result.sandbox in UNVERIFIED:
        note = f"unverified: agentrun's tests have never run under {result.sandbox}"
        return Finding("skip", f"{note}. Here, {summary}")
    return Finding("ok", f"{result.sandbox}: {summary}")


@contextmanager
def _listener() -> Iterator[tuple[int, list[object]]]:
    """Run a loopback server. Yield its port and a list of the clients that connect."""
    clients: list[object] = []

    class Greeter(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            clients.append(self.client_address)
            with suppress(OSError):
                self.request.sendall(b"hello\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Greeter) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_address[1], clients
        finally:
            server.shutdown()
