"""Describes each plugin for `agentrun runtimes`. These fields are its JSON output."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import get_args

from agentrun._base.locations import user_home
from agentrun._base.paths import which
from agentrun.doctor.catalog import Plugin, plugins
from agentrun.options.values import OPTIONS
from agentrun.plugin import Option


@dataclass(frozen=True)
class ServiceListing:
    name: str
    protocol: str
    base_url: str
    keys: tuple[str, ...]


@dataclass(frozen=True)
class LoginListing:
    service: str
    #: False if the calls bypass the gateway, so that the agent can read the access token.
    shielded: bool


@dataclass(frozen=True)
class Listing:
    name: str
    aliases: tuple[str, ...]
    source: str
    #: Why the plugin cannot be used. The remaining fields are then empty.
    error: str | None
    executable: str | None = None
    #: Where the executable is on PATH.
    path: str | None = None
    install: str = ""
    verified: bool = False
    version_tried: str | None = None
    #: The optional flags that it supports.
    options: tuple[str, ...] = ()
    #: The model services that it reaches through the gateway.
    services: tuple[ServiceListing, ...] = ()
    #: The protocols in which it can also use any service plugin.
    protocols: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    #: The plans whose login it can use, and the file in which the CLI keeps them.
    logins: tuple[LoginListing, ...] = ()
    login_file: str | None = None
    always_reads_instructions: bool = False
    needs: Mapping[str, str] = field(default_factory=dict)
    caveats: tuple[str, ...] = ()


def listings(environ: Mapping[str, str]) -> list[Listing]:
    return [_listing(plugin, environ) for plugin in plugins()]


def _listing(plugin: Plugin, environ: Mapping[str, str]) -> Listing:
    bare = Listing(plugin.name, plugin.aliases, plugin.source, plugin.error)
    if not (runtime := plugin.runtime):
        return bare
    store = runtime.login
    try:
        plans = [login for login in store.logins() if login.write] if store else []
        logins = tuple(LoginListing(plan.service.name, not plan.direct) for plan in plans)
    except (Exception, SystemExit) as error:
        return replace(bare, error=f"its logins are broken ({error!r}); update or uninstall it")
    services = tuple(
        ServiceListing(s.name, s.protocol, s.base_url, tuple(key.variable for key in s.keys))
        for s in runtime.services
    )
    keys = [*(key for service in services for key in service.keys), *runtime.key_variables]
    return replace(
        bare,
        executable=runtime.executable,
        path=runtime.executable and which(runtime.executable, environ.get("PATH", os.defpath)),
        install=runtime.install,
        verified=bool(runtime.version_tried),
        version_tried=runtime.version_tried,
        options=tuple(OPTIONS[name].flag for name in get_args(Option) if name in runtime.options),
        services=services,
        protocols=tuple(runtime.protocols),
        keys=tuple(dict.fromkeys(keys)),
        logins=logins,
        login_file=store.locate(user_home(environ), environ)[0] if store else None,
        always_reads_instructions=runtime.always_reads_instructions,
        needs=dict(runtime.needs),
        caveats=tuple(runtime.caveats),
    )
