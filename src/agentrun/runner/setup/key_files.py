"""Searches the usual places for a secret that must stay outside the sandbox."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from agentrun._base.text import system_bytes
from agentrun.options.values import OPTIONS
from agentrun.runner.context import RunContext
from agentrun.runner.setup import credential_stores
from agentrun.sandbox.git.nested import read_start
from agentrun.sandbox.policy import Policy

#: The size up to which a file is searched: one that is known by its name, and any other.
_MAX_NAMED_BYTES, _MAX_OTHER_BYTES = 4 << 20, 128 << 10
_MAX_FILES_IN_FOLDER = 200
_MAX_SOURCED = 200
_SYSTEM_START_UP = (
    *("/etc/environment", "/etc/environment.d", "/etc/profile", "/etc/profile.d", "/etc/zsh"),
    *("/etc/bash.bashrc", "/etc/bashrc", "/etc/zshenv", "/etc/zprofile", "/etc/zshrc"),
)
#: Start-up files load others, often in a loop, so each path that they name counts.
_PATH_IN_SCRIPT = (
    rb"(?:~|\$HOME|\$\{HOME\})\"?(/[^\s\"';|&)$:]+)|(?:source|\.) +[\"']?(/[^\s\"';]+)"
)
_WORD_OUTSIDE_PATH = rb"(?<![\w/-])\w[\w-]{19,}(?![\w/-])"
_IN_PARENTS = (".env", ".env.local", ".envrc", "mise.toml", ".mise.toml")
_KEY_NAMES = ("key", "secret", "token", "env", "cred")


def usual_files(
    context: RunContext,
    policy: Policy,
    homes: Sequence[str],
    projects: Sequence[str],
    named: Iterable[str],
) -> dict[str, int]:
    """Each file to search, and its size limit. `named` are more of them."""
    environ = context.environ
    # A folder stands for the files directly in it.
    others = list(projects)
    for project in (project for project in projects if project not in homes):
        others += [p for p in _entries(project) if "/." in p[len(project) :] and p[-5:] != "/.git"]
    for home in homes:
        entries = [*_entries(home), *_entries(f"{home}/.config")]
        others += filter(_is_named_for_keys, entries)
        others += [path for path in entries if "/." in path[len(home) :] and os.path.isfile(path)]
    folder = context.cwd
    while folder != "/":
        folder = os.path.dirname(folder)
        others += filter(os.path.isfile, (os.path.join(folder, name) for name in _IN_PARENTS))
    start_up = [*credential_stores.start_up_files(homes, environ), *_SYSTEM_START_UP]
    stores = [*credential_stores.candidates(homes, environ, {})]
    stores += context.private.places(homes, environ)
    stores = [p for p in stores if os.access(p, os.F_OK) and not policy.blocks(os.path.realpath(p))]
    known = [*_with_sourced(_files(start_up), homes), *_files([*named, *stores])]
    known += filter(os.path.isfile, _given_paths(context))
    return dict.fromkeys(_files(others), _MAX_OTHER_BYTES) | dict.fromkeys(known, _MAX_NAMED_BYTES)


def search(
    files: dict[str, int], secrets: Collection[str]
) -> Iterator[tuple[str, set[str], bytes]]:
    """For each file with a secret: its real path, its secrets, and its content without them."""
    forms = {system_bytes(secret): secret for secret in sorted(secrets, key=len, reverse=True)}
    for path, limit in files.items():
        with suppress(OSError):
            data = read_start(path, limit) if os.path.getsize(path) <= limit else b""
            if found := [form for form in forms if form in data]:
                for form in found:
                    data = data.replace(form, b"")
                yield os.path.realpath(path), {forms[form] for form in found}, data


def assigned_values(files: dict[str, int], variables: Collection[str]) -> set[str]:
    """The values that these files give to the variables, for a key that is not known yet."""
    names = "|".join(map(re.escape, variables)).encode()
    pattern = rb"\b(?:%s)[\"']?[ \t]*[=: ][ \t]*[\"']?([\w./+=~-]{16,})" % names
    texts = (read_start(path, _MAX_OTHER_BYTES) for path in (files if variables else ()))
    return _like_keys(value for text in texts for value in re.findall(pattern, text))


def tokens_in(paths: Iterable[str]) -> set[str]:
    """The long words of letters and digits in the small text files that a key command names."""
    texts = (read_start(path, 1 << 14) for path in paths)
    texts = (t for t in texts if len(t) < 1 << 14 and b"\0" not in t and b"CERTIFICATE-" not in t)
    return _like_keys(word for text in texts for word in re.findall(_WORD_OUTSIDE_PATH, text))


def _like_keys(words: Iterable[bytes]) -> set[str]:
    """Leave out names, and examples such as `your-api-key-goes-here`."""
    return {word.decode() for word in words if len(re.findall(rb"\d", word)) > 2}


def _given_paths(context: RunContext) -> Iterator[str]:
    """The paths in agentrun's options."""
    yield context.environ.get("AGENTRUN_CONFIG", "")
    for name, value in context.options.given.items():
        if OPTIONS[name].type.resolve and name != "raw":
            items = value if isinstance(value, tuple) else [value]
            yield from (item for item in items if isinstance(item, str))


def _with_sourced(scripts: Iterable[str], homes: Sequence[str]) -> list[str]:
    paths = list(scripts)
    for path in islice(paths, _MAX_SOURCED):
        for in_home, absolute in re.findall(_PATH_IN_SCRIPT, read_start(path, _MAX_OTHER_BYTES)):
            name = os.fsdecode(in_home or absolute).replace("\0", "")
            places = [home + name for home in homes] if in_home else [name]
            # Of `~/.zsh/*.zsh`, the folder. Other folders are only named, as for PATH.
            places = [os.path.dirname(p) if "*" in p else p for p in places if not os.path.isdir(p)]
            paths += [p for p in _files(places) if p not in paths and _is_small(p)]
    return paths


def _is_small(path: str) -> bool:
    return len(read_start(path, _MAX_OTHER_BYTES)) < _MAX_OTHER_BYTES


def _files(paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        yield from islice(filter(os.path.isfile, _entries(path) or [path]), _MAX_FILES_IN_FOLDER)


def _entries(folder: str) -> list[str]:
    with suppress(OSError):
        return [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    return []


def _is_named_for_keys(path: str) -> bool:
    name = os.path.basename(path).lower()
    return any(word in name for word in _KEY_NAMES)
