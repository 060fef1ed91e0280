"""Observes one run of setup, and makes a snapshot of its result."""

import os
import time
from collections.abc import Sequence

from agentrun._base.resources import format_size
from agentrun.delegation.workspace.changes import ChangeCollector
from agentrun.delegation.workspace.folder import AttemptFolder
from agentrun.delegation.workspace.scan import scan, wait_for_clock_tick
from agentrun.delegation.workspace.setup.contents import Contents
from agentrun.delegation.workspace.setup.outputs import Unsavable, dependency_folders, find_outputs
from agentrun.delegation.workspace.setup.snapshot import Manifest, SetupSnapshot
from agentrun.delegation.workspace.setup.sources import Sources
from agentrun.delegation.workspace.setup.watch import CAN_WATCH, OpenWatcher
from agentrun.runner.context import RunContext
from agentrun.runner.setup.secret_setup import placeholders


class Recorder:
    """Create it just before setup runs, and close its `watcher` afterwards."""

    def __init__(
        self, folder: AttemptFolder, sources: Sources, cache: str, places: Sequence[str]
    ) -> None:
        self._folder, self._sources, self._cache, self._places = folder, sources, cache, places
        # Git reads each file that is as new as its index, which would make them all inputs.
        os.utime(f"{sources.root}/.git/index", (time.time() + 1,) * 2)
        self._git_before = scan(f"{sources.root}/.git")
        wait_for_clock_tick(sources.stamps | self._git_before, folder.path)
        self._started_ns = os.stat(folder.path).st_ctime_ns
        self.watcher = OpenWatcher(sources.root, sources.folders)

    def manifest(self) -> Manifest:
        """Raises `Unsavable` or `OSError`."""
        folder, sources, watcher = self._folder, self._sources, self.watcher
        if watcher.error:
            raise Unsavable(
                f"its reads cannot be seen ({watcher.error}); raise fs.inotify's limits"
            )
        outputs = find_outputs(sources, after := scan(sources.root), self._git_before)
        withheld = placeholders(RunContext(folder.options, folder.context.environ))
        contents = Contents(folder.redactor, withheld, self._places)
        naming = [
            contents.in_checkout(sources.root, (*outputs.made, *outputs.changed)),
            contents.in_cache(self._cache, self._started_ns),
        ]
        if contents.bytes > (limit := folder.task.setup_cache_size):
            size = f"{contents.bytes >> 20} MiB"
            raise Unsavable(f"its {size} are over --setup-cache-size {format_size(limit)}")
        collector = ChangeCollector(folder.store, folder.checkouts, sources.root, folder.redactor)
        trackable = collector.trackable(
            [path for path in after if path not in sources.stamps], after
        )
        large = {*dependency_folders(sources.stamps, after, trackable)}.intersection(outputs.made)
        opened = {*sources.stamps, *sources.folders} if watcher.overflowed else watcher.opened
        return Manifest(
            bytes=contents.bytes,
            inputs=sources.inputs(opened, (*outputs.changed, *outputs.removed)),
            unwatched=None if CAN_WATCH else "that needs Linux",
            checked_out_ns=min((stamp[3] for stamp in sources.stamps.values()), default=0),
            dependencies=sorted(large),
            made=[name for name in outputs.made if name not in large],
            changed=outputs.changed,
            removed=outputs.removed,
            places=list(self._places),
            naming=naming,
        )

    def write(self, manifest: Manifest, path: str) -> None:
        SetupSnapshot(path, manifest).write(self._sources.root, self._cache)
