"""Builds a run's sandbox policy: which of the host's paths it may read and change."""

import contextlib
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from agentrun._base import locations
from agentrun._base.paths import links_towards, within, within_any
from agentrun.errors import Rejected, about_option
from agentrun.runner.context import RunContext
from agentrun.runner.setup import credential_stores
from agentrun.runner.setup.scratch import Scratch
from agentrun.runner.setup.toolchains import PLACES, installations
from agentrun.sandbox.git.guard import GitGuard, work_tree
from agentrun.sandbox.policy import Access, Policy

#: Where the host's programs keep their sockets and temp files.
_HIDDEN = ("/tmp", "/var/tmp", "/run", "/var/run", "/dev/shm")
#: Through these an agent would reach the host's processes and devices.
_KERNEL = ("/proc", "/sys", "/dev")


class ExtraPaths(NamedTuple):
    """Paths that agentrun itself adds to those in the user's options."""

    #: The program to run, which is shown even inside a folder that is denied by default.
    program: str | None = None
    denied: Sequence[str] = ()
    #: Values that the command does not get, and must not find in a file.
    secrets: Sequence[str] = ()
    #: For a key that is not known yet: the files that it may come from, and its variables.
    key_sources: Sequence[str] = ()
    key_variables: Sequence[str] = ()


def home_folders(environ: Mapping[str, str]) -> list[str]:
    return _real(filter(None, (locations.user_home(environ), locations.account_home())))


def build_policy(context: RunContext, scratch: Scratch, needs: ExtraPaths, git: GitGuard) -> Policy:
    """`needs.denied` must include the paths of --deny-read."""
    options, cwd, environ = context.options, context.cwd, context.environ
    allow_write = _existing(options.allow_write, "allow_write")
    allow_read = _existing(options.allow_read, "allow_read")
    writable = [cwd, *allow_write]
    transcripts = _real(locations.transcript_dirs(environ))
    _check_allowed(writable, allow_read, transcripts)
    homes = home_folders(environ)
    runtime_dir = filter(os.path.isabs, [environ.get("XDG_RUNTIME_DIR", "")])
    hidden = _real([*_HIDDEN, scratch.host_tmp, *runtime_dir])
    hidden = [p for p in hidden if p != "/" and (p in _HIDDEN or not within_any(p, writable))]

    top = None if context.disposable else work_tree(cwd, [*homes, *hidden])
    defaults = [] if options.no_default_deny_read else _default_denials(context, homes, top or cwd)
    defaults = [path for path in defaults if path not in allow_read + allow_write]
    own = [*_own_folders(environ, writable), scratch.parent]
    own += _present(path for path in transcripts if not within_any(path, own))
    named = _real([*options.env_file, *needs.denied])
    named = [path for path in named if not _is_kernel_path(path)]
    config = _real(filter(None, [options.config or environ.get("AGENTRUN_CONFIG")]))
    named += [path for path in config if not within(path, cwd)]
    _check_cwd(cwd, named, defaults, own)
    denied = [*defaults, *own, *named]

    _guard_git(git, top, cwd, allow_write)
    # Programs, and files that tools must read, are shown even in a hidden folder.
    places = os.pathsep.join(context.chosen.get(name, "") for name in ("PATH", *PLACES))
    tools = list(filter(os.path.isabs, places.split(os.pathsep)))
    shown = _real(installations(tools))
    if options.strict_read:
        from agentrun.runner.setup import strict_read

        tools += strict_read.needed_places(tools, needs.program, homes, writable)
        shown = _real([*shown, *tools])
        outside = {*strict_read.outside_system(), *homes} - {*shown, "/", top}
        hidden += sorted(p for p in outside if not within_any(p, writable) and p not in hidden)
    shown = [path for path in shown if not within_any(path, denied)]
    shown += _program_places(needs.program, denied, defaults)
    shown += [top] if top else []
    # resolv.conf is often in /run. Nothing inside can resolve, but tools want to read it.
    shown += _real(["/etc/resolv.conf"])
    shown = [p for p in shown if p not in hidden and within_any(p, hidden + denied)]
    requested = [*tools, *options.allow_read, *options.allow_write, needs.program or cwd]
    # What an agent wrote there would run outside the sandbox at the binary's next start.
    code = filter(os.path.isdir, _real(locations.unpacked_dirs(environ)))
    protected = [*git.protected, *(path for path in code if within_any(path, writable))]
    policy = Policy(
        cwd=cwd,
        home=scratch.home,
        tmp=scratch.tmp,
        hidden=tuple(hidden),
        readable=tuple(_unless_writable(allow_read + shown, writable, denied)),
        writable=(*writable, *git.writable),
        protected=(*protected, *(path for path in config if within(path, cwd))),
        denied=tuple(dict.fromkeys(denied)),
        links=tuple(link for link in links_towards(requested) if within_any(link, hidden)),
        mounts=context.mounts,
    )
    if needs.program and policy.access(os.path.realpath(needs.program)) is Access.DENIED:
        raise Rejected(
            f"{needs.program} is denied, so it cannot run; deny less, or --allow-read its folder",
            option="deny_read",
        )
    return policy


