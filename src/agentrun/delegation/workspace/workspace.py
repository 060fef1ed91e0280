"""The folders of one attempt: the agent's workspace, and a fresh checkout for each round of checks.

Both are prepared with `--copy` and then `--setup`. Neither sandbox can see the other.
"""

import os

from agentrun._base.paths import remove_tree
from agentrun.delegation.candidate import Candidate
from agentrun.delegation.context import DelegationContext
from agentrun.delegation.git.checkout import Checkouts
from agentrun.delegation.git.object_store import ObjectStore, store_in
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.receipt import Check
from agentrun.delegation.task import Task
from agentrun.delegation.workspace import copies
from agentrun.delegation.workspace.caches import Cache
from agentrun.delegation.workspace.changes import Change, ChangeCollector, Snapshot
from agentrun.delegation.workspace.commands import Commands
from agentrun.delegation.workspace.scan import scan, wait_for_clock_tick
from agentrun.options.values import Options

WORKSPACE = "workspace"


class Workspace:
    def __init__(
        self,
        task: Task,
        candidate: Candidate,
        source: Repository,
        folder: str,
        context: DelegationContext,
    ) -> None:
        self._task, self._candidate, self._source, self._context = task, candidate, source, context
        self._folder = folder
        self.path = os.path.join(folder, WORKSPACE)
        self.store = ObjectStore(folder, source, task.base, context.environ)
        self.checkouts = Checkouts(self.store, f"agentrun/{task.id}")
        self._collector = ChangeCollector(self.store, self.checkouts, self.path, candidate.redactor)
        self._snapshot = Snapshot({})
        self.cache: Cache | None = None
        self.copied: set[str] = set()

    @property
    def agent_options(self) -> Options:
        return self._options(self.path, self.cache)

    def prepare(self) -> list[Check]:
        """Create the workspace, and return the results of the setup commands."""
        task, workspace = self._task, self.path
        self.checkouts.make(workspace, task.base, converted=False)
        filled = self.checkouts.fill_in_lfs(workspace)
        self.copied = copies.copy_in(self._source.root, task.copy, workspace)
        before, setup = None, []
        if task.setup:
            wait_for_clock_tick(before := scan(workspace), self._folder)
            self.cache = cache = self._cache("cache")
            sizes = cache.sizes()
            setup = self._commands(workspace, cache, "", 0).set_up(
                task.setup, task.setup_allow_host
            )
            if self._context.stopping or not all(check.passed for check in setup):
                return setup
            if cache.sizes() != sizes:
                cache.publish()
        self._snapshot = self._collector.snapshot(before, self.copied, filled)
        return setup

    def collect_change(self) -> Change:
        return self._collector.collect(self._snapshot)

    def check(self, commit: str, round: int) -> list[Check]:
        """Run the checks on a fresh checkout. If its setup fails, return that result instead."""
        task, checkout = self._task, os.path.join(self._folder, "checkout")
        self.checkouts.make(checkout, commit, converted=True)
        self.checkouts.fill_in_lfs(checkout)
        copies.copy_in(self._source.root, task.copy, checkout)
        cache = self._cache("check-cache") if task.setup else None
        commands = self._commands(checkout, cache, f"{round}.", round)
        setup = commands.set_up(task.setup, task.setup_allow_host)
        done = [check for check in setup if not check.passed] or commands.check(task.check)
        for folder in (checkout, *([cache.path] if cache else [])):
            remove_tree(folder)
        return done

    def _cache(self, name: str) -> Cache:
        return Cache(os.path.join(self._folder, name), self._source.git_dir, self._context.environ)

    def _options(self, checkout: str, cache: Cache | None) -> Options:
        writable = [cache.path] if cache else []
        root = self._source.root
        return self._candidate.options_in(checkout, root, self.checkouts.borrowed, writable)

    def _commands(self, checkout: str, cache: Cache | None, prefix: str, round: int) -> Commands:
        options = self._options(checkout, cache).replace(timeout=self._task.check_timeout)
        logs = os.path.join(self._folder, prefix)
        return Commands(options, cache, logs, round, self._candidate.redactor, self._context)


def has_own_objects(workspace: str) -> bool:
    """Whether the workspace's git has new objects, such as a commit on another branch."""
    objects = os.path.join(workspace, ".git/objects")
    if os.path.realpath(objects) != objects or not os.path.isdir(objects):
        return False
    return any(not path.startswith("info/") for path in scan(objects))


def disposable(folder: str, *, keep_store: bool, keep_workspace: bool) -> list[str]:
    """The subfolders of an attempt that may be removed. Logs, patch and bundle are files."""
    kept = {store_in(folder): keep_store, os.path.join(folder, WORKSPACE): keep_workspace}
    with os.scandir(folder) as entries:
        folders = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    return sorted(path for path in folders if not kept.get(path))


def clear(folder: str, *, keep_workspace: bool) -> None:
    """Remove an attempt's subfolders. A kept workspace needs the store's objects too."""
    for path in disposable(folder, keep_store=keep_workspace, keep_workspace=keep_workspace):
        remove_tree(path)
