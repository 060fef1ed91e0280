"""The folders of one attempt: the agent's workspace, and a fresh checkout for each round of checks.

Both are prepared alike, by copy and then setup, and neither sandbox can see the other.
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
from agentrun.delegation.workspace.scan import let_clock_pass, scan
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
        self._workspace = os.path.join(folder, WORKSPACE)
        self.store = ObjectStore(folder, source, task.base, context.environ)
        self.checkouts = Checkouts(self.store, f"agentrun/{task.id}")
        self._harvester = ChangeCollector(
            self.store, self.checkouts, self._workspace, candidate.redactor
        )
        self._snapshot = Snapshot({})
        self.cache: Cache | None = None
        self.copied: set[str] = set()

    @property
    def agent_options(self) -> Options:
        return self._options(self._workspace, self.cache)

    def prepare(self) -> list[Check]:
        """Make the workspace. Gives what became of the setup commands."""
        task, workspace = self._task, self._workspace
        self.checkouts.make(workspace, task.base, converted=False)
        filled = self.checkouts.fill_in_lfs(workspace)
        self.copied = copies.copy_in(self._source.root, task.copy, workspace)
        before, setup = None, []
        if task.setup:
            let_clock_pass(before := scan(workspace), self._folder)
            self.cache = cache = self._cache("cache")
            sizes = cache.sizes()
            setup = self._commands(workspace, cache, "", 0).set_up(
                task.setup, task.setup_allow_host
            )
            if self._context.stopping or not all(check.passed for check in setup):
                return setup
            if cache.sizes() != sizes:
                cache.publish()
        self._snapshot = self._harvester.snapshot(before, self.copied, filled)
        return setup

    def harvest(self) -> Change:
        return self._harvester.harvest(self._snapshot)

    def has_own_objects(self) -> bool:
        return has_own_objects(self._workspace)

    def check(self, commit: str, round: int) -> list[Check]:
        """The checks, or else the setup command that failed before them."""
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
    """Whether anything was stored in its git, as by a commit on a branch that was then left."""
    objects = os.path.join(workspace, ".git/objects")
    if os.path.realpath(objects) != objects or not os.path.isdir(objects):
        return False
    return any(not path.startswith("info/") for path in scan(objects))


def disposable(folder: str, *, keep_store: bool, keep_workspace: bool) -> list[str]:
    """The folders in an attempt's folder. Its logs, patch and bundle are files, and stay."""
    kept = {store_in(folder): keep_store, os.path.join(folder, WORKSPACE): keep_workspace}
    with os.scandir(folder) as entries:
        folders = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    return sorted(path for path in folders if not kept.get(path))


def clear(folder: str, *, keep_workspace: bool) -> None:
    """A workspace that stays needs the store, whose objects it borrows."""
    for path in disposable(folder, keep_store=keep_workspace, keep_workspace=keep_workspace):
        remove_tree(path)
