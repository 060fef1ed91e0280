"""Prepares one checkout: from a setup snapshot if one applies, and else by running setup.

Only setup on the base is shared with other delegations. On any other commit it runs an agent's
code, so that snapshot stays in the attempt's folder, and is removed with it.
"""

import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from agentrun._base.locations import state_dir
from agentrun._base.paths import remove_tree, within
from agentrun.delegation.phrases import named
from agentrun.delegation.receipt import Check, Tree
from agentrun.delegation.workspace.commands import Commands
from agentrun.delegation.workspace.file_copy import flush
from agentrun.delegation.workspace.folder import AttemptFolder, Site
from agentrun.delegation.workspace.location import CHECKOUT_INSIDE
from agentrun.delegation.workspace.setup.key import snapshot_key
from agentrun.delegation.workspace.setup.outputs import Unsavable
from agentrun.delegation.workspace.setup.snapshot import CACHE, DEPENDENCIES, SetupSnapshot
from agentrun.delegation.workspace.setup.sources import Sources
from agentrun.delegation.workspace.setup.store import SnapshotStore, mark_used
from agentrun.runner.setup.path_patterns import matches
from agentrun.sandbox.policy import Mounts, Overlay

if TYPE_CHECKING:
    from agentrun.delegation.workspace.setup.recorder import Recorder

_CACHE_INSIDE = "/run/agentrun/cache"


class Prepared(NamedTuple):
    site: Site
    #: The results of the setup commands.
    checks: Sequence[Check] = ()
    #: The folders that came from a snapshot. Under an overlay, the host does not see their files.
    dependencies: Sequence[str] = ()
    #: The files that only got an older time.
    backdated: Collection[str] = ()

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]


