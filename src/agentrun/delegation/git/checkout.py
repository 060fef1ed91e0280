"""Checks a commit out into a new folder that has a repository of its own.

Submodules and LFS files are copied from the user's clone. Nothing is fetched.
"""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from agentrun._base.paths import within
from agentrun.delegation.git.client import joined
from agentrun.delegation.git.object_store import (
    GITLINK,
    ObjectStore,
    TreeEntry,
    create_git_dir,
    listing,
)
from agentrun.delegation.git.repository import Ref, Repository
from agentrun.delegation.phrases import named
from agentrun.errors import Rejected

# It overrides every .gitattributes, so that a file has exactly the bytes of its blob.
NO_CONVERSION = "* -text -eol -crlf -ident -filter -working-tree-encoding\n"
CONFIG = "[core]\n\tautocrlf = false\n[gc]\n\tauto = 0\n"
# With few cores, a parallel checkout costs more than it gains.
_WORKERS = f"checkout.workers={max(1, min(8, (os.cpu_count() or 1) // 2))}"
_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\n")
_MAX_POINTER = 1024


class Submodule(NamedTuple):
    path: str
    source: Repository
    commit: str


class Checkouts:
    def __init__(self, store: ObjectStore, branch: str) -> None:
        self._store = store
        self._branch = branch
        self.warnings: list[str] = []
        self.submodules: list[Submodule] = []
        #: Every path in a checkout of the base, including those in submodules.
        self.entries = dict(store.entries)
        self.gitlinks: list[str] = []
        self._find_submodules("", store.source, store.entries)

    @property
    def borrowed(self) -> list[str]:
        """The folders that git in a checkout must be able to read."""
        sources = (self._store.source, *(module.source for module in self.submodules))
        return [self._store.objects, *(each for source in sources for each in source.object_dirs)]

    def make(self, path: str, commit: str, *, converted: bool) -> None:
        """Check out `commit`. `converted` applies line endings and encodings, as a clone would."""
        store = self._store
        self._check_out(path, store.source, commit, [store.objects], converted)
        for module in self.submodules:
            self._check_out(f"{path}/{module.path}", module.source, module.commit, [], converted)

    def fill_in_lfs(self, path: str) -> list[str]:
        """Replace LFS pointers with their content. Return the paths that were replaced."""
        filled, absent = [], []
        for name in self._lfs_paths:
            file = Path(path, name)
            if os.path.realpath(file) != str(file) or not file.is_file():
                continue
            if file.stat().st_size <= _MAX_POINTER and (found := _POINTER.match(file.read_bytes())):
                id = found[1].decode()
                content = Path(self._store.source.git_dir, "lfs/objects", id[:2], id[2:4], id)
                if content.is_file():
                    shutil.copyfile(content, file)
                    filled.append(name)
                else:
                    absent.append(name)
        if filled:  # otherwise the agent's git would show each as changed
            git = self._store.plain_git.inside(path)
            git.run("update-index", "--skip-worktree", "-z", "--stdin", input=joined(filled))
        if absent:
            self._warn(f"LFS files stay pointers until you run `git lfs fetch`: {named(absent)}")
        return filled

    def filters(self, paths: Sequence[str]) -> dict[str, str]:
        """Map each path that has a `filter` attribute in the base to that filter's name."""
        if not (paths and self._has_filters):
            return {}
        asked = ("check-attr", "--cached", "-z", "--stdin", "filter")
        fields = self._store.indexed().records(*asked, input=joined(paths))
        pairs = zip(fields[::3], fields[2::3], strict=True)
        return {path: kind for path, kind in pairs if kind not in ("unspecified", "unset", "set")}

    @cached_property
    def _lfs_paths(self) -> list[str]:
        filters = self.filters(list(self._store.entries))
        return [path for path, kind in filters.items() if kind == "lfs"]

    @cached_property
    def _has_filters(self) -> bool:
        entries = self._store.entries
        files = (entries[path] for path in entries if path.endswith(".gitattributes"))
        return any(b"filter=" in self._store.blob(entry) for entry in files)

    def _check_out(
        self, path: str, source: Repository, commit: str, also: list[str], converted: bool
    ) -> None:
        git = self._store.plain_git
        git_dir = create_git_dir(git, path, source, [*source.object_dirs, *also])
        with (git_dir / "config").open("a") as config:
            config.write(CONFIG)
        if not converted:
            (git_dir / "info/attributes").write_text(NO_CONVERSION)
        (git_dir / "info/exclude").write_bytes(source.ignore_rules)
        _write_refs(git_dir, source.refs, f"refs/heads/{self._branch}", commit)
        git.inside(path).using(_WORKERS).run("read-tree", "--reset", "-u", commit)

    def _find_submodules(
        self, prefix: str, parent: Repository, entries: Mapping[str, TreeEntry]
    ) -> None:
        for name in [name for name, entry in entries.items() if entry.startswith(GITLINK)]:
            path, commit = prefix + name, entries[name].split()[2]
            self.gitlinks.append(path)
            folder = os.path.join(parent.root, name)
            try:
                source = Repository(folder, self._store.environ)
            except Rejected:
                source = parent
            if source.root != folder or not source.git.commit(commit):
                fix = "`git submodule update --init --recursive`"
                self._warn(f"the submodule {path} stays empty until you run {fix}")
                continue
            self.submodules.append(Submodule(path, source, commit))
            inner = listing(source.git, commit)
            self.entries |= {f"{path}/{each}": entry for each, entry in inner.items()}
            self._find_submodules(f"{path}/", source, inner)

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)


def _write_refs(git_dir: Path, refs: Mapping[str, Ref], branch: str, commit: str) -> None:
    """Copy the user's refs, and put HEAD on a new branch.

    Builds take their version from the tags, and checks compare with branches such as origin/main.
    """
    # Git cannot have both `a` and `a/b`.
    copied = {n: ref for n, ref in refs.items() if not (within(n, branch) or within(branch, n))}
    packed = []
    for name, ref in (copied | {branch: Ref(commit), "HEAD": Ref(commit, branch)}).items():
        if ref.target:
            (git_dir / name).parent.mkdir(parents=True, exist_ok=True)
            (git_dir / name).write_bytes(os.fsencode(f"ref: {ref.target}\n"))
        else:
            packed.append(f"{ref.id} {name}\n")
    (git_dir / "packed-refs").write_bytes(os.fsencode("".join(packed)))
