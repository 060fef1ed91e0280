"""Disarms a repository that an agent created, so that the user's git runs nothing in it.

Unlike one that the index names, it keeps its ordinary settings: a clone stays a usable clone.
"""

import os
import re
from collections.abc import Callable, Iterator

from agentrun.sandbox.git.config import Setting, format_config, read_config
from agentrun.sandbox.git.nested import git_dir_of, read_start, set_aside

#: What `git init`, `git clone` and everyday use set. None of it names a program.
_PLAIN = (
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode"
    r"|symlinks|autocrlf|eol|sparsecheckout|sparsecheckoutcone)|user\.(name|email)"
    r"|remote\..+\.(url|pushurl|fetch|mirror|tagopt|promisor|partialclonefilter)"
    r"|branch\..+\.(remote|merge|rebase)|submodule\.(active|.+\.(url|active))"
    r"|extensions\.(objectformat|refstorage|partialclone|worktreeconfig)|init\.defaultbranch"
    r"|lfs\.repositoryformatversion|(commit|tag)\.gpgsign|pull\.(rebase|ff)|gc\.auto"
)
_MAX_CONFIG = 1 << 16


def disarm_created(top: str, could_write: Callable[[str], bool]) -> Iterator[str | None]:
    """Rename the hooks, and each config that has other settings. Yield the new names."""
    git_dir = git_dir_of(top)
    pointer = os.fsdecode(read_start(f"{git_dir}/commondir", 4096)).replace("\0", "")
    common = os.path.realpath(os.path.join(git_dir, pointer.rstrip("\r\n")))
    if not (os.path.isdir(git_dir) and os.path.isdir(common)):  # git may read the pointer otherwise
        yield set_aside(os.path.join(top, ".git"))
        return
    for folder in filter(could_write, dict.fromkeys((git_dir, common))):
        hooks = os.path.join(folder, "hooks")
        if could_write(hooks) and _has_hooks(hooks):
            yield set_aside(hooks)
        for path in filter(could_write, (f"{folder}/config", f"{folder}/config.worktree")):
            settings = read_config(path).settings
            plain = [setting for setting in settings if _is_plain(setting, folder, top)]
            is_odd = os.path.islink(path) or len(read_start(path)) > _MAX_CONFIG
            if plain != settings or is_odd:
                yield set_aside(path)
                with open(path, "xb") as file:
                    file.write(format_config(plain))


def _has_hooks(folder: str) -> bool:
    try:
        return not all(name.endswith(".sample") for name in os.listdir(folder))
    except OSError:  # git can run a hook in a folder that cannot be listed
        return os.path.lexists(folder)


def _is_plain(setting: Setting, git_dir: str, top: str) -> bool:
    if setting.key == "core.worktree":  # a submodule has it
        return os.path.realpath(os.path.join(git_dir, setting.value or "")) == top
    return bool(re.fullmatch(_PLAIN, setting.key))
