"""The rules for which hosts a run may reach. No I/O, and quick to import before the spawn."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from agentrun.errors import Rejected, about_option, nearest

MODES = ("none", "full", "custom")
_MAVEN_CENTRAL = ("repo.maven.apache.org", "repo1.maven.org")
PRESETS = {
    "@pypi": ("pypi.org", "files.pythonhosted.org"),
    "@npm": ("registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com"),
    "@crates": ("crates.io", "index.crates.io", "static.crates.io"),
    # The module proxy redirects to its storage for large modules and for toolchains.
    "@go": ("proxy.golang.org", "sum.golang.org", "storage.googleapis.com"),
    "@maven": _MAVEN_CENTRAL,
    "@gradle": (
        *("plugins.gradle.org", "plugins-artifacts.gradle.org", *_MAVEN_CENTRAL),
        # The wrapper's download is redirected to a release on GitHub.
        *("services.gradle.org", "downloads.gradle.org"),
        *("github.com", "release-assets.githubusercontent.com"),
    ),
    "@github": ("github.com", "api.github.com", "codeload.github.com", "*.githubusercontent.com"),
}
WEB_PORTS = (80, 443)
LOCALHOST = {"localhost", "127.0.0.1", "::1"}

#: `exact`: a rule names the host, so any address is allowed. `public`: only public ones are.
Grant = Literal["exact", "public"]


class Rule(NamedTuple):
    text: str
    #: A canonical host, or `*.` and a canonical name.
    host: str
    ports: tuple[int, ...]

    def grant(self, host: str, port: int) -> Grant | None:
        if port not in self.ports:
            return None
        if host == self.host or (is_localhost(host) and is_localhost(self.host)):
            return "exact"
        return "public" if self.host[0] == "*" and host.endswith(self.host[1:]) else None


class NetworkPolicy(NamedTuple):
    mode: str
    #: The user's rules, normalised, with presets expanded.
    allow: tuple[str, ...]
    #: Ports of the host's loopback that appear inside the sandbox.
    host_ports: tuple[int, ...]
    rules: tuple[Rule, ...]

    @classmethod
    @about_option("network")
    def of(
        cls, mode: str | None, allow: Sequence[str], extra: Sequence[str] = ()
    ) -> "NetworkPolicy":
        """`extra` are a runtime's own model hosts: allowed in every mode, and not in `allow`."""
        if mode is None:
            mode = "custom" if allow else "none"
        if mode not in MODES:
            hint = nearest(mode, MODES)
            raise Rejected(f"unknown network mode {mode!r}{hint}; use none, full or custom")
        if mode == "custom" and not allow:
            raise Rejected("--network custom allows no host by itself; add --allow-host HOST")
        if mode == "none" and allow:
            raise Rejected("--network none contradicts --allow-host; drop one of them")
        own = parse_rules(allow)
        rules = (*own, *parse_rules(extra))
        ports = {port for rule in rules if is_localhost(rule.host) for port in rule.ports}
        return cls(mode, tuple(rule.text for rule in own), tuple(sorted(ports)), rules)

    def grant(self, host: str, port: int) -> Grant | None:
        """Apply the rules to a canonical host, before any DNS look-up. None means denied."""
        grants = {rule.grant(host, port) for rule in self.rules}
        if "exact" in grants:
            return "exact"
        return "public" if self.mode == "full" or "public" in grants else None


def is_localhost(host: str) -> bool:
    """These names count as one host: clients reach them on their loopback, without the proxy."""
    return host in LOCALHOST or (host.endswith(".localhost") and host[0] != "*")


def parse_rules(texts: Iterable[str], option: str = "allow_host") -> tuple[Rule, ...]:
    """Parse host rules, expand presets and drop duplicates. Errors name `option` and its flag."""
    flag = f"--{option.replace('_', '-')}"
    rules: list[Rule] = []
    for text in map(str.strip, texts):
        try:
            rules += (_parse(host, flag) for host in _expand_preset(text))
        except ValueError as error:
            shown = _quote(_strip_secrets(text))
            raise Rejected(f"{flag} {shown}: {error}", option=option) from None
    return tuple(dict.fromkeys(rules))


def _expand_preset(text: str) -> Sequence[str]:
    if text.startswith("@") and text.lower() not in PRESETS:
        raise ValueError(f"no such preset{nearest(text, PRESETS)}; use {', '.join(PRESETS)}")
    return PRESETS.get(text.lower(), [text])


def _parse(text: str, flag: str) -> Rule:
    from agentrun.network import hosts

    if mistake := _mistake(text, flag):
        raise ValueError(mistake)
    star = "*." if text.startswith("*.") else ""
    spelled = text.removeprefix(star)
    bare_ipv6 = spelled.count(":") > 1 and "[" not in spelled
    try:
        host, port = hosts.split_authority(f"[{spelled}]" if bare_ipv6 else spelled)
    except ValueError as error:
        raise ValueError(f"{error}; write HOST, HOST:PORT, *.DOMAIN or [IPV6]:PORT") from None
    address = hosts.address_of(host)
    if address and star:
        raise ValueError("a wildcard takes a domain; name each address")
    if address and spelled.count(":") < 2 and spelled.partition(":")[0] != host:
        raise ValueError(f"this would be read as {host}; write an address as four decimal numbers")
    return Rule(star + hosts.authority(host, port), star + host, (port,) if port else WEB_PORTS)


def _mistake(text: str, flag: str) -> str | None:
    """Advice for common mistakes in a rule."""
    if "://" in text:
        return f"a rule is a host, not a URL; write {_quote(_host_of(text))}"
    if "," in text or " " in text:
        return f"a rule is one host; repeat {flag} for each"
    if "/" in text:
        return "a rule has no path and is no range of addresses; write HOST or HOST:PORT"
    if text.partition(":")[0] == "*":
        return "a wildcard needs a domain; to allow every public host, use --network full"
    if text.endswith(":*"):
        return f"a rule has one port; repeat {flag} for each"
    if text.isdecimal():
        return f"a rule needs a host; for a port of this machine, write localhost:{text[:5]}"
    if re.fullmatch(r"::1:[0-9]+", text):  # a valid address, but surely meant as ::1 and a port
        return "a port needs brackets round the address; write [IPV6]:PORT"
    if "*" in text.removeprefix("*.") or text.startswith("."):
        return "a wildcard is a whole first label; write *.DOMAIN"
    return None


def _host_of(url: str) -> str:
    return url.partition("://")[2].rpartition("@")[2].partition("/")[0].partition("?")[0]


def _strip_secrets(text: str) -> str:
    """Drop the user, path and query, which may contain a token."""
    if "://" in text:
        return f"{text.partition('://')[0]}://{_host_of(text)}"
    return f"...@{text.rpartition('@')[2]}" if "@" in text[1:] else text


def _quote(text: str) -> str:
    return repr(text if len(text) <= 80 else f"{text[:77]}...")
