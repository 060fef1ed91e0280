"""Keeps credentials that lie in otherwise readable files out of the sandbox.

Where a tool needs such a file, it gets a copy without them. Only some back ends can show a copy.
"""

import os
from collections.abc import Callable, Iterable, Sequence

from agentrun._base.paths import within_any
from agentrun.sandbox.git.config import (
    ConfigFile,
    format_config,
    with_includes,
    without_credentials,
)
from agentrun.sandbox.git.guard import work_tree
from agentrun.sandbox.git.nested import git_dir_of, may_be_tracked
from agentrun.sandbox.policy import Access, Policy


class Masks:
    """Each method refines `policy`. A file for which `is_allowed` is true is left as it is."""

    def __init__(
        self,
        policy: Policy,
        save_copy: Callable[[str, bytes], str],
        is_allowed: Callable[[str], bool],
    ) -> None:
        self.policy = policy
        self._save_copy, self._is_allowed = save_copy, is_allowed
        self._read_by_git: set[str] = set()
        #: What the user must be told if the back end cannot show copies.
        self.without_copies: list[str] = []

    def empty(self, paths: Iterable[str]) -> None:
        """Show each of these files that is denied as an empty one."""
        for path in map(os.path.realpath, paths):
            if self.policy.rules.get(path) is Access.DENIED and os.path.isfile(path):
                self._replace(path, b"")

    def deny_git_credentials(self, files: Iterable[ConfigFile]) -> None:
        """Deny each of these files that has a credential, unless git reads it in the sandbox."""
        for file in (file for file in files if file.has_credentials):
            path = os.path.realpath(file.path)
            if not (path in self._read_by_git or self._is_allowed(path) or self._blocks(path)):
                self._add("denied", path)
                if self.policy.inherited(path) is Access.WRITABLE:  # in a repository of dotfiles
                    self._replace(path, format_config(without_credentials(file.settings)))

    def clean_git_config(self, config: str) -> list[ConfigFile]:
        """Remove credentials and unreadable includes, for which git would stop, from a config.

        Return it and the files that it includes.
        """
        # `~` is the private HOME in the sandbox, and git skips an include that does not exist.
        files = list(with_includes(config, os.devnull))
        for file in files:
            if self.policy.blocks(path := os.path.realpath(file.path)):
                continue
            self._read_by_git.add(path)
            targets = {each: file.included(each, os.devnull) for each in file.settings}
            blocked = {s: p for s, p in targets.items() if p and self._blocks(p)}
            settings = [each for each in file.settings if each not in blocked]
            self.without_copies += (
                f"git stops at {target}, which {path} includes; add --allow-read {target}"
                for target in blocked.values()
            )
            if is_secret := file.has_credentials and not self._is_allowed(path):
                settings = list(without_credentials(settings))
                self.without_copies.append(
                    f"{path} contains a credential, and stays readable because git needs it; "
                    "move that to a credential helper"
                )
            if is_secret or blocked:
                self._replace(path, format_config(settings))
        return files

    def deny_secret(self, path: str, cleaned: bytes, projects: Sequence[str]) -> str | None:
        """Deny a file that contains a secret. `cleaned` is its content without that.

        If the secret stays within reach, return how the user can change that.
        """
        fix = None
        if (top := _tracking_work_tree(path)) and not self.policy.blocks(git_dir_of(top)):
            if within_any(path, projects) or self.policy.access(top) is Access.WRITABLE:
                fix = "git tracks that file, so take the key out and get a new one"
            elif not self._is_allowed(path):
                self._add("denied", git_dir_of(top))  # as for a repository of dotfiles
        if self.policy.blocks(path):
            return fix
        if self._is_allowed(path) or path in self._read_by_git:
            return fix or "take it out of that file, which is allowed or needed"
        self._add("denied", path)
        is_needed = within_any(path, (*projects, os.path.realpath("/etc")))
        self._replace(path, cleaned if is_needed else b"")
        return fix

    def _blocks(self, path: str) -> bool:
        return self.policy.blocks(os.path.realpath(path))

    def _replace(self, path: str, content: bytes) -> None:
        in_project = self.policy.inherited(path) is Access.WRITABLE
        if in_project and not content and _tracking_work_tree(path):
            return  # the next commit would empty it
        if self.policy.access(path) is Access.WRITABLE:
            self._add("protected", path)
        pairs = dict(self.policy.replaced) | {path: self._save_copy(path, content)}
        self.policy = self.policy._replace(replaced=tuple(pairs.items()))

    def _add(self, kind: str, path: str) -> None:
        paths = dict.fromkeys((*getattr(self.policy, kind), path))
        self.policy = self.policy._replace(**{kind: tuple(paths)})  # type: ignore[arg-type]


def _tracking_work_tree(path: str) -> str | None:
    top = work_tree(os.path.dirname(path), ())
    return top if top and "/.git/" not in path and may_be_tracked(path, top) else None
