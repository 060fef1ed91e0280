"""Finds the forge, the server and the token for a remote.

A token goes only to the server that it is for: the one that a variable names, or else its default
server. Without either, or with `--forge`, it is assumed to be for the remote's server.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from agentrun.errors import Rejected
from agentrun.gateway.http.address import parse_base_url
from agentrun.loading.forges import forge_names, load_forge
from agentrun.network.client.outbound import describe
from agentrun.network.hosts import authority, is_loopback
from agentrun.plugin.forge import Forge, Project, TokenVariable
from agentrun.publishing.client import AnonymousApi, ForgeApi, Pacer
from agentrun.publishing.remote import Remote
from agentrun.publishing.request import PublishContext, PublishRequest


@dataclass(frozen=True)
class Server:
    """The address of a forge's web pages."""

    tls: bool
    host: str
    port: int
    path: str

    @classmethod
    def parse(cls, text: str, what: str) -> "Server":
        url = text.strip() if "://" in text else f"https://{text.strip()}"
        found = parse_base_url(url, what, "https://git.example.com")
        return cls(found.tls, found.host, found.port, found.path)

    @property
    def origin(self) -> str:
        port = None if self.port == (443 if self.tls else 80) else self.port
        return f"http{'s' * self.tls}://{authority(self.host, port)}"

    @property
    def url(self) -> str:
        return self.origin + self.path

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(filter(None, self.path.split("/")))

    def serves(self, remote: Remote) -> bool:
        if not remote.origin:  # some forges also offer ssh on port 443, under another name
            return remote.host in (self.host, f"ssh.{self.host}", f"altssh.{self.host}")
        other = Server.parse(remote.origin, "the remote")
        same = other.origin in (self.origin, self.origin.replace("https:", "http:", 1))
        return same and remote.parts[: len(self.parts)] == self.parts


@dataclass(frozen=True, kw_only=True)
class Destination:
    forge: Forge
    server: Server
    remote: Remote
    #: The repository's path on the server.
    path: str
    variable: TokenVariable
    token: str = field(repr=False)
    #: Whether nothing says that the token is for this server.
    assumed: bool


