"""A bare clone, in the state dir, of a repository that is named by a URL.

It is fetched with the user's own git settings and credentials. The remote's branches are kept under
`origin/`, so a fetch never touches a branch that `apply` made. Git's gc is off, so every commit
that a batch pinned stays.
"""

import hashlib
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from agentrun._base.cancel import Flag
from agentrun._base.locations import make_state_dir
from agentrun._base.locks import lockable, try_lock
from agentrun._base.paths import remove_tree
from agentrun.delegation.git.client import Git
from agentrun.delegation.git.transfer import transfer
from agentrun.errors import Rejected

FOLDER = "repos"
_SCHEMES = ("https", "http", "ssh", "git", "file")
_URL = re.compile(r"([A-Za-z][\w+.-]*)://([^/]*)")
_LIKE_SCP = re.compile(r"[^/:]+:")
_REFS = ("+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*")


def is_url(repo: str, folder: str = "/") -> bool:
    """Whether git takes `repo` as a URL. `host:path` is one, unless a folder has that name."""
    like_scp = _LIKE_SCP.match(repo) and not os.path.isdir(os.path.join(folder, repo))
    return bool(_URL.match(repo) or like_scp)


def checked_url(url: str) -> str:
    """Validate a git URL. Errors omit it, since it may contain a secret."""
    scheme, authority = found.groups() if (found := _URL.match(url)) else ("ssh", "")
    if re.match(r"[A-Za-z]:[\\/]", url):
        raise Rejected("this is a Windows path; use the path on this machine")
    helper = not found and "::" in url.partition("/")[0] and "[" not in url
    if scheme not in _SCHEMES or helper or url.startswith("-") or not url.isprintable():
        raise Rejected(
            f"this is not a git URL; write a path, HOST:PATH or one of {', '.join(_SCHEMES)}"
        )
    user = authority.rpartition("@")[0]
    if ":" in user or (user and scheme.startswith("http")):
        raise Rejected(
            "the URL contains a credential, which the report would show; "
            "use a git credential helper or ssh"
        )
    return url


def short_name(repo: str) -> str:
    return re.split("[/:]", repo.rstrip("/").removesuffix(".git").rstrip("/"))[-1] or repo


class Mirror:
    def __init__(self, url: str, environ: Mapping[str, str], cancel: Flag) -> None:
        self._url, self._cancel = url, cancel
        digest = hashlib.sha256(os.fsencode(url)).hexdigest()[:16]
        name = re.sub(r"[^A-Za-z0-9_-]", "-", short_name(url))[:40]
        self._parent = os.path.realpath(make_state_dir(environ, FOLDER, digest))
        self.path = os.path.join(self._parent, f"{name}.git")
        self._git = Git.as_user(self.path, environ).using("safe.bareRepository=all")
        self._fresh = False

    def resolve(self, base: str) -> str:
        """Fetch, and return the commit that `base` names at the remote."""
        with self._locked():
            if not self._fresh:
                self._fetch("--prune", "origin", *_REFS)
                self._fresh = True
            branch = base.removeprefix("refs/heads/").removeprefix("origin/")
            if base != "HEAD":
                if commit := self._git.commit(f"refs/remotes/origin/{branch}"):
                    return commit
                if commit := self._git.commit(base):
                    return commit
            return self._fetch_one(base)

    def require(self, commit: str) -> None:
        """Fetch the commit, unless it is here already."""
        with self._locked():
            if not self._git.commit(f"refs/pinned/{commit}"):
                self._fetch("--prune", "origin", *_REFS)
                if not self._git.commit(commit):
                    self._fetch_one(commit)
                self._git.run("update-ref", f"refs/pinned/{commit}", commit)

    def _fetch_one(self, name: str) -> str:
        """Fetch a name such as HEAD, `refs/pull/7/head`, or a commit that is on no branch."""
        if not re.search(r"[:*^~\s]|^\+", name):
            self._fetch("origin", name)
            if commit := self._git.commit("FETCH_HEAD"):
                return commit
        raise Rejected(f"the base {name} is not a commit of {self._url}", option="base")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with lockable(self._parent) as lock:
            while not try_lock(lock):
                self._raise_if_cancelled()
                time.sleep(0.05)
            if not os.path.isdir(self.path):
                self._create()
            yield

    def _create(self) -> None:
        """Create the mirror by cloning, since only the remote knows its object format."""
        for name in os.listdir(self._parent):
            remove_tree(os.path.join(self._parent, name))
        # A new name each time: the git of a killed batch may still write to the last one.
        draft = os.path.join(self._parent, f"draft-{os.urandom(4).hex()}")
        options = ("--template=", "--config=gc.auto=0", "--config=maintenance.auto=false")
        self._transfer("clone", "--bare", "--origin=origin", *options, "--", self._url, draft)
        git = self._git.inside(draft)
        heads = git.text("for-each-ref", "--format=delete %(refname)", "refs/heads")
        self._transfer("fetch", "origin", *_REFS, folder=draft)
        git.run("update-ref", "--stdin", input=heads and f"{heads}\n")
        os.rename(draft, self.path)

    def _fetch(self, *args: str) -> None:
        self._transfer("fetch", "--no-recurse-submodules", *args, folder=self.path)

    def _transfer(self, command: str, *args: str, folder: str | None = None) -> None:
        git, url = self._git.inside(folder or self._parent), self._url
        done = transfer(
            git, command, "--progress", *args, url=url, cancel=self._cancel, tmp=self._parent
        )
        if done.code:
            fix = done.fix or "check the URL, base and your access"
            raise Rejected(f"cannot fetch {url}: {done.cause}", fix=fix)

    def _raise_if_cancelled(self) -> None:
        if self._cancel.is_set():
            raise Rejected(f"the fetch of {self._url} was interrupted")
