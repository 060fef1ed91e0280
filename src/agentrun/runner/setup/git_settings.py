"""The git settings of a private HOME: the user's identity and ignore rules."""

import os
import re
from collections.abc import Mapping

from agentrun._base.locations import user_home
from agentrun._base.paths import which, within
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
    return {
        ".gitconfig": _git_config(settings | {"safe.directory": "*", "gc.auto": "0"}),
        ".config/git/ignore": _own_ignores(re.sub("^~(?=/)", lambda _: home, ignore), policy)
        + _denied_ignores(policy),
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


def _git_config(settings: Mapping[str, str]) -> bytes:
    lines = []
    for key, value in settings.items():
        section, _, name = key.rpartition(".")
        quoted = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        lines.append(f'[{section}]\n\t{name} = "{quoted}"\n')
    return os.fsencode("".join(lines))


def _own_ignores(path: str, policy: Policy) -> bytes:
    real = os.path.realpath(path)
    return b"" if policy.access(real) is Access.DENIED else read_start(real) + b"\n"


def _denied_ignores(policy: Policy) -> bytes:
    """Ignore rules for denied paths, since `git add -A` fails on a file that it cannot read."""
    inside = [p for p in policy.denied if within(p, policy.cwd) and "\n" not in p]
    names = (re.sub(r"([][*?\\ ])", r"\\\1", os.path.relpath(p, policy.cwd)) for p in inside)
    return os.fsencode("".join(f"**/{name}\n" for name in names))
