"""Decides which commit a pull request's branch should have. A person's commits are never lost.

the branch has                                 it gets
nothing, or only another result of the chain   the checked commit, in place of that
this result, or a follow-up of it              nothing
another result of the chain, and other work    a commit with the difference of the results
no result of the chain                         nothing, and the request is rejected
"""

import os
import re
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import NamedTuple

from agentrun.delegation.apply import fetch_result
from agentrun.delegation.git import commits
from agentrun.delegation.git.client import Git, GitError
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.phrases import named
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.storage.records import Record
from agentrun.errors import Rejected
from agentrun.publishing.chain import Chain
from agentrun.redact import Redactor
from agentrun.runner.setup.scratch import Scratch
from agentrun.views.markdown import inert

_TRAILER = re.compile(rb"(?m)^Agentrun-Receipt: (\S+)$")
_MAX_SEARCHED = 1000
_ELSEWHERE = "open another pull request with --branch NAME"


class Tip(NamedTuple):
    commit: str
    #: False if the branch has it already.
    is_new: bool = True
    #: Whether it has exactly the files that were checked.
    checked: bool = True
    #: The id of a follow-up that the branch has instead of this result.
    newer: str | None = None


class BranchPlanner:
    def __init__(
        self, source: Repository, chain: Chain, environ: Mapping[str, str], redactor: Redactor
    ) -> None:
        self._source, self._git, self._chain = source, source.git, chain
        self._environ, self._redactor = environ, redactor

    def publishable(self, commit: str) -> str:
        """The commit, or a copy of it whose message cannot make a forge act."""
        found = commits.read(self._git, commit)
        text = self._redactor.text(found.message.decode(errors="surrogateescape"))
        message = inert(text, " ").encode(errors="surrogateescape")
        if message == found.message:
            return commit
        return commits.write(self._git, found._replace(message=message))

    def updated(self, branch: str, tip: str, upstream: list[str], ours: str, sign: bool) -> Tip:
        """`upstream` are commits that are not the branch's own. The new tip is not signed yet."""
        git, id = self._git, self._chain.ids[0]
        excluded = (f"^{commit}" for commit in upstream)
        own = git.text("rev-list", "--topo-order", f"-n{_MAX_SEARCHED}", tip, *excluded).split()
        if not (held := next(filter(None, map(self._receipt_of, own)), None)):
            cause = f"the remote's branch {branch} exists, and has no result that this one follows"
            raise Rejected(cause, fix=_ELSEWHERE, option="branch")
        if held.id != id and id in Chain(held, self._environ).ids:
            return Tip(tip, False, newer=held.id)
        before = ours if held.id == id else self.publishable(self._result_of(held))
        untouched = len(own) == 1 and commits.is_copy(git, tip, before, depth=1)
        if untouched and (held.id != id or (sign and not commits.is_signed(git, tip))):
            return Tip(ours)
        new = commits.read(git, ours)
        if held.id != id:
            tree = _with_change(git, branch, tip, before, ours)
            tip = commits.write(git, new._replace(tree=tree, parents=(tip,)))
        return Tip(tip, held.id != id, checked=commits.read(git, tip).tree == new.tree)

    def _receipt_of(self, commit: str) -> Receipt | None:
        """The receipt that a commit names, if that is of this chain."""
        for trailer in _TRAILER.findall(commits.read(self._git, commit).message)[-1:]:
            id, receipt = os.fsdecode(trailer), None
            with suppress(Rejected):
                receipt = Record(id, self._environ).receipt()
            if receipt and receipt.passed:
                if Chain(receipt, self._environ).first == self._chain.first:
                    return receipt
            elif id in self._chain.ids:
                cause = f"delegation {id} was removed, so a person's changes to it cannot be found"
                raise Rejected(cause, fix=_ELSEWHERE, option="branch")
        return None

    def _result_of(self, receipt: Receipt) -> str:
        return fetch_result(receipt, self._source).commit


def _with_change(git: Git, branch: str, tip: str, old: str, new: str) -> str:
    """The tree of `tip`, with the change from `old` to `new`."""
    with closing(Scratch(git.env)) as scratch:
        git = git.using(
            "apply.ignoreWhitespace=no",
            "core.splitIndex=false",
            "core.sparseCheckout=false",
            GIT_INDEX_FILE=os.path.join(scratch.tmp, "index"),
        )
        git.run("read-tree", tip)
        if patch := git.run("diff-tree", "-r", "-p", "--binary", "--full-index", old, new):
            try:
                flags = ("--cached", "--3way", "--whitespace=nowarn")
                git.run("apply", *flags, input=os.fsdecode(patch))
            except GitError as error:
                unmerged = (row.partition("\t")[2] for row in git.records("ls-files", "-u", "-z"))
                where = named(sorted(set(unmerged))) or error.cause
                cause = f"this result conflicts with the commits added to {branch} ({where})"
                fix = f"nothing was changed; merge it by hand, or {_ELSEWHERE}"
                raise Rejected(cause, fix=fix) from None
        return git.text("write-tree")
