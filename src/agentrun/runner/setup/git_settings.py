"""The git settings of a private HOME: the user's identity and ignore rules."""

import os
import re
from collections.abc import Mapping

from agentrun._base.locations import user_home
from agentrun._base.paths import which, within
from agentrun.sandbox.git.config import Setting, format_config, resolve
from agentrun.sandbox.git.nested import read_start
from agentrun.sandbox.policy import Access, Policy
from agentrun.sandbox.process import output_of

#: The only git settings that are copied. Others may contain tokens or run programs.
_GIT_KEYS = (
    r"^(user\.(name|email)|core\.(autocrlf|eol|excludesfile)|init\.defaultbranch|filter\.lfs\.)"
)
_GIT_DEFAULTS = {"user.name": "agentrun", "user.email": "agentrun@localhost"}


def git_files(policy: Policy, project: str, environ: Mapping[str, str]) -> dict[str, bytes]:
    """The files, keyed by their path in HOME. The user's settings are those for `project`."""
    home = user_home(environ)
    config_home = environ.get("XDG_CONFIG_HOME") or os.path.join(home, ".config")
    settings = _GIT_DEFAULTS | _git_settings(policy, project, environ, home, config_home)
    ignore = settings.pop("core.excludesfile", os.path.join(config_home, "git/ignore"))
    settings |= {"safe.directory": "*", "gc.auto": "0"}
    own_ignores = _own_ignores(resolve(ignore, project, home), policy)
    return {
        ".gitconfig": format_config(map(Setting._make, settings.items())),
        ".config/git/ignore": own_ignores + _denied_ignores(policy),
    }


def _git_settings(
    policy: Policy, project: str, environ: Mapping[str, str], home: str, config_home: str
) -> dict[str, str]:
    files = (
        environ.get("GIT_CONFIG_GLOBAL", ""),
        f"{home}/.gitconfig",
        f"{config_home}/git/config",
    )
    if not any(map(os.path.isfile, files)):
        return {}
    if not (git := which("git", environ.get("PATH", os.defpath), outside=policy.writable)):
        return {}
    names = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL")
    # In the project, for `includeIf`. Its own config is not requested, and runs nothing here.
    argv = [git, "-C", project, "config", "--global", "--includes", "-z", "--get-regexp"]
    output = output_of([*argv, _GIT_KEYS], {n: environ[n] for n in names if n in environ})
    pairs = [entry.partition("\n") for entry in os.fsdecode(output).split("\0")]
    return {key: value for key, _, value in pairs if value}


def _own_ignores(path: str, policy: Policy) -> bytes:
    real = os.path.realpath(path)
    return b"" if policy.access(real) is Access.DENIED else read_start(real) + b"\n"


def _denied_ignores(policy: Policy) -> bytes:
    """Ignore rules for denied paths, since `git add -A` fails on a file that it cannot read."""
    inside = [p for p in policy.denied if within(p, policy.cwd) and "\n" not in p]
    # Each repository has its own top, which may be above the cwd or below it.
    paths = (os.path.relpath(path, _top_below(path, policy.cwd)) for path in inside)
    names = (re.sub(r"([][*?\\ ])", r"\\\1", path) for path in paths)
    return os.fsencode("".join(f"**/{name}\n" for name in names))


def _top_below(path: str, cwd: str) -> str:
    """The nearest work tree between the path and the cwd, or else the cwd."""
    while len(path) > len(cwd):
        if os.path.lexists(os.path.join(path := os.path.dirname(path), ".git")):
            break
    return path
