"""The files of a checkout before setup, and which of them setup's result depends on.

A key names the lock files, but setup may also build from other files, as `pip install .` or a
`prepare` script does. So each file that it opens or changes is an input too. Otherwise a check
could pass on the base's build of the code that the agent has broken.
"""

import hashlib
import os
import stat
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

from agentrun.delegation.git.object_store import listing
from agentrun.delegation.workspace import patterns
from agentrun.delegation.workspace.folder import AttemptFolder
from agentrun.delegation.workspace.scan import git_mode, scan

#: An input is a file's path, or `FOLDER/` + `_NAMES` + a suffix, for the names there that have it.
_NAMES = "/*"


class Sources:
    def __init__(
        self, folder: AttemptFolder, root: str, commit: str, copied: Collection[str]
    ) -> None:
        self.root = root
        self.stamps = {path: stamp for path, stamp in scan(root).items() if git_mode(stamp)}
        store, checkouts, paths = folder.store, folder.checkouts, list(self.stamps)
        modules = [f"{path}/" for path in checkouts.gitlinks]
        #: Each ends with a slash, except for the root.
        self.folders = {"", *patterns.folders_of([*paths, *modules])}
        own = {} if commit == store.base else listing(store.git, commit)
        self._entries = checkouts.entries | own
        named = patterns.in_scope(store.git, folder.task.setup_key, paths)
        #: The state of each key file. Those of `--copy` are key files too.
        self.key_files = {path: self.state(path) for path in named.difference(copied)}
        self.key_files |= {path: _digest(f"{root}/{path}") for path in copied}

    def state(self, input: str) -> str:
        """A text that changes when the input does. No file is read."""
        folder, suffix = _listing_of(input)
        if suffix is not None:
            names = sorted(name for name in self.children[folder] if name.endswith(suffix))
            return hashlib.sha256(ascii(names).encode()).hexdigest()
        if not (stamp := self.stamps.get(input)):
            return ""
        return f"{self._entries.get(input)} {stamp[1]}"  # the size shows converted line ends or LFS

    def inputs(self, opened: Collection[str], changed: Collection[str]) -> dict[str, str]:
        """The state of each input besides the key files. `opened` has files and folders."""
        used = {path for path in (*opened, *changed) if path in self.stamps}
        read = used - self.key_files.keys()
        # Following a link does not open it.
        links = (path for path, stamp in self.stamps.items() if read and stat.S_ISLNK(stamp[0]))
        found = {*read, *changed, *links, *_listings(read, self.folders.intersection(opened))}
        return {input: self.state(input) for input in sorted(found)}

    def differing(self, inputs: Mapping[str, str]) -> list[str]:
        """The inputs that have another state here, as a person would name them."""
        found = (input for input, state in inputs.items() if self.state(input) != state)
        return [input.replace(f"/{_NAMES}", _NAMES).lstrip("/") for input in found]

    @cached_property
    def children(self) -> defaultdict[str, set[str]]:
        """The names in each folder. Those of folders end with a slash."""
        names = defaultdict[str, set[str]](set)
        for path in filter(None, (*self.stamps, *self.folders)):
            start = path.rfind("/", 0, -1) + 1
            names[path[:start]].add(path[start:])
        return names


def _listings(read: Collection[str], listed: set[str]) -> Iterator[str]:
    """The inputs for the folders that setup listed.

    Where it read files, it may have read a new one too. Where it read none, it was most likely
    looking for packages, so only subfolders count. Every package manager lists the root for its own
    settings. So if it looked no deeper, only the extensions of the files that it read count there.
    """
    folders = patterns.folders_of(list(read))
    if listed != {""}:
        folders |= {""} if folders else set()
        yield from (folder + _NAMES + ("" if folder in folders else "/") for folder in listed)
    if "" in listed:
        yield from (_NAMES + os.path.splitext(path)[1] for path in read if "/" not in path)


def _listing_of(input: str) -> tuple[str, str | None]:
    """Its folder and suffix, or None for a file. No path starts with a slash or has two."""
    folder, found, suffix = f"/{input}".partition(f"/{_NAMES}")
    return f"{folder}/"[1:], suffix if found else None


def _digest(path: str) -> str:
    if os.path.islink(path):
        return os.readlink(path)
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