class Destinations:
    """Finds destinations. Those on one server share its connection and its rate limits."""

    def __init__(self, request: PublishRequest, context: PublishContext) -> None:
        self._context, self._environ = context, context.environ
        self._forge = None if request.forge is None else load_forge(request.forge)
        url = request.forge_url
        self._server = None if url is None else Server.parse(url, "--forge-url")
        self._recognized: dict[tuple[str, Server], bool] = {}
        self._apis: dict[tuple[str, Server], ForgeApi] = {}
        names = (token.name for forge in self._all for token in forge.tokens)
        context.redactor.add(self._environ.get(name, "") for name in names)

    def find(self, remote: Remote) -> Destination:
        if not (found := self._known(remote)):
            remote = remote.with_real_host(self._environ)
            found = self._known(remote) or self._unknown(remote)
        forge, server = found
        for other in self._all:
            if other.name != forge.name and server in _default_servers(other):
                cause = f"{server.host} is {other.name}, and not {forge.name}"
                raise Rejected(cause, fix="drop --forge", option="forge")
        parts = remote.parts
        if remote.origin and parts[: len(server.parts)] == server.parts:
            parts = parts[len(server.parts) :]
        if len(parts) < 2:
            raise Rejected(f"{remote.url} does not end in OWNER/NAME", fix="give --remote")
        path = "/".join(parts if forge.nested_paths and remote.host else parts[-2:])
        variable, assumed = self._token(forge, server)
        if not re.fullmatch("[!-~]+", token := self._environ[variable.name].strip()):
            raise Rejected(f"{variable.name} has characters that no token has", fix="set it again")
        return Destination(
            forge=forge,
            server=server,
            remote=remote,
            path=path,
            variable=variable,
            token=token,
            assumed=assumed,
        )

    def project(self, to: Destination) -> Project:
        forge = to.forge
        if (key := (forge.name, to.server)) not in self._apis:
            url, headers = forge.api_url(to.server.url, self._environ), forge.headers(to.token)
            pacer = Pacer(forge.write_limits)
            self._apis[key] = ForgeApi(url, headers, to.variable.name, pacer, self._context)
        project = forge.project(self._apis[key], to.path)
        if not isinstance(project.default_branch, str):
            raise Rejected(f"{to.server.host} names no default branch of {to.path}")
        return project

    @cached_property
    def _all(self) -> list[Forge]:
        forges = []
        for name in forge_names():
            try:
                forges.append(load_forge(name))
            except Rejected as error:
                self._context.on_notice(str(error))
        return forges

    def _known(self, remote: Remote) -> tuple[Forge, Server] | None:
        """Find the server among those that a variable or a plugin names."""
        for forge in [self._forge] if self._forge else self._all:
            named = (_named_server(token, self._environ) for token in forge.tokens)
            for server in (*filter(None, named), *_default_servers(forge)):
                if (server == self._server) if self._server else server.serves(remote):
                    self._require_same_host(remote)
                    return forge, server
        return None

    def _unknown(self, remote: Remote) -> tuple[Forge, Server]:
        self._require_same_host(remote)
        if self._forge:
            return self._forge, self._server_of(remote, self._forge)
        fix = f"name its kind with --forge ({', '.join(forge.name for forge in self._all)})"
        for forge in self._all:
            server = self._server_of(remote, forge)
            if (key := (forge.name, server)) not in self._recognized:
                try:
                    with plugin_faults(forge):
                        url = forge.api_url(server.url, self._environ)
                        self._recognized[key] = forge.recognizes(AnonymousApi(url, self._environ))
                except OSError as error:
                    cause = f"cannot reach {server.url}: {describe(error)}"
                    raise Rejected(
                        cause, fix="if that is not the forge, give --forge-url"
                    ) from None
            if self._recognized[key]:
                return forge, server
        raise Rejected(f"cannot tell which forge has {remote.url}", fix=fix, option="forge")

    def _require_same_host(self, remote: Remote) -> None:
        """Else the branch would go to one server, and the pull request to another."""
        if self._server and remote.origin and remote.host != self._server.host:
            cause = f"the remote {remote.url} is not on {self._server.host}"
            raise Rejected(cause, fix="drop --forge-url, or give --remote", option="forge_url")

    def _server_of(self, remote: Remote, forge: Forge) -> Server:
        if self._server:
            return self._server
        if not remote.host:
            cause = f"the remote {remote.url} is a folder, which has no pull requests"
            raise Rejected(cause, fix="name the forge's URL with --remote", option="remote")
        prefix = remote.parts[:-2] if remote.origin and not forge.nested_paths else ()
        origin = remote.origin or authority(remote.host, None)
        server = Server.parse("/".join((origin, *prefix)), "the remote's server")
        if not (server.tls or is_loopback(server.host)):
            cause = f"the token would go to {server.host} unencrypted"
            raise Rejected(cause, fix=f"use https, or accept it with --forge-url {server.url}")
        return server

    def _token(self, forge: Forge, server: Server) -> tuple[TokenVariable, bool]:
        given = [token for token in forge.tokens if self._environ.get(token.name, "").strip()]
        for token in given:
            if server == _own_server(token, self._environ):
                return token, False
        is_default, chosen = server in _default_servers(forge), self._forge or self._server
        for token in () if is_default else given:
            if not _named_server(token, self._environ) and (chosen or not token.default_server):
                return token, True
        cause = f"there is no token for {server.url}"
        for token in given:
            if own := _own_server(token, self._environ):
                named = _named_server(token, self._environ)
                fix = f"change {_variable(token, self._environ)}" if named else "add --forge "
                fix = f"if it is for this server, {fix}{'' if named else forge.name}"
                raise Rejected(f"{cause}: {token.name} is for {own.url}", fix=fix, failure="auth")
        fitting = [each.name for each in forge.tokens if each.default_server or not is_default]
        raise Rejected(cause, fix=f"set {' or '.join(fitting)}", failure="auth")


@contextmanager
def plugin_faults(forge: Forge) -> Iterator[None]:
    """Reject an answer that the plugin cannot read, such as the login page of a proxy."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        cause = f"the {forge.name} plugin cannot use an answer ({type(error).__name__}: {error})"
        raise Rejected(cause, fix="check --forge and --forge-url") from error


def _variable(token: TokenVariable, environ: Mapping[str, str]) -> str | None:
    return next((name for name in token.server_variables if environ.get(name, "").strip()), None)


def _named_server(token: TokenVariable, environ: Mapping[str, str]) -> Server | None:
    name = _variable(token, environ)
    return Server.parse(environ[name], name) if name else None


def _own_server(token: TokenVariable, environ: Mapping[str, str]) -> Server | None:
    default = Server.parse(token.default_server, token.name) if token.default_server else None
    return _named_server(token, environ) or default


def _default_servers(forge: Forge) -> list[Server]:
    return list(filter(None, (_own_server(token, {}) for token in forge.tokens)))
