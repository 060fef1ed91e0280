"""Chooses the branch that a pull request goes into. It must contain the result's base.

Otherwise the push would also publish the commits under the result, which the user has not pushed.
"""

from agentrun.delegation.git.client import Git
from agentrun.delegation.phrases import named
from agentrun.errors import Rejected, nearest
from agentrun.publishing.remote_git import RemoteGit

_MAX_CANDIDATES = 20


def choose_target(git: Git, remote: RemoteGit, base: str, given: str | None, default: str) -> str:
    if given is not None:
        if given not in remote.heads:
            cause = f"{remote.url} has no branch {given!r:.80}{nearest(given, remote.heads)}"
            raise Rejected(cause, fix="push it, or name another --target", option="target")
        if not remote.contains(given, base):
            cause = f"the base {base[:12]} is not in the branch {given} of {remote.url}"
            raise Rejected(cause, fix="push it there, or name another --target", option="target")
        return given
    current = git.text("symbolic-ref", "--quiet", "HEAD", ok=(0, 1)).removeprefix("refs/heads/")
    for branch in (default, current):
        if remote.contains(branch, base):
            return branch
    tracking = ("--format=%(refname:lstrip=3)", f"--contains={base}", "refs/remotes")
    likely = {name for name, tip in remote.heads.items() if tip == base}
    likely.update(git.text("for-each-ref", *tracking).split("\n"))
    names = sorted(name for name in likely if not name.startswith("agentrun/"))
    found = [name for name in names[:_MAX_CANDIDATES] if remote.contains(name, base)]
    if len(found) > 1:
        cause = f"several branches of {remote.url} contain the base: {named(found)}"
        raise Rejected(cause, fix="choose one with --target", option="target")
    if not found:
        cause = f"the base {base[:12]} is not on {remote.url}"
        raise Rejected(cause, fix="push it first, or name its branch with --target")
    return found[0]