def _default_denials(context: RunContext, homes: Sequence[str], project: str) -> list[str]:
    """The credential stores that exist, except those that the work needs."""
    cwd, environ = context.cwd, context.environ
    stores = _present(credential_stores.candidates(homes, environ, context.passed))
    needed = _real(credential_stores.harmless_settings(homes, cwd, context.chosen))
    if not any(within(home, project) for home in homes):  # it may be a repository of dotfiles
        start_up = _present(credential_stores.start_up_files(homes, environ))
        needed += [path for path in start_up if within(path, project)]
    stores = [path for path in stores if path not in needed]
    stores += _present(context.private.places(homes, environ))
    # A variable may name /dev/null, or a folder that has much more than the store.
    return [p for p in stores if not _is_kernel_path(p) and not any(within(h, p) for h in homes)]


def _is_kernel_path(path: str) -> bool:
    return within_any(path, _KERNEL) and not within(path, "/dev/shm")


def _check_allowed(writable: list[str], readable: list[str], transcripts: list[str]) -> None:
    """Reject paths that no sandbox may show. `writable` starts with the cwd."""
    options = dict.fromkeys(readable, "allow_read") | dict.fromkeys(writable, "allow_write")
    options[writable[0]] = "cwd"
    for path, option in options.items():
        if within_any(path, transcripts):
            cause = f"{path} would open the transcripts of other runs"
            raise Rejected(cause, fix="give the agent a copy, from `agentrun log`", option=option)
        if _is_kernel_path(path):
            cause = f"{path} would lead out of the sandbox, which has its own; drop it"
            raise Rejected(cause, option=option)
        # Under bubblewrap the private HOME is in /run, and the private temp dir is /tmp.
        if sys.platform == "linux" and (path == "/run" or (path, option) == ("/tmp", "allow_read")):
            cause = f"the sandbox has a {path} of its own; name a path inside yours"
            raise Rejected(cause, option=option)


def _own_folders(environ: Mapping[str, str], writable: Sequence[str]) -> list[str]:
    """agentrun's state and config folders. They are created now: a mount needs them to exist."""
    state, config = _real([locations.state_dir(environ)]), _real([locations.config_dir(environ)])
    for folder in state + [path for path in config if within_any(path, writable)]:
        with contextlib.suppress(OSError):  # then the agent cannot make it either
            os.makedirs(folder, 0o700, exist_ok=True)
    return state + config


@about_option("cwd")
def _check_cwd(cwd: str, named: list[str], defaults: list[str], own: list[str]) -> None:
    """Reject a denied cwd. It may be below agentrun's or a runtime's folder, which stays denied."""
    if parent := next((path for path in named if within(cwd, path)), None):
        raise Rejected(
            f"{parent} is denied, but contains the working directory; deny less", option="deny_read"
        )
    if cwd in own:
        raise Rejected(f"{cwd} is agentrun's own folder; choose another --cwd")
    if cwd in defaults:
        raise Rejected(f"{cwd} is denied by default; choose another --cwd, or --allow-write it")


def _guard_git(git: GitGuard, top: str | None, cwd: str, allow_write: Sequence[str]) -> None:
    """Guard each writable repository. `top` is the one that contains cwd, if it needs a guard."""
    others = (folder for folder in allow_write if folder != cwd)
    for folder in dict.fromkeys(filter(None, (top, *others))):
        if os.path.lexists(os.path.join(folder, ".git")):
            git.add(folder, writable=within_any(folder, (cwd, *allow_write)))


def _program_places(program: str | None, denied: list[str], defaults: list[str]) -> list[str]:
    """The folders that the CLI needs. It may be installed in one that is denied by default."""
    always_denied = [path for path in denied if path not in defaults]
    places = _real(installations([program] if program else []))
    return [path for path in places if path not in denied and not within_any(path, always_denied)]


def _unless_writable(paths: Iterable[str], writable: list[str], denied: list[str]) -> list[str]:
    """Drop the paths that are already writable, which a read rule would make read-only."""
    return [
        path
        for path in dict.fromkeys(paths)
        if os.path.exists(path) and (within_any(path, denied) or not within_any(path, writable))
    ]


def _existing(paths: Iterable[str], option: str) -> list[str]:
    for path in paths:
        if not os.path.exists(path):
            flag = f"--{option.replace('_', '-')}"
            raise Rejected(f"{flag} {path} does not exist; create it first", option=option)
    return _real(paths)


def _present(paths: Iterable[str]) -> list[str]:
    return _real(path for path in paths if os.access(path, os.F_OK))


def _real(paths: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(os.path.realpath, paths)))
