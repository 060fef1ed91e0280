"""One `--agent` on this machine: its runtime and options, and whether it could start."""

import copy
import os
from dataclasses import dataclass, replace

from agentrun._base.paths import within
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.request import split_agent
from agentrun.delegation.storage.quota import Quota
from agentrun.delegation.task import DelegationRequest
from agentrun.errors import Rejected
from agentrun.options.values import Options
from agentrun.plugin import Runtime
from agentrun.redact import Redactor
from agentrun.runner.auth.access import ModelAccess
from agentrun.runner.command import probe_sandbox
from agentrun.runner.compatibility import require_compatible
from agentrun.runner.validate import plan_launch, validate_run

_MAX_CACHED = 64


@dataclass(frozen=True, kw_only=True)
class Candidate:
    name: str
    runtime: Runtime
    #: Its run options, with the settings applied.
    options: Options
    access: ModelAccess
    #: Whether it runs in a sandbox.
    confined: bool
    quota: Quota
    #: An attempt adds the secrets that it comes across.
    redactor: Redactor

    def require_available(self, context: DelegationContext) -> None:
        """Check its quota and its CLI's version. This may start the CLI."""
        if context.check_quota:
            self.quota.require_not_exhausted()
        require_compatible(self.runtime, self.options, context.environ, context.cancel)

    def require_no_write_to(self, *folders: str) -> None:
        """Reject options that would let the agent write to the user's repository."""
        for path in map(os.path.realpath, self.options.allow_write):
            if any(within(path, folder) or within(folder, path) for folder in folders):
                cause = f"--allow-write {path} would open your checkout to the agent"
                raise Rejected(cause, fix="name a folder outside it", option="allow_write")


def load_candidate(name: str, request: DelegationRequest, context: DelegationContext) -> Candidate:
    """Validate an agent with the request's options, unless the context has done so already.

    Raises `Rejected`: with a `failure` if it is unavailable, and without one for a bad request.
    """
    profile, model = split_agent(name, context.settings)
    given = context.run_options(request)
    runtime, options = context.settings.for_agent(
        profile, given.replace(model=model or given.model)
    )
    key = repr((name, runtime, options.given))
    if not (found := context.candidates.get(key)):
        found = _validate(name, runtime, options, request.prompt, context)
        if len(context.candidates) < _MAX_CACHED:
            context.candidates[key] = found
    return replace(found, redactor=copy.copy(found.redactor))


def _validate(
    name: str, runtime: str, options: Options, prompt: str, context: DelegationContext
) -> Candidate:
    run = validate_run(runtime, prompt, options.replace(cwd=os.sep), context.environ)
    plan_launch(run, "/home/agent", "/tmp", gateway_port=1)  # for the adapter's own rejections
    access = run.access
    server = access.route and (options.script or access.route.base_url)
    keys = access.secrets if access.source == "key" else ()  # a login's tokens rotate
    return Candidate(
        name=name,
        runtime=run.runtime,
        options=options,
        access=access,
        confined=probe_sandbox(options, context.environ, run.program),
        quota=Quota((name, run.runtime.name, access.model, server, keys), context.environ),
        redactor=run.context.redactor,
    )
