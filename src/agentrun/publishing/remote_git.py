"""Lists, fetches and pushes a remote's branches. No ref of the user's repository changes."""

import os

from agentrun._base.sanitize import one_line
from agentrun.delegation.git.client import Git
from agentrun.delegation.git.transfer import Transferred, transfer
from agentrun.errors import Rejected
from agentrun.publishing.destination import Destination
from agentrun.publishing.request import PublishContext

_HEADS = "refs/heads/"
#: `printf` is built into the shell, so the token is in no argv.
_HELPER = (
    '!f() { test "$1" != get || printf "username=%s\\npassword=%s\\n" '
    '"$AGENTRUN_GIT_USER" "$AGENTRUN_GIT_TOKEN"; }; f'
)
#: A hook would see the token, and would run on files that are not the ones pushed.
_SETTINGS = (f"core.hooksPath={os.devnull}", "gc.auto=0", "maintenance.auto=false")
_ONLY_OBJECTS = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
_ONLY_THIS_REF = ("--no-follow-tags", "--recurse-submodules=no")


class BranchMoved(Rejected):
    """Somebody pushed after the branch was read."""


class RemoteGit:
    def __init__(self, git: Git, to: Destination, context: PublishContext) -> None:
        self.url, self._context = to.remote.url, context
        self._git = _with_token(git, to).using(*_SETTINGS)
        #: The tip of each branch, as `refresh` found it.
        self.heads: dict[str, str] = {}

    def refresh(self) -> None:
        listed = self._require(self._run("ls-remote", "--heads", self.url), "read")
        rows = (line.partition("\t") for line in listed.stdout.split("\n") if line)
        self.heads = {ref.removeprefix(_HEADS): commit for commit, _, ref in rows}

    def fetch(self, branch: str) -> str:
        """Return the branch's tip, once the repository has it."""
        if not self._git.commit(tip := self.heads[branch]):
            done = self._run("fetch", "--progress", *_ONLY_OBJECTS, self.url, _HEADS + branch)
            self._require(done, "fetch")
            if not self._git.commit(tip):
                raise BranchMoved(f"the branch {branch} keeps changing", fix="run it again")
        return tip

    def contains(self, branch: str, commit: str) -> bool:
        if branch not in self.heads:
            return False
        return self._git.text("merge-base", commit, self.fetch(branch), ok=(0, 1)) == commit

    def push(self, commit: str, branch: str) -> None:
        """Set the branch, unless it has changed since `refresh`."""
        ref, seen = _HEADS + branch, self.heads.get(branch, "")
        flags = ("--porcelain", "--progress", *_ONLY_THIS_REF, f"--force-with-lease={ref}:{seen}")
        if (done := self._run("push", *flags, self.url, f"{commit}:{ref}")).code:
            self.refresh()
            if self.heads.get(branch, "") != seen:
                raise BranchMoved(f"the branch {branch} keeps changing", fix="run it again")
            if "\n!\t" in done.stdout:
                said = (line for line in done.log.split("\n") if line.startswith("remote: "))
                why = done.stdout.partition("\n!\t")[2].split("\n")[0].rpartition("\t")[2]
                cause = self._context.redactor.text(" ".join((why, *said)).replace("remote: ", ""))
                raise Rejected(f"{self.url} refused the branch {branch}: {one_line(cause)[:500]}")
            self._require(done, "push to")

    def _run(self, *args: str) -> Transferred:
        done = transfer(self._git, *args, url=self.url, cancel=self._context.cancel)
        return done._replace(log=self._context.redactor.text(done.log))

    def _require(self, done: Transferred, verb: str) -> Transferred:
        if done.code:
            fix = done.fix or "check your access"
            raise Rejected(f"cannot {verb} {self.url}: {done.cause}", fix=fix)
        return done


def _with_token(git: Git, to: Destination) -> Git:
    """Over HTTP git gets the token, for the forge's server alone. No helper may store it."""
    url, origin = to.remote.url, to.server.origin
    if not (url.startswith("http") and url.startswith((f"{origin}/", f"{origin}:443/"))):
        return git
    settings = ["credential.helper=", f"credential.{origin}.helper={_HELPER}"]
    # A checkout in CI may have left a header with a token that can only read.
    headers = git.text("config", "--get-urlmatch", "http.extraheader", url, ok=(0, 1))
    if headers.lower().startswith("authorization:"):
        settings.append(f"http.{url}.extraheader=")
    return git.using(*settings, AGENTRUN_GIT_USER=to.forge.git_user, AGENTRUN_GIT_TOKEN=to.token)
