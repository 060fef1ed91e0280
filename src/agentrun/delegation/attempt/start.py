"""Gives an attempt the files of earlier work, and its session or else a digest of it."""

from collections.abc import Callable

from agentrun.delegation.attempt import prompts
from agentrun.delegation.attempt.earlier_work import EarlierWork
from agentrun.delegation.attempt.saved_session import SavedSession, restore_session
from agentrun.delegation.candidate import Candidate
from agentrun.delegation.git.transport import tree_of_patch
from agentrun.delegation.receipt import Attempt
from agentrun.delegation.workspace.folder import AttemptFolder
from agentrun.delegation.workspace.workspace import Workspace


class Start:
    def __init__(
        self,
        folder: AttemptFolder,
        candidate: Candidate,
        earlier: EarlierWork,
        warn: Callable[[str], object],
    ) -> None:
        self._folder, self._candidate, self._earlier, self._warn = folder, candidate, earlier, warn
        #: The tree that the agent starts from, and that of the delegation which this one continues.
        self.tree = self._tree_of(earlier.source)
        is_same = earlier.original == earlier.source
        self.original_tree = self.tree if is_same else self._tree_of(earlier.original)
        self._session: SavedSession | None = None
        if (source := earlier.source) and source.profile == candidate.name:
            self._session = restore_session(source.folder, folder.path)
            if not (self._session and "resume" in candidate.runtime.options):
                self.drop_session("it was not kept")

    @property
    def path(self) -> str | None:
        """Where the session ran."""
        return self._session.cwd if self._session else None

    @property
    def session(self) -> str | None:
        return self._session.id if self._session else None

    def fill(self, workspace: Workspace) -> None:
        if self.tree:
            workspace.fill_from(self.tree)
        if (
            self.path not in (None, workspace.path_inside)
            and self._candidate.runtime.resumes_in_place
        ):
            self.drop_session(f"it ran in {self.path}, which is gone or in use")

    def drop_session(self, reason: str) -> None:
        self._session = None
        self._warn(f"the session is not resumed: {reason}; a new one starts from its files")

    def prompt(self, workspace: Workspace) -> str:
        task, earlier = self._folder.task, self._earlier
        if not (source := earlier.source):
            return prompts.initial(task)
        if self._session:
            moved_to = None if self.path == workspace.path_inside else workspace.path_inside
            return prompts.resumption(task, earlier, moved_to)
        from agentrun.delegation.attempt.digest import digest

        run_ids = [id for credit in source.credits for id in credit.run_ids]
        if not (record := digest(run_ids, self._folder.context.environ)):
            self._warn(f"there is no transcript of {source.profile}'s work to pass on")
        return prompts.takeover(task, earlier, source, self._folder.redactor.text(record))

    def _tree_of(self, attempt: Attempt | None) -> str | None:
        if not (attempt and attempt.changed_paths and attempt.patch):
            return None
        return tree_of_patch(self._folder.store, attempt.patch)
