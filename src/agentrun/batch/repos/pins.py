"""Pins each base to a commit before any task starts, so that all tasks use the same commits."""

import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from agentrun._base.cancel import Flag
from agentrun.batch.repos.mirror import Mirror, is_url
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.task import DelegationRequest
from agentrun.errors import Rejected

_AT_ONCE = 8

#: For each repository as the tasks name it, the commit of each base.
Pins = dict[str, dict[str, str]]


class Repos:
    """The batch's repositories. One that is unavailable fails only its own tasks."""

    def __init__(self, bases: Iterable[tuple[str, str]], earlier: Pins, cancel: Flag) -> None:
        self.pins: Pins = {repo: dict(pins) for repo, pins in earlier.items()}
        self.faults: dict[tuple[str, str], str] = {}
        #: The local path of each repository.
        self.roots: dict[str, str] = {}
        self._cancel = cancel
        wanted: dict[str, list[str]] = {}
        for repo, base in bases:
            wanted.setdefault(repo, []).append(base)
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(self._pin, wanted, wanted.values()))

    def pinned(self, request: DelegationRequest) -> DelegationRequest:
        """The request, with the repository's local path and the pinned commit."""
        if fault := self.faults.get((request.repo, request.base)):
            raise Rejected(fault)
        return request.with_options(
            repo=self.roots[request.repo], base=self.pins[request.repo][request.base]
        )

    def _pin(self, repo: str, bases: list[str]) -> None:
        environ: Mapping[str, str] = dict(os.environ)
        try:
            if not (is_url(repo) or os.path.isdir(repo)):
                raise Rejected(f"the repository {repo} is not a folder; check the task's `repo`")
            source = (
                Mirror(repo, environ, self._cancel) if is_url(repo) else Repository(repo, environ)
            )
        except Rejected as error:
            self.faults |= {(repo, base): str(error) for base in bases}
            return
        self.roots[repo] = source.path if isinstance(source, Mirror) else source.root
        pins = self.pins.setdefault(repo, {})
        for base in bases:
            try:
                if base not in pins:
                    pins[base] = source.resolve(base)
                elif isinstance(source, Mirror) and not os.path.isdir(source.path):
                    source.require(pins[base])
            except (Rejected, OSError) as error:
                self.faults[repo, base] = str(error)