class Setup:
    """`round` is None for the agent's workspace. `fixed_path` asks for `CHECKOUT_INSIDE`."""

    def __init__(
        self,
        folder: AttemptFolder,
        checkout: str,
        commit: str,
        round: int | None = None,
        tree: Tree = "result",
        *,
        fixed_path: bool,
    ) -> None:
        self._folder, self._checkout, self._commit = folder, checkout, commit
        self._round, self._tree, self._task = round, tree, folder.task
        self._cache = os.path.join(folder.path, "cache" if round is None else "check-cache")
        self._on_base = commit == folder.task.base
        state = os.path.realpath(state_dir(folder.context.environ))
        self._shared, self._own = SnapshotStore(state), SnapshotStore(folder.path)
        caches = [(self._cache, _CACHE_INSIDE)] if folder.task.setup else []
        moved = ((checkout, CHECKOUT_INSIDE), *caches)
        self._mounts = Mounts(moved if fixed_path and folder.backend == "bubblewrap" else ())
        #: The folders whose paths differ from one use of a snapshot to the next.
        self._places = [os.path.relpath(old, state) for old, _ in moved if not self._mounts.moved]
        self._conflicts: list[str] = []

    def prepare(self, copied: Collection[str], cleanup: ExitStack) -> Prepared:
        """A snapshot stays in use until `cleanup` is closed."""
        folder = self._folder
        if not self._task.setup:
            return Prepared(Site(self._checkout, None, self._mounts))
        if not self._task.setup_key:
            return self._run(self._new_site(), None)
        sources = Sources(folder, self._checkout, self._commit, copied)
        key = snapshot_key(folder, sources.key_files, mounted=bool(self._mounts.moved))
        cleanup.callback(self._shared.trim, self._task.setup_cache_size)
        with ExitStack() as turn:
            if not (snapshot := self._find(key, sources, cleanup)) and self._on_base:
                announce = cache(lambda: self._report("waiting for the same setup of another task"))
                self._shared.take_turn(key, turn, lambda: announce() or not folder.context.stopping)
                snapshot = self._find(key, sources, cleanup)
            if not snapshot:
                return self._run_and_save(key, sources)
        return self._restore(snapshot, sources)

    def _find(self, key: str, sources: Sources, cleanup: ExitStack) -> SetupSnapshot | None:
        for store in (self._shared,) if self._on_base else (self._shared, self._own):
            with ExitStack() as locks:
                for snapshot in store.snapshots(key, locks):
                    if not (conflicts := snapshot.conflicts(sources)):
                        cleanup.push(locks.pop_all())
                        return snapshot
                    self._conflicts = min(self._conflicts or conflicts, conflicts, key=len)
                    locks.close()
        return None

    def _restore(self, snapshot: SetupSnapshot, sources: Sources) -> Prepared:
        folder, mounts, manifest = self._folder, self._mounts, snapshot.manifest
        mark_used(snapshot)
        if mounts.moved and not self._denies_part_of(snapshot) and folder.has_overlays:
            work = os.path.join(folder.path, "overlays")
            overlays = [Overlay(snapshot.part(CACHE), self._cache, work)]
            if manifest.dependencies:
                overlays.append(Overlay(snapshot.part(DEPENDENCIES), self._checkout, work))
            mounts = mounts._replace(overlays=tuple(overlays))
        snapshot.restore(sources, self._cache, self._places, whole=not mounts.overlays)
        if manifest.unwatched:
            folder.warnings.append(
                f"agentrun cannot see which files setup reads ({manifest.unwatched}), so checks "
                "may run on an old build unless --setup-key names them all"
            )
        site = Site(self._checkout, folder.new_cache(self._cache, warm=False), mounts, reused=True)
        self._report(f"reused, by {'overlay' if mounts.overlays else 'copy'}")
        skipped = self._commands(site).skip_setup()
        return Prepared(site, skipped, manifest.dependencies, snapshot.backdated(sources))

    def _denies_part_of(self, snapshot: SetupSnapshot) -> bool:
        """A denied path must exist on the host to be masked, which needs a copy."""
        denied = self._folder.options_in(self._checkout, None).deny_read
        inside = (p.removeprefix(self._checkout) for p in denied if within(p, self._checkout))
        return any(matches(snapshot.part(DEPENDENCIES) + path) for path in inside)

    def _run_and_save(self, key: str, sources: Sources) -> Prepared:
        from agentrun.delegation.workspace.setup.recorder import Recorder

        folder, site = self._folder, self._new_site()
        if self._conflicts:
            self._report(f"runs again, since it also depends on {named(self._conflicts)}")
        recorder = Recorder(folder, sources, self._cache, self._places)
        with closing(recorder.watcher):
            prepared = self._run(site, recorder)
        if not (prepared.failed or folder.context.stopping):
            try:
                self._save(key, recorder)
            except (Unsavable, OSError) as error:
                folder.warnings.append(f"setup's result is not saved for reuse: {error}")
        return prepared

    def _save(self, key: str, recorder: "Recorder") -> None:
        store, manifest = self._shared if self._on_base else self._own, recorder.manifest()
        store.trim(self._task.setup_cache_size - manifest.bytes)
        draft = os.path.join(self._folder.path, "setup-draft")
        try:
            recorder.write(manifest, draft)
            if self._on_base:  # or a power cut could leave a snapshot with empty files
                flush(draft)
            store.add(key, draft)
        finally:
            remove_tree(draft)

    def _new_site(self) -> Site:
        return Site(self._checkout, self._folder.new_cache(self._cache), self._mounts)

    def _run(self, site: Site, recorder: "Recorder | None") -> Prepared:
        cache = site.cache if self._round is None or (recorder and self._on_base) else None
        sizes = cache and cache.sizes()
        commands = self._commands(site)
        prepared = Prepared(
            site, commands.set_up(recorder.watcher.recording) if recorder else commands.set_up()
        )
        finished = not (prepared.failed or self._folder.context.stopping)
        if cache and finished and cache.sizes() != sizes:
            cache.publish()
        return prepared

    def _commands(self, site: Site) -> Commands:
        return Commands(self._folder, site, self._round, self._tree)

    def _report(self, text: str) -> None:
        if self._tree == "result":
            self._folder.context.report_progress("setup", self._folder.redactor.text(text))
