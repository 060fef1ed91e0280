"""Checks that the agent cannot change what agentrun runs or reads outside the sandbox for it."""

import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from agentrun._base.locations import user_home
from agentrun._base.paths import is_program, links_towards, which, within
from agentrun.errors import Rejected
from agentrun.runner.auth.access import ModelAccess
from agentrun.sandbox.policy import Access, Policy


def files_to_deny(access: ModelAccess, environ: Mapping[str, str]) -> list[str]:
    """The data files in HOME that the key command names, as in `cat ~/key`."""
    home, paths = user_home(environ), key_command_files(access, environ)
    return [path for path in paths if within(path, home) and not is_program(path)]


def key_command_files(access: ModelAccess, environ: Mapping[str, str]) -> list[str]:
    """The files that the key command names, and its program."""
    if not (access.route and (command := access.route.key_command)):
        return []
    words = _words(command.text, environ)
    programs = [which(word, environ.get("PATH", os.defpath)) for word in words[:1]]
    return list(filter(os.path.isfile, filter(None, [*words, *programs])))


def trusted(
    access: ModelAccess, policy: Policy, environ: Mapping[str, str], *, confined: bool
) -> ModelAccess:
    """Reject what the agent could change, and give a key command its environment."""
    home = os.path.realpath(user_home(environ))
    for file in access.settings_files:
        in_project = within(os.path.realpath(file), policy.cwd) and not within(home, policy.cwd)
        if in_project or (confined and _is_writable(file, policy)):
            cause = f"{file} chooses how the model is reached, but is where an agent works"
            raise Rejected(cause, fix="move it, or choose another --cwd", failure="incompatible")
    if not (route := access.route):
        return access
    for line in route.backend.commands if route.backend else ():
        what = f"the credential command of {route.service.name}"
        _check_words(line, what, policy, environ)
        _check_lookup(line, what, policy, environ)
    if not (command := route.key_command):
        return access
    env = {**environ, **access.variables, "PWD": "/"}
    _check_words(command.text, command.origin, policy, env)
    for name in [name for name in env if name.endswith("PATH")]:
        kept = (p for p in env[name].split(os.pathsep) if p and not _is_writable(p, policy))
        if not (value := os.pathsep.join(kept)):  # an empty list means the current folder
            del env[name]
        else:
            env[name] = value
    return replace(access, route=replace(route, key_command=command._replace(env=env)))


def _is_writable(path: str, policy: Policy) -> bool:
    """Whether the agent can replace the path, or a link on the way to it."""
    places = [os.path.realpath(path), *links_towards([path])] if os.path.isabs(path) else None
    return not places or any(policy.access(place) is Access.WRITABLE for place in places)


def _words(command: str, environ: Mapping[str, str]) -> list[str]:
    """The words of a shell command that may be paths, with `~` and variables expanded."""
    words = re.findall(r"""[^\s'"`;|&<>()=]+""", command)
    with suppress(ValueError):
        words += shlex.split(command)
    home = user_home(environ)
    words = [home + word[1:] if word.startswith("~/") else word for word in words]
    return [re.sub(r"\$\{?(\w+)\}?", lambda name: environ.get(name[1], ""), w) for w in words]


def _check_words(command: str, what: str, policy: Policy, environ: Mapping[str, str]) -> None:
    for word in _words(command, environ):
        path = os.path.join(policy.cwd, word)
        names_a_file = os.path.isabs(word) or (re.search("[./]", word) and os.path.isfile(path))
        if names_a_file and _is_writable(path, policy):
            cause = f"{what} runs outside the sandbox, but names a path that the agent can write"
            fix = "move that out of the working directory, and give its absolute path"
            raise Rejected(cause, fix=fix, failure="incompatible")


def _check_lookup(command: str, what: str, policy: Policy, environ: Mapping[str, str]) -> None:
    """A backend's SDK searches agentrun's own PATH, so no folder before the program may be open."""
    program = next(iter(_words(command, environ)), "/")
    for folder in () if "/" in program else environ.get("PATH", os.defpath).split(os.pathsep):
        if _is_writable(path := os.path.join(folder, program), policy):
            cause = f"{what} runs outside the sandbox, but the agent could put its own {program}"
            fix = "take that folder out of PATH, and pass it with --path"
            raise Rejected(f"{cause} in {folder or '.'}", fix=fix, failure="incompatible")
        if is_program(path):
            return
