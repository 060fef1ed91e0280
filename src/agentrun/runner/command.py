"""Runs a plain command in the sandbox, with the caller's own descriptors as its stdio."""

import os
import selectors
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Literal, NamedTuple

from agentrun._base.cancel import Flag
from agentrun.errors import Rejected, as_rejection
from agentrun.loading.observers import new_run_id, observing
from agentrun.network.rules import NetworkPolicy
from agentrun.options.values import Options
from agentrun.runner.context import RunContext
from agentrun.runner.process.servers import Servers
from agentrun.runner.process.stopping import TICK_S, Stopper
from agentrun.runner.setup.path_policy import ExtraPaths
from agentrun.runner.setup.sandbox_setup import SandboxSetup
from agentrun.runner.setup.scratch import Scratch
from agentrun.sandbox.policy import NO_MOUNTS, Mounts

if TYPE_CHECKING:
    from agentrun._base.resources import Resource
    from agentrun.events import Event

Emit = Callable[["Event"], None]


class _Ending(NamedTuple):
    #: The command's exit code, or 128 + N if signal N ended it.
    exit_code: int
    status: Literal["finished", "failed", "timeout", "limit", "interrupted"]


class Executed(_Ending):
    """How a command ended. It unpacks as its exit code and status."""

    #: For the status `limit`: the resource whose limit ended it.
    resource_limit: "Resource | None" = None


class Command:
    """One command, checked and ready. The thread that runs it must outlive it."""

    @as_rejection()
    def __init__(
        self,
        argv: Sequence[str],
        options: Options,
        environ: Mapping[str, str],
        cleanup: ExitStack,
        *,
        offline: bool = False,
        mounts: Mounts = NO_MOUNTS,
    ) -> None:
        """`offline` allows no host, whatever the options say. Secrets still stay outside."""
        if not argv or not argv[0] or any("\0" in word for word in argv):
            raise Rejected("there is no command to run; give one, as in `agentrun exec -- make`")
        self._cleanup = cleanup
        self.argv = tuple(argv)
        self.context = RunContext(options, environ, mounts)
        network = NetworkPolicy.of("none", ()) if offline else self.context.network()
        paths = ExtraPaths(program=self.context.find(argv[0]))
        self.sandbox_setup = SandboxSetup(self.context, cleanup, paths, network)
        self._interception = None
        if self.context.secrets:
            from agentrun.runner.setup.secret_setup import SecretSetup

            secrets = SecretSetup(self.context, self.sandbox_setup, {})
            self.argv, self._interception = tuple(map(secrets.hide, argv)), secrets.interception
        self.env = self.sandbox_setup.env

    def run(
        self, stdio: Sequence[int], emit: Emit, cancel: Flag, *, observed: bool = True
    ) -> Executed:
        """Run the command. `emit` gets its events, possibly on another thread.

        Without `observed`, observers do not get them.
        """
        if not observed:
            return self._run(stdio, emit, cancel)
        with observing(run=new_run_id()) as publish:

            def report(event: "Event") -> None:
                publish(self.context.redactor.event(event))
                emit(event)

            return self._run(stdio, report, cancel)

    def capture(self, path: str, cancel: Flag) -> tuple[Executed, str]:
        """Run it with no input, and return up to 1 MiB of its redacted output.

        That goes to a file at `path`, since Node drops what it has not written to a pipe on exit.
        """
        with open(path, "w+b") as output, open(os.devnull, "rb") as nothing:
            stdio = (nothing.fileno(), output.fileno(), output.fileno())
            executed = self.run(stdio, lambda _: None, cancel)
            printed = os.pread(output.fileno(), 1 << 20, 0).decode(errors="replace")
        return executed, self.context.redactor.text(printed)

    def _run(self, stdio: Sequence[int], emit: Emit, cancel: Flag) -> Executed:
        _warn(emit, self.sandbox_setup.warnings)
        process = self.sandbox_setup.start(self.argv, self.env, stdio)
        stopper = Stopper(process, cancel, self.context.options.timeout, self.sandbox_setup.limiter)
        servers = Servers(
            process.listeners,
            self.sandbox_setup.network,
            self.context.outer,
            emit,
            interception=self._interception,
        )
        self._cleanup.callback(servers.close)
        self.sandbox_setup.scratch.sweep()
        with selectors.DefaultSelector() as selector:
            for source in (process.line, *servers.proxy_listeners):
                selector.register(source, selectors.EVENT_READ)
            while True:
                ready = [key.fileobj for key, _ in selector.select(TICK_S)]
                stopper.check()
                if process.line in ready:
                    if process.ended():
                        break
                elif ready:  # most commands never connect, so the proxy starts only now
                    for listener in servers.proxy_listeners:
                        selector.unregister(listener)
                    servers.start()
        code = process.finish()
        stopper.check_resources(ended=True)
        servers.close()
        _warn(emit, self.sandbox_setup.disarm())
        if servers.error:
            _warn(emit, [f"the proxy broke: {servers.error!r}"])
        if stopper.interrupted or stopper.timed_out:
            return Executed(code, "interrupted" if stopper.interrupted else "timeout")
        if stopper.exceeded:
            _warn(emit, [f"the command was stopped: {stopper.exceeded.message}"])
            executed = Executed(code, "limit")
            executed.resource_limit = stopper.exceeded.resource
            return executed
        return Executed(code, "failed" if code else "finished")


def probe_sandbox(options: Options, environ: Mapping[str, str], program: str) -> bool:
    """Whether these options confine a command. Rejects them if their sandbox cannot start."""
    with ExitStack() as cleanup:
        scratch = cleanup.enter_context(closing(Scratch(environ)))
        options = options.for_command("exec").replace(cwd=scratch.tmp, debug=None)
        setup = Command([program], options, environ, cleanup).sandbox_setup
        setup.prove()
        return setup.confined


def _warn(emit: Emit, messages: Sequence[str]) -> None:
    for message in messages:
        from agentrun.events import Notice  # most commands have no event

        emit(Notice(message=message))
