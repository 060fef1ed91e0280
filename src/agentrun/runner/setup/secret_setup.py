"""Keeps a run's secrets outside its sandbox, and gives it placeholders and certificates instead."""

import os
import re
import secrets
import shlex
import string
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from agentrun._base.paths import within
from agentrun._base.secret_values import secrets_of
from agentrun._base.text import system_bytes
from agentrun.errors import Rejected
from agentrun.network.hosts import authority
from agentrun.network.rules import Rule, is_localhost, parse_rules
from agentrun.network.secrets import HostSecret, Interception, Mask
from agentrun.runner.context import RunContext
from agentrun.runner.inputs.secrets import NamedSecret, fits_a_header
from agentrun.runner.setup.sandbox_setup import SandboxSetup

if TYPE_CHECKING:
    from agentrun.plugin import McpServer

_PREFIX = "agentrun_"
_LONG_PLACEHOLDER = 32
_EXPORTS = ".agentrun/placeholders.sh"
#: Clients read or merge these headers themselves.
_PROTOCOL_HEADERS = ("accept", "content-type", "host", "mcp-protocol-version", "user-agent")


class SecretSetup:
    """Changes the environment, private HOME and warnings of `setup`."""

    def __init__(
        self, context: RunContext, setup: SandboxSetup, mcp_servers: Mapping[str, "McpServer"]
    ) -> None:
        self._setup = setup
        self._secrets = [self._named(each, context) for each in context.secrets]
        self._mask = Mask(self._secrets)
        self._placeholders = {each.name: each.placeholder.decode() for each in self._secrets}
        withhold = setup.confined and not context.options.expose_mcp_headers
        self.mcp_servers = {
            name: self._server(name, server, withhold) for name, server in mcp_servers.items()
        }
        setup.env = self.hide_in(setup.env) | self._placeholders
        if self._placeholders:
            self._restore_in_bash()
        identity = None
        if hosts := [each.rule.host for each in self._secrets if not each.plain_http]:
            from agentrun.runner.setup.trust_store import install_authority

            identity = install_authority(hosts, setup, context.outer)
        self.interception = Interception(self._secrets, identity)

    def hide(self, text: str) -> str:
        """The text, with each value of `--secret` replaced by its placeholder."""
        data = system_bytes(text)
        return text if (hidden := self._mask.whole(data)) == data else os.fsdecode(hidden)

    def hide_in(self, variables: Mapping[str, str]) -> dict[str, str]:
        return {name: self.hide(value) for name, value in variables.items()}

    def _restore_in_bash(self) -> None:
        """Some CLIs drop variables with names such as `TOKEN` before they run a command."""
        setup = self._setup
        lines = [f'export {name}="${{{name}-{text}}}"' for name, text in self._placeholders.items()]
        if own := setup.env.get("BASH_ENV"):
            lines.append(f"[ ! -r {shlex.quote(own)} ] || . {shlex.quote(own)}")
        setup.scratch.write({_EXPORTS: "\n".join([*lines, ""])})
        setup.env["BASH_ENV"] = f"{setup.sandbox.home}/{_EXPORTS}"

    def _named(self, secret: NamedSecret, context: RunContext) -> HostSecret:
        name, rule = secret
        if not self._setup.confined:
            raise Rejected(
                f"--secret needs a sandbox, without which the agent can read {name}",
                fix=f"use --sandbox on, or pass --env {name} instead",
                failure=None if context.options.sandbox == "off" else "sandbox",
                option="secret",
            )
        if self._bypasses_proxy(rule):
            cause = f"--secret {name}@{rule.text}: on macOS, localhost bypasses agentrun's proxy"
            raise Rejected(cause, fix="use another name for the server", option="secret")
        data = system_bytes(secret.value(context.outer))
        placeholder = _placeholder(name, len(data))
        return HostSecret(name=name, rule=rule, value=data, placeholder=placeholder)

    def _bypasses_proxy(self, rule: Rule) -> bool:
        return is_localhost(rule.host) and self._setup.sandbox.name == "seatbelt"

    def _server(self, name: str, server: "McpServer", withhold: bool) -> "McpServer":
        headers = dict(server.headers)
        if withhold and server.url and (own := dict(self._literal_headers(headers))):
            headers |= self._withheld(name, server.url, own)
        args, env = tuple(map(self.hide, server.args)), self.hide_in(server.env)
        return replace(server, args=args, env=env, headers=self.hide_in(headers))

    def _literal_headers(self, headers: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """Leave out those in which a CLI may expand a variable, or that name a command to run."""
        for header, value in headers.items():
            variables = re.findall(r"\$(\w+)", value)
            known = (*self._setup.env, *self._placeholders)
            expands = "${" in value or value[:1] == "!" or any(v in known for v in variables)
            as_given = expands or header.lower() in _PROTOCOL_HEADERS
            if not as_given and value.strip() and fits_a_header(value.strip()):
                yield header, value.strip()

    def _withheld(self, name: str, url: str, headers: Mapping[str, str]) -> dict[str, str]:
        """The headers with placeholders, or none if the server's traffic bypasses the proxy."""
        rule = _rule_of(url)
        if not rule or self._bypasses_proxy(rule):
            obstacle = "agentrun's proxy does not carry its requests"
        elif is_localhost(rule.host) and rule.ports[0] not in self._setup.network.host_ports:
            obstacle = f"its port is inside the sandbox; for yours, add --allow-host {rule.text}"
        else:
            plain = url.startswith("http:")
            return {h: self._header(name, h, v, rule, plain) for h, v in headers.items()}
        cause = f"the agent can read the headers of the MCP server {name}"
        self._setup.warnings.append(f"{cause}, since {obstacle}")
        return {}

    def _header(self, server: str, header: str, value: str, rule: Rule, plain: bool) -> str:
        scheme, token = _split_scheme(header, value)
        name, data = f"the header {header} of the MCP server {server}", system_bytes(token)
        # Another header, such as a project's name, is also ordinary content of answers.
        masked = any(secrets_of(header, token))
        placeholder = _placeholder(name, len(data) if masked else _LONG_PLACEHOLDER)
        self._secrets.append(
            HostSecret(
                name=name,
                rule=rule,
                value=data,
                placeholder=placeholder,
                masked=masked,
                plain_http=plain,
            )
        )
        return scheme + placeholder.decode()


def placeholders(context: RunContext) -> dict[str, bytes]:
    """The placeholder of each `--secret`, by its name. Only this process accepts them."""
    values = {each.name: system_bytes(each.value(context.outer)) for each in context.secrets}
    return {name: _placeholder(name, len(value)) for name, value in values.items()}


def mcp_files_to_deny(context: RunContext, servers: Mapping[str, "McpServer"]) -> list[str]:
    """The MCP config, if it has headers. In the project, where git may track it, secret ones."""
    path = context.options.mcp_config
    if not isinstance(path, str) or context.options.expose_mcp_headers:
        return []
    headers = [pair for server in servers.values() for pair in server.headers.items()]
    if within(os.path.realpath(path), context.cwd):
        headers = [pair for pair in headers if "${" not in pair[1] and any(secrets_of(*pair))]
    return [path] if headers else []


def _split_scheme(header: str, value: str) -> tuple[str, str]:
    """`Bearer ` or the like, and the rest."""
    scheme = re.match("[A-Za-z]{1,12} +", value) if header.lower() == "authorization" else None
    return (scheme[0], value[scheme.end() :]) if scheme else ("", value)


def _rule_of(url: str) -> Rule | None:
    try:
        parts = urlsplit(url)
        port = parts.port or (80 if parts.scheme == "http" else 443)
        rule = parse_rules([authority(parts.hostname or "", port)])[0]
    except (ValueError, Rejected):  # as when the URL has a variable for the CLI to expand
        return None
    return None if rule.host.startswith("*") else rule


@cache  # a delegation's setup may write a placeholder into a file that its agent and checks use
def _placeholder(name: str, length: int) -> bytes:
    prefix = _PREFIX if length >= _LONG_PLACEHOLDER else ""
    alphabet = string.ascii_letters + string.digits
    return (
        prefix + "".join(secrets.choice(alphabet) for _ in range(length - len(prefix)))
    ).encode()
