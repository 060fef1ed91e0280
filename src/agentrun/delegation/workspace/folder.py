"""An attempt's folder: its object store, and the sandbox of each checkout that is made in it."""

import os

from agentrun._base.paths import within
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.git.checkout import Checkouts
from agentrun.delegation.git.object_store import ObjectStore
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.task import Task
from agentrun.delegation.workspace.caches import Cache
from agentrun.options.values import Options
from agentrun.redact import Redactor


class AttemptFolder:
    """`options` are run options, with the settings applied."""

    def __init__(
        self,
        path: str,
        task: Task,
        source: Repository,
        options: Options,
        redactor: Redactor,
        context: DelegationContext,
    ) -> None:
        self.path, self.task, self.source = path, task, source
        self.options, self.redactor, self.context = options, redactor, context
        self.store = ObjectStore(path, source, task.base, context.environ)
        self.checkouts = Checkouts(self.store, f"agentrun/{task.id}")

    def new_cache(self, name: str) -> Cache:
        return Cache(os.path.join(self.path, name), self.source.git_dir, self.context.environ)

    def options_in(self, checkout: str, cache: Cache | None) -> Options:
        """The options for a run in a checkout. What is denied in the repository is denied there."""
        options, repo = self.options, self.source.root
        denied = [path for path in map(os.path.realpath, options.deny_read) if within(path, repo)]
        mirrored = [checkout + path.removeprefix(repo) for path in denied if path != repo]
        return options.replace(
            cwd=checkout,
            allow_read=(*options.allow_read, *self.checkouts.borrowed),
            # Naming the checkout makes its git settings writable. The host's git never reads them.
            allow_write=(*options.allow_write, checkout, *([cache.path] if cache else [])),
            # The commit may have put a link there, which must not choose what is denied.
            deny_read=(*options.deny_read, *(p for p in mirrored if os.path.realpath(p) == p)),
        )
