"""`--copy`: copies untracked files from the user's checkout into a workspace."""

import io
import os
import shutil
from collections.abc import Iterator, Sequence

from agentrun._base.paths import within
from agentrun._base.secret_values import secrets_of
from agentrun._base.text import read_text
from agentrun.delegation.git.repository import Repository
from agentrun.delegation.workspace.scan import git_mode, scan
from agentrun.errors import Rejected

#: A shorter value in a .env is most likely a word such as `postgres`, which also appears in code.
_MIN_SECRET = 16


def checked_copies(paths: Sequence[str], source: Repository, base: str) -> tuple[str, ...]:
    """Validate the `--copy` paths, and make them relative to the repository's root."""
    checked = []
    for path in paths:
        whole = os.path.normpath(os.path.join(source.root, path))
        if not within(whole, source.root):  # the user may reach the repository through a link
            whole = os.path.join(os.path.realpath(os.path.dirname(whole)), os.path.basename(whole))
        name = os.path.relpath(whole, source.root)
        if name == "." or {"..", ".git"} & set(name.split("/")):
            raise Rejected(f"--copy {path} is not among the repository's files", option="copy")
        if not (os.path.isfile(whole) or os.path.isdir(whole)):
            raise Rejected(f"--copy {path}: there is no such file in {source.root}", option="copy")
        if " blob " in source.git.text("ls-tree", base, "--", f":(literal){name}").split("\t")[0]:
            cause = f"--copy {path} is tracked, so it comes from the base"
            raise Rejected(cause, fix="commit it instead", option="copy")
        checked.append(name)
    return tuple(dict.fromkeys(checked))


def copy_in(root: str, names: Sequence[str], checkout: str) -> set[str]:
    """Copy the files, and return the paths created. Never overwrite or write through a link."""
    made = set()
    for name, follow in _files(root, names):
        target = os.path.join(checkout, name)
        if os.path.realpath(folder := os.path.dirname(target)) != folder:
            raise OSError(f"--copy {name} would be written through a symbolic link")
        if not os.path.lexists(target):
            os.makedirs(folder, exist_ok=True)
            shutil.copy2(os.path.join(root, name), target, follow_symlinks=follow)
            made.add(name)
    return made


def secrets_in(root: str, names: Sequence[str]) -> Iterator[str]:
    """Yield the secrets in the long values of the copied env files."""
    for name in names:
        if os.path.basename(name).startswith(".env") or name.endswith(".env"):
            from dotenv.parser import parse_stream

            try:
                text = read_text(os.path.join(root, name), "--copy")
            except Rejected:  # a folder, or a binary file
                continue
            for key, value, *_ in parse_stream(io.StringIO(text, newline=None)):
                if key and value and len(value) >= _MIN_SECRET:
                    yield from secrets_of(key, value)


def _files(root: str, names: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Yield each file, and whether to follow it if it is a link: only if the user named it."""
    for name in names:
        if os.path.isdir(folder := os.path.join(root, name)):
            inside = scan(folder, repairs=False)
            yield from ((f"{name}/{path}", False) for path in inside if git_mode(inside[path]))
        else:
            yield name, True
