"""The agent's workspace: a checkout of the base, prepared with `--copy` and then `--setup`."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from agentrun._base.paths import remove_tree, within
from agentrun.delegation.git.object_store import listing, store_in
from agentrun.delegation.receipt import Check
from agentrun.delegation.workspace import agent_commits, copies
from agentrun.delegation.workspace.changes import Change, ChangeCollector, Snapshot
from agentrun.delegation.workspace.folder import AttemptFolder, Site
from agentrun.delegation.workspace.location import WORKSPACE
from agentrun.delegation.workspace.patterns import folders_of
from agentrun.delegation.workspace.scan import scan, wait_for_clock_tick
from agentrun.delegation.workspace.setup.outputs import dependency_folders
from agentrun.delegation.workspace.setup.run import Setup
from agentrun.delegation.workspace.tracked import vacated
from agentrun.options.values import Options


class Workspace:
    def __init__(self, folder: AttemptFolder, path: str) -> None:
        self._folder, self.path = folder, path
        self.store, self.checkouts = folder.store, folder.checkouts
        self._collector = ChangeCollector(
            self.store, self.checkouts, self.path, folder.redactor, folder.task.scope
        )
        self._snapshot = Snapshot({})
        self._head: str | None = None
        self.site = Site(path)
        self.copied: set[str] = set()
        #: The large ignored folders that setup made.
        self.dependencies: Sequence[str] = ()

    @property
    def agent_options(self) -> Options:
        return self._folder.options_in(self.path, self.site.cache)

    @property
    def path_inside(self) -> str:
        """Its path as the agent sees it."""
        return self.site.mounts.inside(self.path)

    def prepare(self, cleanup: ExitStack) -> Sequence[Check]:
        """Create the workspace, and return the results of the setup commands."""
        folder, task, workspace = self._folder, self._folder.task, self.path
        self.checkouts.make(workspace, task.base, converted=False)
        filled = self.checkouts.fill_in_lfs(workspace)
        self.copied = copies.copy_in(folder.source.root, task.copy, workspace)
        before = scan(workspace) if task.setup else None
        if before:
            wait_for_clock_tick(before, folder.path)
        # A borrowed path is the one that a resumed session knows.
        setup = Setup(folder, workspace, task.base, fixed_path=within(workspace, folder.path))
        prepared = setup.prepare(self.copied, cleanup)
        self.site = prepared.site
        if folder.context.stopping or prepared.failed:
            return prepared.checks
        self._snapshot = now = self._collector.snapshot(
            before, self.copied, filled, prepared.dependencies
        )
        self._head = agent_commits.head_of(workspace)
        self.dependencies = prepared.dependencies
        if before is not None and not self.site.reused:
            self.dependencies = dependency_folders(before, now.stamps, now.entries)
        return prepared.checks

    def remove_dependencies(self, delivered: Sequence[str]) -> None:
        """Free their disk space, once the change is saved. No link is followed."""
        needed = folders_of(delivered)
        for name in self.dependencies:
            path = os.path.join(self.path, name)
            if f"{name}/" not in needed and os.path.realpath(path) == path:
                remove_tree(path)

    def fill_from(self, tree: str) -> None:
        """Write an earlier agent's files. They then count as part of this agent's change."""
        old, new = self.store.entries, listing(self.store.git, tree)
        for path in old.keys() - new.keys():
            vacated(self.path, path)
        for path, entry in new.items():
            if entry != old.get(path):
                target, data = vacated(self.path, path), self.store.blob(entry)
                if entry.startswith("120000"):
                    os.symlink(data, os.fsencode(target))
                else:
                    Path(target).touch(0o777 if entry.startswith("100755") else 0o666)
                    Path(target).write_bytes(data)

    def commit_messages(self) -> list[str]:
        """Those of the commits that the agent made here."""
        return agent_commits.messages_since(self.path, self._head)

    def collect_change(self) -> Change:
        return self._collector.collect(self._snapshot)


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


def clear(folder: str, *, keep_workspace: bool, keep_store: bool = False) -> None:
    """Remove an attempt's subfolders. A kept workspace needs the store's objects too."""
    keep_store = keep_store or keep_workspace
    for path in disposable(folder, keep_store=keep_store, keep_workspace=keep_workspace):
        remove_tree(path)
