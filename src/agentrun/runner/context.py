"""What a run or a command takes from its options and the caller's environment."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from agentrun._base.locations import state_dir
from agentrun._base.paths import is_program, which, within
from agentrun.errors import Rejected, about_option, reject_os_error
from agentrun.loading import runtime_secrets
from agentrun.network.rules import NetworkPolicy
from agentrun.options.settings import ignored_variables
from agentrun.options.values import Options
from agentrun.runner.inputs.variables import passed_variables
from agentrun.runner.setup.environment import chosen_variables
from agentrun.sandbox.policy import NO_MOUNTS, Mounts

if TYPE_CHECKING:
    from agentrun._base.secret_values import Secret
    from agentrun.redact import Redactor
    from agentrun.runner.inputs.secrets import NamedSecret


class RunContext:
    """The working directory, variables and secrets. Creating it changes nothing on the host."""

    def __init__(
        self, options: Options, environ: Mapping[str, str], mounts: Mounts = NO_MOUNTS
    ) -> None:
        self.options = options
        self.environ = environ
        self.cwd = _real_cwd(options)
        self.mounts = mounts
        #: The working directory as the command sees it.
        self.cwd_inside = mounts.inside(self.cwd)
        self.private = runtime_secrets.read_all()
        #: The variables of `--env` and `--env-file`.
        self.passed = passed_variables(options, environ)
        #: Where agentrun itself looks for keys, base URLs, and proxy and CA settings.
        self.outer = {**environ, **self.passed}
        #: The caller's variables that the command gets.
        self.chosen = chosen_variables(options, environ, self.passed, self.private)
        #: Those of `--secret`. Their variables may be missing, until `require_secrets` is called.
        self.secrets: Sequence[NamedSecret] = ()
        if options.secret:
            from agentrun.runner.inputs.secrets import parse_secrets

            self.secrets = parse_secrets(options.secret, self.outer)

    @property
    def secret_values(self) -> list["Secret"]:
        """The values of `--secret` that this machine has."""
        from agentrun._base.secret_values import Secret

        names = dict.fromkeys(each.name for each in self.secrets if each.name in self.outer)
        return [Secret(self.outer[name].strip(), name) for name in names]

    def require_secrets(self) -> None:
        """Reject a `--secret` whose variable is missing, or cannot be used."""
        for secret in self.secrets:
            secret.value(self.outer)

    def network(self, model_hosts: Sequence[str] = ()) -> NetworkPolicy:
        """The rules of `--allow-host` and `--secret`. It also calls `require_secrets`."""
        mode, allow = self.options.network, self.options.allow_host
        self.require_secrets()
        if (hosts := [secret.rule.text for secret in self.secrets]) and mode == "none":
            cause = "--network none contradicts --secret"
            raise Rejected(cause, fix="drop one of them", option="network")
        if mode == "full":  # where `allow` would draw a warning
            return NetworkPolicy.of(mode, allow, (*hosts, *model_hosts))
        return NetworkPolicy.of(mode, (*allow, *hosts), model_hosts)

    @cached_property
    def redactor(self) -> "Redactor":
        from agentrun._base.secret_values import Secret, secrets_of
        from agentrun.redact import Redactor

        return Redactor(
            [Secret(value, name) for name, value in self.outer.items() if name in self.private.keys]
            + [secret for item in self.chosen.items() for secret in secrets_of(*item)]
            + self.secret_values
        )

    @cached_property
    def disposable(self) -> bool:
        """Whether cwd is a delegation's checkout, whose repository the host's git never reads.

        A delegation says so by allowing writes to that folder, which is in the state dir.
        """
        named = self.cwd in map(os.path.realpath, self.options.allow_write)
        return named and within(self.cwd, os.path.realpath(state_dir(self.environ)))

    @property
    def ignored_variables(self) -> list[str]:
        """A warning for each `AGENTRUN_*` variable that has no effect."""
        return list(ignored_variables(self.environ, self.private.keys))

    def find(self, name: str) -> str | None:
        """The program that this name stands for inside the sandbox."""
        if "/" not in name:
            return which(name, self.chosen["PATH"])
        path = os.path.normpath(os.path.join(self.cwd, name))
        return path if is_program(path) else None


@about_option("cwd")
def _real_cwd(options: Options) -> str:
    with reject_os_error(f"--cwd {options.cwd}", fix="name a folder"):
        cwd = os.path.realpath(options.cwd, strict=True)
    if not os.path.isdir(cwd) or not os.access(cwd, os.X_OK):
        raise Rejected(f"--cwd {options.cwd} is not a folder that you can enter; name one")
    return cwd
