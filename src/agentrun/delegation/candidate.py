"""One `--agent` on this machine: its runtime and options, and whether it could start at all."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from agentrun._base.paths import within
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.storage.quota import Quota
from agentrun.delegation.task import DelegationRequest
from agentrun.errors import Rejected
from agentrun.options.settings import Settings, load_settings
from agentrun.options.values import Options
from agentrun.runner.compatibility import require_compatible
from agentrun.runner.prepare import PreparedRun
from agentrun.runner.setup.scratch import Scratch


def given_options(order: DelegationRequest, host: DelegationContext) -> dict[str, Any]:
    """The order's run options, with the values that were withheld from it."""
    given = dict(order.options)
    if "env" in given:
        values = host.variables
        given["env"] = [f"{n}={values[n]}" if n in values else n for n in given["env"]]
    return given


def settings_for(order: DelegationRequest, host: DelegationContext) -> Settings:
    return host.settings or load_settings(order.options)


class Candidate:
    """Made by getting a run ready in an empty folder, which starts nothing.

    Raises `Rejected`: with a `failure` if it is unavailable, and without for a bad request.
    """

    def __init__(
        self, name: str, order: DelegationRequest, host: DelegationContext, *, prove: bool = False
    ) -> None:
        self.name = name
        settings, given = settings_for(order, host), given_options(order, host)
        profile, _, model = (name, "", "") if name in settings.profiles else name.partition(":")
        runtime, self.request = settings.for_agent(
            profile, given | ({"model": model} if model else {})
        )
        with ExitStack() as cleanup:
            scratch = Scratch(host.environ)
            cleanup.callback(scratch.close)
            trial = Options({**self.request.given, "cwd": scratch.tmp, "debug": False})
            run = PreparedRun(runtime, order.prompt, trial, host.environ, cleanup)
            if prove:
                run.sandbox_setup.prove()
        self.runtime = run.runtime
        self.access = access = run.access
        self.confined = run.sandbox_setup.confined
        self.redactor = run.context.redactor
        #: The same secrets come with each run. These are the delegation's own.
        self._secrets: list[str] = []
        where = access.route and (self.request.script or access.route.base_url)
        keys = access.secrets if access.source == "key" else ()  # a login's tokens rotate
        self.quota = Quota((name, run.runtime.name, access.model, where, keys), host.environ)

    def require_available(self, host: DelegationContext) -> None:
        """The rest of what can be known before it is given the task. This may start the CLI."""
        if host.heeds_quota:
            self.quota.require_some()
        require_compatible(self.runtime, self.request, host.environ, host.cancel)

    def add_secrets(self, secrets: Sequence[str]) -> None:
        self._secrets += secrets
        self.redactor.add(secrets)

    def prepare(
        self, prompt: str, options: Mapping[str, Any], host: DelegationContext, cleanup: ExitStack
    ) -> PreparedRun:
        run = PreparedRun(self.runtime.name, prompt, Options(options), host.environ, cleanup)
        run.context.redactor.add(self._secrets)
        self.redactor.add(run.access.secrets)
        return run

    def options_in(
        self, checkout: str, repo: str, readable: Sequence[str], writable: Sequence[str]
    ) -> dict[str, Any]:
        """Its options for a run in that checkout. What is denied in `repo` is denied there too."""
        request = self.request
        denied = [path for path in map(os.path.realpath, request.deny_read) if within(path, repo)]
        mirrored = [checkout + path.removeprefix(repo) for path in denied if path != repo]
        return {
            **request.given,
            "cwd": checkout,
            "allow_read": [*request.allow_read, *readable],
            "allow_write": [*request.allow_write, *writable],
            # The commit may have put a link there, which must not choose what is denied.
            "deny_read": [*request.deny_read, *(p for p in mirrored if os.path.realpath(p) == p)],
        }

    def require_apart(self, *folders: str) -> None:
        """Raises `Rejected` if its options would let it write to the user's repository."""
        for path in map(os.path.realpath, self.request.allow_write):
            if any(within(path, folder) or within(folder, path) for folder in folders):
                raise Rejected(
                    f"--allow-write {path} would open your checkout to the agent; "
                    "name a folder outside it"
                )
