"""Builds a command's environment. The caller's variables are passed only as listed here."""

import os
from collections.abc import Collection, Mapping

from agentrun.errors import Rejected
from agentrun.loading.runtime_secrets import RuntimeSecrets
from agentrun.options.values import Options
from agentrun.runner.inputs.variables import MAX_VALUE_BYTES, is_name
from agentrun.runner.setup.toolchains import toolchain_variables
from agentrun.sandbox.process import Sandbox

_BASIC = ("LANG", "LANGUAGE", "TZ", "TERM", "COLORTERM", "NO_COLOR", "USER", "LOGNAME", "SHELL")
_BASIC_PREFIXES = ("LC_", "GIT_AUTHOR_", "GIT_COMMITTER_")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
#: Even --inherit-env leaves these out: they point to the user's own caches or settings.
_NOT_INHERITED = frozenset(
    {"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR", "XDG_STATE_HOME"}
    | {"CARGO_HOME", "GOCACHE", "GOMODCACHE", "GOPATH", "GRADLE_USER_HOME", "NPM_CONFIG_CACHE"}
    | {"PIP_CACHE_DIR", "UV_CACHE_DIR", "YARN_CACHE_FOLDER", "OLDPWD", "ZDOTDIR", "TEMP", "TMP"}
)


def chosen_variables(
    options: Options, environ: Mapping[str, str], passed: Mapping[str, str], private: RuntimeSecrets
) -> dict[str, str]:
    """The caller's basic variables (all, with --inherit-env), overridden by `passed`."""
    if options.inherit_env:
        keys = {environ[name] for name in private.keys if environ.get(name)}
        base = {
            name: value
            for name, value in environ.items()
            if is_name(name) and value not in keys and len(value) <= MAX_VALUE_BYTES
            if not name.startswith("AGENTRUN_") and name.upper() not in _NOT_INHERITED
            if not name.upper().endswith("_PROXY")  # these may contain a proxy password
            if name not in private.keys and not private.is_marker(name)
        }
    else:
        base = {n: v for n, v in environ.items() if n in _BASIC or n.startswith(_BASIC_PREFIXES)}
    chosen = base | toolchain_variables(environ) | dict(passed)
    chosen["PATH"] = _path(options.path, passed.get("PATH") or environ.get("PATH") or os.defpath)
    return chosen


def sandbox_variables(sandbox: Sandbox, cwd: str) -> dict[str, str]:
    """The sandbox's folders and proxy. These override anything that the caller passes."""
    proxy = dict.fromkeys(_PROXIES, f"http://127.0.0.1:{sandbox.proxy_port}")
    proxy["NO_PROXY"] = "localhost,127.0.0.1,::1"
    return {
        "HOME": sandbox.home,
        "TMPDIR": sandbox.tmp,
        "TMPPREFIX": f"{sandbox.tmp}/zsh",  # zsh puts here-documents there, not in TMPDIR
        "PWD": cwd,
        **proxy,
        **{name.lower(): value for name, value in proxy.items()},
        "NODE_USE_ENV_PROXY": "1",
        "YARN_HTTPS_PROXY": proxy["HTTPS_PROXY"],  # yarn 2 and later read no other
    }


def without(
    env: Mapping[str, str], names: Collection[str], values: Collection[str]
) -> dict[str, str]:
    """Drop the variables that have one of these names or contain one of these values."""
    return {
        name: value
        for name, value in env.items()
        if name not in names and not any(secret in value for secret in values)
    }


def _path(first: Collection[str], rest: str) -> str:
    folders = [os.path.abspath(folder) for folder in first]
    for folder in folders:
        if not os.path.isdir(folder) or os.pathsep in folder:
            raise Rejected(f"--path {folder} is not a folder, or contains ':'", option="path")
    return os.pathsep.join(dict.fromkeys([*folders, *filter(None, rest.split(os.pathsep))]))
