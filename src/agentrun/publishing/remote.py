"""Chooses the git remote to publish to, and reads its URL."""

import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import unquote

from agentrun._base.paths import which
from agentrun.delegation.git.client import Git
from agentrun.errors import Rejected, nearest

_URL = re.compile(r"([A-Za-z][\w+.-]*)://(?:([^/]*)@)?(\[[^/\]]*\]|[^/:]*)(:[0-9]*)?(/.*)?")
_LIKE_SCP = re.compile(r"(?:[^/:]*@)?(\[[^/\]]*\]|[^/:]+):(?!:|//)(.*)")
_SSH_TIMEOUT_S = 10


@dataclass(frozen=True)
class Remote:
    #: What git pushes to. It has no password.
    url: str
    #: Empty for a folder.
    host: str
    #: The parts of the repository's path, without `.git`.
    parts: tuple[str, ...]
    #: `SCHEME://HOST[:PORT]`, if it is reached over HTTP.
    origin: str | None = None

    def with_real_host(self, environ: Mapping[str, str]) -> Self:
        """Resolve an alias from the user's ssh settings. It connects to nothing."""
        if self.host and not self.origin and (ssh := which("ssh", environ.get("PATH", ""))):
            with suppress(OSError, subprocess.SubprocessError):
                settings = subprocess.check_output(
                    [ssh, "-G", "--", self.host],
                    env=environ,
                    stdin=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    timeout=_SSH_TIMEOUT_S,
                )
                if found := re.search(rb"(?m)^hostname ([\w.:-]+)$", settings):
                    return replace(self, host=found[1].decode().lower())
        return self


def parse_remote(url: str) -> Remote:
    """Errors omit the URL, since it may contain a secret."""
    if not url.isprintable() or url.startswith("-") or re.match(r"[^/\[]*::", url):
        raise Rejected("the remote is not an http(s) or ssh URL", fix="name one with --remote")
    host, path, origin = "", url, None
    if found := _URL.fullmatch(url):
        scheme, user, host, port, path = found.groups("")
        if scheme.lower() in ("http", "https"):
            origin = f"{scheme}://{host}{port}".lower()
            url = origin + path
        elif ":" in user:
            url = url.replace(f"{user}@", f"{user.partition(':')[0]}@", 1)
        path = unquote(path)
    elif "://" in url:
        raise Rejected("the remote's URL is not valid", fix="name another with --remote")
    elif found := _LIKE_SCP.fullmatch(url):
        host, path = found.groups()
    parts = path.rstrip("/").removesuffix(".git").split("/")
    kept = tuple(part for part in parts if part not in ("", ".", ".."))
    return Remote(url, host.strip("[]").lower(), kept, origin)


def choose_remote(git: Git, given: str | None, earlier: str | None) -> Remote:
    """`given` is a name or a URL. `earlier` counts only if it is still the URL of a remote."""
    names = git.text("remote").split()
    if given is not None and given not in names:
        if ":" not in given and "/" not in given:
            hint = nearest(given, names)
            raise Rejected(f"{git.cwd} has no remote {given!r:.80}{hint}", option="remote")
        return _either(git.text("ls-remote", "--get-url", parse_remote(given).url), given)
    if given is None and earlier and len(names) > 1:
        for name in names:
            with suppress(Rejected):
                if (remote := _named(git, name)).url == earlier:
                    return remote
    if given or "origin" in names or len(names) == 1:
        return _named(git, given or ("origin" if "origin" in names else names[0]))
    cause = f"{git.cwd} has {'several remotes, and no origin' if names else 'no remote'}"
    raise Rejected(cause, fix="give a name or a URL with --remote", option="remote")


def _named(git: Git, name: str) -> Remote:
    written = git.text("config", "--get", f"remote.{name}.url", ok=(0, 1))
    return _either(git.text("remote", "get-url", "--push", "--", name), written)


def _either(rewritten: str, written: str) -> Remote:
    """Git pushes to the URL after `insteadOf`. If that is a folder, the other names the forge."""
    remote = parse_remote(rewritten)
    return remote if remote.host or not written else replace(parse_remote(written), url=remote.url)
