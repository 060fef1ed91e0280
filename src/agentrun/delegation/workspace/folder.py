"""An attempt's folder: its object store, and the sandbox of each checkout that is made in it."""

import os
from functools import cached_property
from typing import NamedTuple

from agentrun._base.locations import user_home
from agentrun._base.paths import within
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.git.checkout import Checkouts
from agentrun.delegation.git.object_store import ObjectStore
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.task import Task
from agentrun.delegation.workspace.caches import Cache
from agentrun.options.values import Options
from agentrun.redact import Redactor
from agentrun.runner.setup.path_patterns import matches
from agentrun.sandbox import abilities
from agentrun.sandbox.git.config import with_includes
from agentrun.sandbox.policy import NO_MOUNTS, Mounts


class Site(NamedTuple):
    """A checkout in which commands run, with what their sandbox needs besides."""

    path: str
    cache: Cache | None = None
    mounts: Mounts = NO_MOUNTS
    #: Whether setup's result came from a snapshot.
    reused: bool = False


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
        #: About its checkouts and their setup.
        self.warnings = self.checkouts.warnings

    @cached_property
    def backend(self) -> str:
        return abilities.backend_name(self.options, self.context.environ, f"{self.path}/trial")

    @cached_property
    def has_overlays(self) -> bool:
        return abilities.has_overlays(self.options, self.context.environ, f"{self.path}/trial")

    def new_cache(self, path: str, *, warm: bool = True) -> Cache:
        return Cache(path, self.source.git_dir, self.context.environ, warm=warm)

    def options_in(self, checkout: str, cache: Cache | None) -> Options:
        """The options for a run in a checkout. What is denied in the repository is denied there."""
        options, repo = self.options, self.source.root
        named = [*options.deny_read, *(p for each in options.deny_read for p in matches(each))]
        denied = [
            path for path in dict.fromkeys(map(os.path.realpath, named)) if within(path, repo)
        ]
        mirrored = [checkout + path.removeprefix(repo) for path in denied if path != repo]
        return options.replace(
            cwd=checkout,
            allow_read=(*options.allow_read, *self.checkouts.borrowed),
            # Naming the checkout makes its git settings writable. The host's git never reads them.
            allow_write=(*options.allow_write, checkout, *([cache.path] if cache else [])),
            deny_read=(*options.deny_read, *mirrored, *self._configs_with_credentials),
        )

    @cached_property
    def _configs_with_credentials(self) -> list[str]:
        """The user's own git configs that have a token. Git in a checkout does not read them."""
        if self.options.no_default_deny_read or self.options.sandbox == "off":
            return []
        sources = (self.source, *(module.source for module in self.checkouts.submodules))
        home = user_home(self.context.environ)
        files = (file for each in sources for file in with_includes(f"{each.git_dir}/config", home))
        return [file.path for file in files if file.has_credentials]
