"""Publishes one delegation: finds its pull request, pushes the branch, and describes the result."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace

from agentrun._base.sanitize import one_line, shortened
from agentrun.delegation.apply import (
    fetch_result,
    passed_record,
    require_branch_name,
    require_committed,
)
from agentrun.delegation.git import commits
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.receipt import Receipt
from agentrun.delegation.storage.records import Record
from agentrun.errors import Rejected, explain
from agentrun.plugin.forge import Project, PullRequest
from agentrun.publishing.branch import BranchPlanner, Tip
from agentrun.publishing.chain import Chain, Published, verifies_a_commit
from agentrun.publishing.description import Description, described_receipt
from agentrun.publishing.destination import Destinations, plugin_faults
from agentrun.publishing.remote import choose_remote
from agentrun.publishing.remote_git import BranchMoved, RemoteGit
from agentrun.publishing.request import (
    Publication,
    PublicationStatus,
    PublishContext,
    PublishRequest,
)
from agentrun.publishing.target import choose_target
from agentrun.redact import Redactor
from agentrun.views.markdown import inert
from agentrun.views.receipts import subject
from agentrun.views.review import review

_TITLE_CHARACTERS = 200
MAX_NOTE_CHARACTERS = 10_000
_PUSH_TRIES = 3
_UNCHECKED = "the branch has other commits, and the checks ran without them"


def publish(record: Record, request: PublishRequest, context: PublishContext) -> Publication:
    with redacting(context.redactor):
        return Publisher(record, request, Destinations(request, context), context).run()


@contextmanager
def redacting(redactor: Redactor) -> Iterator[None]:
    """Keep the tokens out of a rejection, whatever a server or a plugin has put into it."""
    try:
        yield
    except Rejected as error:
        if redactor.text(str(error)) == str(error):
            raise
        cause, fix = redactor.text(error.cause), error.fix and redactor.text(error.fix)
        raise Rejected(cause, fix=fix, failure=error.failure, option=error.option) from None


class Publisher:
    """The constructor rejects what it can before a token is sent anywhere."""

    def __init__(
        self,
        record: Record,
        request: PublishRequest,
        destinations: Destinations,
        context: PublishContext,
    ) -> None:
        self._id, self._request, self._context = record.id, request, context
        self._record = passed_record(record)
        self._receipt = receipt = self._record.require_receipt()
        if verifies_a_commit(receipt):
            raise Rejected(f"{receipt.id} verified a commit of yours", fix="push that with git")
        if len(request.note or "") > MAX_NOTE_CHARACTERS:
            raise Rejected(f"--note is over {MAX_NOTE_CHARACTERS} characters", option="note")
        self._source = Repository(os.path.abspath(request.repo or receipt.repo), context.environ)
        git = self._source.git
        self._chain = Chain(receipt, context.environ)
        note = self._chain.note()
        remote = choose_remote(git, request.remote, note.remote if note else None)
        self._usual_branch = f"agentrun/{self._chain.first}"
        earlier = note.branch if note and note.remote == remote.url else self._usual_branch
        self._branch = earlier if request.branch is None else request.branch
        require_branch_name(git, self._branch)
        self._destinations = destinations
        self.destination = destinations.find(remote)
        self._remote = RemoteGit(git, self.destination, context)
        self._planner = BranchPlanner(self._source, self._chain, context.environ, context.redactor)
        self._warnings: list[str] = []

    def run(self) -> Publication:
        with self._record.held(), self._chain.locked(self._context):
            delivery = fetch_result(self._receipt, self._source)
            require_committed(delivery)
            self._base, self._ours = delivery.base, self._planner.publishable(delivery.commit)
            if self._ours != delivery.commit:
                self._warnings.append(
                    "the commit message could mention people, close issues or skip CI, "
                    "so a copy is published that cannot"
                )
            with plugin_faults(self.destination.forge):
                project = self._destinations.project(self.destination)
            for _ in range(_PUSH_TRIES - 1):
                with suppress(BranchMoved):
                    return self._publish(project)
            return self._publish(project)

    def _publish(self, project: Project) -> Publication:
        self._remote.refresh()
        pull, self._target = self._locate(project)
        if pull and pull.state != "open":
            return self._ended(pull)
        if self._branch in (self._target, project.default_branch):
            cause = f"{self._branch} is a branch that pull requests go into"
            raise Rejected(cause, fix="name another --branch", option="branch")
        if not pull and self._remote.contains(self._target, self._ours):
            return self._result("merged", f"the result is already in {self._target}")
        tip = self._planned_tip()
        if tip.newer:
            reason = f"the branch has the follow-up {tip.newer}, which includes this result"
            if not pull:
                raise Rejected(reason, fix="publish that")
            return self._result("unchanged", reason, pull, commit=tip.commit)
        if tip.is_new and not self._request.dry_run:
            if self._request.sign:
                tip = tip._replace(commit=commits.signed(self._source.git, tip.commit))
            self._remember(pull)
            self._remote.push(tip.commit, self._branch)
        self._warnings += [] if tip.checked else [_UNCHECKED]
        with plugin_faults(self.destination.forge):
            if not pull:
                return self._open(project, tip)
            # A person may have edited or merged it during the push.
            pull = (tip.is_new and project.get(pull.number)) or pull
            return self._update(project, pull, tip, tip.is_new)

    def _locate(self, project: Project) -> tuple[PullRequest | None, str]:
        """Find the chain's pull request, if it has one, and the target."""
        note, given, noted = self._chain.note(), self._request.target, None
        if note and (note.remote, note.branch) != (self._remote.url, self._branch):
            note = None
        if note and note.number is not None:
            with plugin_faults(self.destination.forge):
                noted = project.get(note.number)
        if noted and noted.branch != self._branch:
            noted = None
        if noted:
            target = noted.target
        else:
            wanted = note.target if note and given is None else given
            git, default = self._source.git, project.default_branch
            target = choose_target(git, self._remote, self._base, wanted, default)
        pull = noted if noted and noted.state == "open" else self._find(project, target, noted)
        if pull and pull.state == "open" and given not in (None, pull.target):
            cause = f"{pull.url} goes into {pull.target}"
            raise Rejected(cause, fix="change that on the forge, or drop --target", option="target")
        return pull, pull.target if pull else target

    def _find(self, project: Project, target: str, noted: PullRequest | None) -> PullRequest | None:
        """One that has ended may be of other work, for which the branch's name was used before."""
        with plugin_faults(self.destination.forge):
            found = project.find(self._branch, target)
        usual, first = self._branch == self._usual_branch, self._chain.first
        ended = (pull for pull in found if usual or described_receipt(pull.body, first))
        return next((pull for pull in found if pull.state == "open"), noted or next(ended, None))

    def _planned_tip(self) -> Tip:
        remote, new = self._remote, Tip(self._ours)
        if self._branch in remote.heads:
            tip, upstream = remote.fetch(self._branch), [self._base]
            upstream += [remote.fetch(self._target)] if self._target in remote.heads else []
            new = self._planner.updated(self._branch, tip, upstream, self._ours, self._request.sign)
        # A pull request that exists says nothing of this result's base.
        if not any(remote.contains(name, self._base) for name in (self._target, self._branch)):
            cause = f"the base {self._base[:12]} is not in {self._target} of {remote.url}"
            raise Rejected(cause, fix="push it there")
        return new

    def _ended(self, pull: PullRequest) -> Publication:
        self._remember(pull)
        again = "open another with --branch NAME"
        if pull.state == "closed":
            return self._result("closed", f"it was closed; reopen it, or {again}", pull)
        included = [self._chain.first]
        with suppress(Rejected):
            shown = described_receipt(pull.body, self._chain.first) or self._chain.first
            environ = self._context.environ
            included = Chain(Record(shown, environ).require_receipt(), environ).ids
        if self._receipt.id not in included:
            cause = f"{pull.url} was merged without this result"
            raise Rejected(cause, fix=f"delegate what is left on the new {pull.target}, or {again}")
        return self._result("merged", "the pull request was merged", pull)

    def _open(self, project: Project, tip: Tip) -> Publication:
        description, draft = self._description(tip), not self._request.ready
        reason = f"a {'draft ' * draft}pull request from {self._branch} into {self._target}"
        if self._request.dry_run:
            return self._result("opened", reason, commit=tip.commit)
        try:
            title, body = description.title, description.body()
            pull = project.open(self._branch, self._target, title, body, draft)
        except Rejected:  # the answer may have been lost, or another process was quicker
            with suppress(Rejected):
                if (found := self._find(project, self._target, None)) and found.state == "open":
                    return replace(self._update(project, found, tip, True), status="opened")
            raise
        self._remember(pull)
        return self._result("opened", reason, pull, commit=tip.commit)

    def _update(self, project: Project, pull: PullRequest, tip: Tip, pushed: bool) -> Publication:
        if pull.state != "open":
            return self._ended(pull)
        self._remember(pull)
        if pull.draft and self._request.ready:
            self._warnings.append("--ready is for a new pull request, and this one stays a draft")
        title, body = self._description(tip).merged_into(pull.title, pull.body)
        edits = (title, body) != (pull.title, pull.body)
        if edits and not self._request.dry_run:
            project.update(pull, title, body)
        changed = " and ".join(["the branch"] * pushed + ["the description"] * edits)
        status: PublicationStatus = "updated" if changed else "unchanged"
        reason = changed or "the pull request has this result"
        return self._result(status, reason, pull, commit=tip.commit)

    def _description(self, tip: Tip) -> Description:
        receipt, redactor = self._receipt, self._context.redactor
        receipt = Receipt.from_dict(redactor.value(asdict(receipt)))
        warning = "" if tip.checked else f"**Note:** {_UNCHECKED}.\n\n"
        return Description(
            first=self._chain.first,
            receipt=self._receipt.id,
            title=shortened(inert(subject(receipt)), _TITLE_CHARACTERS) or self._branch,
            text=warning + review(receipt),
            note=redactor.text(self._request.note or ""),
        )

    def _remember(self, pull: PullRequest | None) -> None:
        note = Published(remote=self._remote.url, branch=self._branch, target=self._target)
        if pull:
            note = replace(note, number=pull.number, url=self._context.redactor.text(pull.url))
        if not self._request.dry_run:
            try:
                self._chain.save(note)
            except OSError as error:
                if not pull:  # nothing has been pushed yet
                    raise
                cause = f"the pull request's number is not saved in the state dir: {explain(error)}"
                self._warnings.append(cause)

    def _result(
        self,
        status: PublicationStatus,
        reason: str,
        pull: PullRequest | None = None,
        commit: str | None = None,
    ) -> Publication:
        return Publication(
            id=self._id,
            status=status,
            reason=reason,
            url=one_line(self._context.redactor.text(pull.url)) if pull else None,
            number=pull.number if pull else None,
            forge=self.destination.forge.name,
            remote=self._remote.url,
            branch=self._branch,
            target=self._target,
            commit=commit,
            dry_run=self._request.dry_run,
            warnings=tuple(self._warnings),
        )
