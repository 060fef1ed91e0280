"""Overrides the git settings that would stop a commit because they need something outside."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from agentrun.sandbox.git.config import Setting, resolve
from agentrun.sandbox.policy import Access, Policy

_SIGNING = ("commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated", "push.gpgsign")
_READ = ("core.hookspath", "core.attributesfile", "commit.template")


class Override(NamedTuple):
    key: str
    value: str
    #: Empty if the user loses nothing.
    warning: str = ""


def overrides(
    settings: Iterable[Setting], top: str, policy: Policy, passed: Mapping[str, str]
) -> Iterator[Override]:
    """`settings` are those of the work tree `top`. `passed` are the variables of `--env`."""
    last = {setting.key: setting for setting in settings}
    values = {key: setting.value or "" for key, setting in last.items()}

    def place(key: str) -> str:
        # A path in the user's home is not found, since `~` is the private HOME.
        return os.path.realpath(resolve(values[key], top, policy.home))

    def is_blocked(key: str) -> bool:
        return bool(values.get(key)) and policy.blocks(place(key))

    def is_passed(variable: str) -> bool:
        return variable in passed and not policy.blocks(os.path.realpath(passed[variable]))

    if values.get("gpg.format") == "ssh":
        key_file = place("user.signingkey") if "user.signingkey" in values else ""
        is_private = os.path.isfile(key_file) and not key_file.endswith(".pub")
        can_sign = (is_private and not policy.blocks(key_file)) or is_passed("SSH_AUTH_SOCK")
    else:
        can_sign = is_passed("GNUPGHOME")
    for key in _SIGNING:
        if key in last and last[key].is_on and not can_sign:
            yield Override(key, "false", "git does not sign in the sandbox, which has no key")
    for key in filter(is_blocked, _READ):
        yield Override(key, os.devnull, f"git runs without {key}, which it cannot read there")
    if is_blocked("core.excludesfile"):
        yield Override("core.excludesfile", "~/.config/git/ignore")
    if values.get("core.fsmonitor") == "true" or is_blocked("core.fsmonitor"):
        yield Override("core.fsmonitor", "")
    storage = values.get("lfs.storage", "")
    if os.path.isabs(storage) and policy.access(place("lfs.storage")) is not Access.WRITABLE:
        warning = (
            f"new LFS objects go to .git/lfs; --allow-write {storage} keeps them in lfs.storage"
        )
        yield Override("lfs.storage", "lfs", warning)


def as_variable(found: Iterable[Override], earlier: str) -> str:
    """The value of GIT_CONFIG_PARAMETERS, which outranks every file. `earlier` outranks it."""
    return " ".join(filter(None, [*(f"'{each.key}={each.value}'" for each in found), earlier]))
