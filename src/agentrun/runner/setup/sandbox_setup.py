"""Sets up the sandbox, private HOME and environment of an agent's run or a plain command."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from agentrun._base.locations import user_home
from agentrun._base.paths import which, within
from agentrun.errors import Rejected, as_rejection
from agentrun.network.rules import NetworkPolicy, is_localhost
from agentrun.runner.context import RunContext
from agentrun.runner.setup import path_policy, toolchains
from agentrun.runner.setup.file_access import FileAccess
from agentrun.runner.setup.private_home import set_up_home
from agentrun.runner.setup.scratch import Scratch
from agentrun.sandbox import select
from agentrun.sandbox.git.guard import GitGuard
from agentrun.sandbox.policy import Policy
from agentrun.sandbox.process import Process, Sandbox

if TYPE_CHECKING:
    from agentrun.runner.limits.limiter import Limiter


class SandboxSetup:
    """Nothing starts until `start`. Undo steps are added to `cleanup`, even on failure."""

    def __init__(
        self,
        context: RunContext,
        cleanup: ExitStack,
        needs: path_policy.ExtraPaths,
        network: NetworkPolicy,
    ) -> None:
        self._context = context
        self._cleanup = cleanup
        self.warnings: list[str] = []
        #: Why its back end was chosen.
        self.reason = ""
        self.network = network
        # With the full network, a rule still opens a port of this machine.
        hosts = [rule.host for rule in network.rules if rule.text in network.allow]
        if network.mode == "full" and not all(map(is_localhost, hosts)):
            self.warnings.append(
                "--allow-host restricts nothing, since the network is set to full; "
                "add --network custom to allow only those hosts"
            )
        self.scratch = Scratch(context.environ, keep=context.options.debug)
        cleanup.callback(self.scratch.close)
        self.policy, self.sandbox = self._choose(needs)
        cleanup.callback(self.sandbox.close)
        self.limiter = self._limiter()
        self.env = set_up_home(context, self.scratch, self.sandbox, self.policy, network)
        if self.confined:
            self.env = self._files.environment(self.env)
        if self.sandbox.name == "seatbelt":
            self.warnings += self._files.warnings_without_copies

    @property
    def confined(self) -> bool:
        return self.sandbox.name != "none"

    @property
    def deny_read(self) -> tuple[str, ...]:
        """The denied paths to report: those that exist, and those that the user named."""
        named = self._files.named if self.confined else []
        denied = (path for path in self.policy.denied if path != self.scratch.parent)
        return tuple(path for path in denied if path in named or os.path.exists(path))

    def hides(self, secrets: Sequence[str]) -> bool:
        """Whether no usual file shows these secrets, which were among the `ExtraPaths`."""
        return self.confined and self._files.hides(secrets)

    def agent_warnings(self) -> Iterator[str]:
        """Warnings for cases where the agent is less confined than the user would expect."""
        options, cwd = self._context.options, self._context.cwd
        yield from self.sandbox.warnings
        if not self.confined and options.deny_read:
            yield "--deny-read hides nothing, since there is no sandbox"
        if not self.confined and options.strict_read:
            yield "--strict-read hides nothing, since there is no sandbox"
        yield from self._files.agent_warnings if self.confined else ()
        home = os.path.realpath(user_home(self._context.environ))
        if self.confined and "cwd" not in options.given and within(home, cwd):  # as under cron
            yield (
                f"the agent works in {cwd}, so it can change your whole home, ~/.profile too; "
                "name its folder with --cwd"
            )

    @as_rejection()
    def start(self, argv: Sequence[str], env: Mapping[str, str], stdio: Sequence[int]) -> Process:
        if installed := toolchains.browsers_to_link(self._context.chosen, self._context.passed):
            toolchains.link_browsers(installed, self.policy)
        if self.limiter:
            argv = self.limiter.wrap(argv, self.sandbox, self.scratch.home)
        process = self.sandbox.start(argv, env, stdio)
        self._cleanup.callback(process.listeners.close)
        self._cleanup.callback(process.finish)
        if self.limiter:
            self.limiter.release(process)
        return process

    def disarm(self) -> list[str]:
        """After the process exits, disable git files that it created. Return warnings."""
        return self._files.disarm() if self.confined else []

    @as_rejection()
    def prove(self) -> None:
        """Raise `Rejected` unless the sandbox starts. `start` cannot be called afterwards."""
        if self.confined:
            select.prove(self.sandbox)

    def _limiter(self) -> "Limiter | None":
        options = self._context.options
        if not (options.max_memory or options.max_processes):
            return None
        from agentrun.runner.limits.limiter import Limiter

        return Limiter(options, self._cleanup)

    def _choose(self, needs: path_policy.ExtraPaths) -> tuple[Policy, Sandbox]:
        mode = self._context.options.sandbox
        if mode != "off":
            policy = self._policy(needs)
            options, environ = self._context.options, self._context.environ
            try:
                choice = select.native(policy, self.network.host_ports, options, environ)
                self.reason = choice.reason
                return policy, choice.sandbox
            except Rejected as error:
                if mode != "relax" or error.option or any(policy.mounts):
                    raise
                self.warnings.append(f"running without a sandbox: {error.cause}")
        cwd = self._context.cwd
        policy = Policy(cwd=cwd, home=self.scratch.home, tmp=self.scratch.tmp, writable=(cwd,))
        return policy, select.unconfined(policy)

    def _policy(self, needs: path_policy.ExtraPaths) -> Policy:
        context, options = self._context, self._context.options
        allowed = [
            form(p) for p in options.allow_write for form in (os.path.realpath, _resolve_parent)
        ]
        path, writable = context.environ.get("PATH", os.defpath), (context.cwd, *allowed)
        git = GitGuard(
            allowed, self.scratch.note_git_dir, lambda: which("git", path, outside=writable)
        )
        self._cleanup.callback(git.close)
        self._files = FileAccess(context, self.scratch, needs, git)
        self.warnings += (*git.warnings, *self._files.warnings)
        owner = os.stat(context.cwd)
        if os.geteuid() == 0 != owner.st_uid and not owner.st_mode & stat.S_IWOTH:
            self.warnings.append(
                f"{context.cwd} belongs to user {owner.st_uid}, and root has no privileges in the "
                "sandbox, so it may be read-only there; run agentrun as that user"
            )
        return self._files.policy


def _resolve_parent(path: str) -> str:
    """The real path, except that a symbolic link in the last component is not followed."""
    folder, name = os.path.split(os.path.abspath(path))
    return os.path.join(os.path.realpath(folder), name)
