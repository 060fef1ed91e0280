"""Makes ssh, and so git over ssh, connect through the proxy.

ssh ignores both `HOME` and the proxy variables. So a script named `ssh` precedes it on `PATH`, and
gives the real one a config file. No key is made readable here.
"""

import os
import re
import shlex
from collections.abc import Iterator

from agentrun.network.rules import WEB_PORTS, NetworkPolicy
from agentrun.runner.setup.scratch import Scratch
from agentrun.sandbox.policy import Policy
from agentrun.sandbox.process import Sandbox

#: In the private HOME.
_FOLDER = ".agentrun/ssh"
_MAX_KNOWN_HOSTS_BYTES = 8 << 20
_KEYS = ("id_ed25519", "id_ecdsa", "id_rsa")
# bash can open a TCP connection by itself. nc and socat are often missing.
_CONNECT = r"""
case $2 in *:*) target="[$2]:$3" ;; *) target="$2:$3" ;; esac
exec 3<>"/dev/tcp/127.0.0.1/$1" || exit
printf 'CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n' "$target" "$target" >&3
read -r _ status reason <&3
[ "$status" = 200 ] || { echo "$reason" >&2; exit 1; }
while read -r header <&3 && [ ${#header} -gt 1 ]; do :; done
cat <&3 &
exec cat >&3
"""


def write_wrapper(
    ssh: str, scratch: Scratch, sandbox: Sandbox, policy: Policy, network: NetworkPolicy, home: str
) -> str:
    """Wrap the program `ssh`, and return the folder for `PATH`. `home` is the user's own."""
    folder, own = f"{sandbox.home}/{_FOLDER}", os.path.join(home, ".ssh")
    script = f'#!/bin/sh\nexec {shlex.join([ssh, "-F", f"{folder}/config"])} "$@"\n'
    files = {
        "bin/ssh": script,
        "connect": _CONNECT,
        "config": "".join(f"{line}\n" for line in _config(folder, sandbox.proxy_port, policy, own)),
        "known_hosts": _known_hosts(f"{own}/known_hosts", network),
    }
    scratch.write({f"{_FOLDER}/{name}": os.fsencode(text) for name, text in files.items()})
    os.chmod(f"{scratch.home}/{_FOLDER}/bin/ssh", 0o700)
    return f"{folder}/bin"


def _config(folder: str, proxy_port: int, policy: Policy, own: str) -> Iterator[str]:
    """`own` is the user's .ssh. For each setting, ssh takes the first value that it reads."""

    def readable(path: str) -> bool:
        return not policy.blocks(os.path.realpath(path)) and os.path.isfile(path)

    yield "ControlPath none"  # a shared connection has its socket in a read-only folder
    if readable(f"{own}/config"):
        yield f"Include {_quoted(f'{own}/config')}"
    yield from (f"IdentityFile {_quoted(f'{own}/{k}')}" for k in _KEYS if readable(f"{own}/{k}"))
    yield f"UserKnownHostsFile {_quoted(f'{folder}/known_hosts')}"
    yield "StrictHostKeyChecking accept-new"  # nobody is there to ask
    yield "Match host *,!localhost,!127.0.0.1,!::1"
    yield f"ProxyCommand bash {shlex.quote(f'{folder}/connect')} {proxy_port} '%h' %p"


def _quoted(path: str) -> str:
    return '"{}"'.format(re.sub(r'(["\\])', r"\\\1", path))


def _known_hosts(path: str, network: NetworkPolicy) -> str:
    """The user's public keys of the hosts that ssh may reach. The other names stay unknown."""
    if network.mode != "full" and all(rule.ports == WEB_PORTS for rule in network.rules):
        return ""
    try:
        with open(path, "rb") as file:
            lines = os.fsdecode(file.read(_MAX_KNOWN_HOSTS_BYTES)).splitlines()
    except OSError:
        return ""
    return "".join(f"{line}\n" for line in lines if _may_apply(line, network))


def _may_apply(line: str, network: NetworkPolicy) -> bool:
    """A hashed entry shows no name, and one with a marker is an authority or a revoked key."""
    names = "".join(line.split()[:1])
    if names.startswith(("|", "@")):
        return True
    found = (re.fullmatch(r"\[(.+)\]:([0-9]{1,5})|([^#].*)", n) for n in names.lower().split(","))
    return any(each and network.grant(each[1] or each[3], int(each[2] or 22)) for each in found)
