"""Describes how an agent reaches its model, with the helpers that keys and logins share."""

import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import field
from typing import TYPE_CHECKING

from agentrun._base.valueclass import valueclass
from agentrun.errors import Rejected
from agentrun.gateway.http.address import parse_base_url
from agentrun.gateway.spec import Credential, GatewaySpec, KeyCommand, Limits, inside_url
from agentrun.options.values import OPTIONS, Options
from agentrun.plugin import Endpoint, Key, Limit, Runtime, Service
from agentrun.sandbox import policy

if TYPE_CHECKING:
    from agentrun.events import AuthSummary
    from agentrun.gateway.scripted.script import Script
    from agentrun.plugin.backend import Backend
    from agentrun.runner.auth.logins.lookup import FoundLogin


@valueclass()
class GatewayRoute:
    """Where the gateway sends model calls, and with which credential."""

    service: Service
    key: Key
    base_url: str
    secret: str = field(repr=False)
    script: "Script | None" = None
    placeholder: str = field(default_factory=lambda: f"agentrun-{os.urandom(16).hex()}")
    key_command: KeyCommand | None = None
    backend: "Backend | None" = None
    siblings: tuple[Service, ...] = ()
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    query: Mapping[str, str] = field(default_factory=dict, repr=False)

    async def credential(self) -> Credential:
        return Credential(self.key.header, self.key.prefix if self.secret else "", self.secret)

    def endpoint(self, port: int) -> Endpoint:
        return Endpoint(
            service=self.service,
            base_url=inside_url(self.service, port),
            placeholder=self.placeholder,
            key=self.key,
            upstream="" if self.script else self.base_url,
        )


@valueclass(kw_only=True)
class ModelAccess:
    #: `key`, `login`, `script`, or `none` where agentrun knows of no credential.
    source: str
    #: Without a `SERVICE/` prefix. None leaves the choice to the CLI.
    model: str | None
    #: None when the CLI reaches its model by itself: through `hosts`, with the variables `env`.
    route: GatewayRoute | None = None
    hosts: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    #: Values that no output may show, and that the agent gets only through `env`.
    secrets: tuple[str, ...] = field(default=(), repr=False)
    #: The variable or file that contains the key or login.
    origin: str | None = None
    #: Both are set when `source` is `login`. A direct login's calls go to this service's base URL.
    login: "FoundLogin | None" = None
    signed_in_at: Service | None = None
    #: The files that contain the credential.
    files: tuple[str, ...] = ()
    #: More paths, and variables, that are kept out of the sandbox.
    denied: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    model_settings: Mapping[str, object] = field(default_factory=dict)
    #: The CLI's settings files that took effect, and the variables that they set.
    settings_files: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    #: Gets the secrets that appear in mid-run.
    on_secrets: Callable[[Iterable[str]], None] = lambda _: None
    #: The limits that the adapter enforces, because there is no gateway.
    limits: Mapping[Limit, float] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    @property
    def service(self) -> Service | None:
        return self.route.service if self.route else self.signed_in_at

    @property
    def host(self) -> str | None:
        """Where model calls go. None for the scripted model, or if only the CLI knows."""
        target = self.route or self.signed_in_at
        if not target or self.source == "script":
            return None
        return parse_base_url(target.base_url).authority

    def describe(self) -> str:
        """Where calls go and with which credential, for people."""
        if self.source == "script":
            return "the scripted model"
        place = f"{self.service.name} at {self.host}" if self.service else "the CLI's own choice"
        origin = f" from {self.origin}" if self.origin else ""
        credential = "no credential" if self.source == "none" else f"a {self.source}{origin}"
        return f"{place}, with {credential}"

    def summary(self, shielded: bool) -> "AuthSummary":
        from agentrun.events import AuthSummary

        name = self.service.name if self.service else None
        return AuthSummary(self.source, shielded, name, self.host, self.origin)

    def shielded(self, sandbox: policy.Policy) -> bool:
        """Whether the agent cannot read the credential. A refresh would undo a mask on one file."""
        closed = (policy.Access.HIDDEN, policy.Access.DENIED)
        folders = map(os.path.dirname, self.files)
        return self.route is not None and all(sandbox.access(each) in closed for each in folders)

    def reached(self, limit: Limit) -> str | None:
        value, flag = self.limits.get(limit), OPTIONS[limit].flag
        return f"reached {flag} {value:.15g}; raise it to go further" if value else None

    def spec(
        self,
        runtime: Runtime,
        options: Options,
        environ: Mapping[str, str],
        credential: Callable[[], Awaitable[Credential]] | None = None,
    ) -> GatewaySpec | None:
        """Configure the gateway. `credential` overrides the route's, for a token that changes."""
        if self.route is None:
            return None
        return GatewaySpec(
            service=self.route.service,
            base_url=self.route.base_url,
            placeholder=self.route.placeholder,
            credential=credential or self.route.credential,
            key_command=self.route.key_command,
            backend=self.route.backend,
            siblings=self.route.siblings,
            headers=self.route.headers,
            query=self.route.query,
            secrets=self.secrets,
            on_secrets=self.on_secrets,
            script=self.route.script,
            model=self.model,
            limits=Limits(
                max_turns=options.max_turns,
                max_tokens=options.max_tokens,
                max_cost=options.max_cost,
                prices=options.price,
            ),
            expect_models=options.expect_model,
            retry_for_s=options.retry_for,
            stall_s=options.stall_timeout,
            subagent_headers=runtime.subagent_headers,
            web_tools=options.network == "full",
            environ={**environ, **self.variables},
        )


def check_is_key(runtime: Runtime, service: Service, secret: str, origin: str) -> None:
    if service.login_prefix and secret.startswith(service.login_prefix):
        variable = runtime.login and runtime.login.token_variable
        cause = f"{origin} contains a login token, which must not pass through the gateway"
        fix = f"move it to {variable}" if variable else "set an API key"
        raise Rejected(cause, fix=fix, failure="auth")
