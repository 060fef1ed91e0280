"""Decides which model service a run is meant for: by option, model prefix or the CLI's settings."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from fnmatch import fnmatchcase
from typing import NamedTuple

from agentrun.errors import Rejected, about_option, nearest
from agentrun.gateway.http.address import parse_base_url
from agentrun.options.values import Options
from agentrun.plugin import Runtime, Service, SettingsRequest, UserSettings
from agentrun.runner.auth.cli_settings import CliSettings, read_cli_settings


class Destination(NamedTuple):
    """The user's choice, before a credential has been looked for."""

    runtime: Runtime
    options: Options
    #: The user's variables, with those of the CLI's settings.
    environ: Mapping[str, str]
    #: None if any of the runtime's own services will do.
    named: Service | None
    #: Without a `SERVICE/` prefix.
    model: str | None
    settings: UserSettings
    settings_files: tuple[str, ...]

    @property
    def services(self) -> tuple[Service, ...]:
        return (self.named,) if self.named else self.runtime.services

    def own_url(self, service: Service) -> str | None:
        """The base URL that the user has set for this service, if any."""
        variable = service.base_url_variable or ""
        given = (
            ("--base-url", self.options.base_url),
            (f"the URL of {self.settings.origin}", self.settings.base_url),
            (variable, self.environ.get(variable, "").strip()),
        )
        for what, url in given:
            if url:
                with about_option("base_url") if self.options.base_url else nullcontext():
                    parse_base_url(url, what, service.base_url)
                return url.rstrip("/")
        return None

    def base_url(self, service: Service) -> str:
        if not (url := self.own_url(service)) and service.needs_url:
            variable = f" or set {service.base_url_variable}" if service.base_url_variable else ""
            cause = f"the model service {service.name} has no address"
            raise Rejected(cause, fix=f"pass --base-url URL{variable}", failure="incompatible")
        return url or service.base_url.rstrip("/")


def choose_destination(
    runtime: Runtime, options: Options, environ: Mapping[str, str]
) -> Destination:
    name, model = _split(runtime, options)
    request = SettingsRequest(environ, {}, name, model)
    found = (
        _for_script(runtime, request) if options.script else _settings(runtime, options, request)
    )
    settings = found.values
    chosen = settings.service or name
    by = "--service" if options.service else f"--model {options.model}" if name else settings.origin
    outer = {**environ, **settings.variables} if settings.variables else environ
    destination = Destination(runtime, options, outer, None, model, settings, found.files)
    if not chosen and (prefix := _unambiguous_prefix(destination)):
        return choose_destination(runtime, options.replace(service=prefix), environ)
    if model is None and settings.model:
        model = _checked_model(settings.model)
    if chosen and isinstance(chosen, str):
        option = "service" if options.service else "model" if name else None
        chosen = _find(runtime, chosen, model, by, option)
    return destination._replace(named=chosen or None, model=model)


def _split(runtime: Runtime, options: Options) -> tuple[str | None, str | None]:
    """The service and the model that the options name. A model's own name may contain `/`."""
    name, model = options.service, options.model
    prefix, slash, rest = (model or "").partition("/")
    if slash and (prefix == name if name else runtime.prefixed_models):
        if not rest:
            cause, fix = f"--model {model} names no model", "write SERVICE/MODEL"
            raise Rejected(cause, fix=fix, failure="incompatible", option="model")
        name, model = prefix, rest
    return name, None if model == "auto" else model


def _settings(runtime: Runtime, options: Options, request: SettingsRequest) -> CliSettings:
    """The CLI's settings, except what belongs to another server than the options name."""
    own = [service.name for service in runtime.services]
    # The files may choose a cloud's account, which a URL for that cloud does not replace.
    files = not options.base_url or options.service not in (None, *own)
    found = read_cli_settings(runtime, request, files=files)
    settings, service = found.values, found.values.service
    meant = service.name if isinstance(service, Service) else service
    if request.service:
        applies = request.service in ([meant] if meant else own)
    else:
        applies = not (options.base_url and meant)
    if applies:
        return found
    # Model names in variables fit any server, unless they were set for another service.
    kept = UserSettings() if meant else read_cli_settings(runtime, request, files=False).values
    values = UserSettings(
        variables=settings.variables,
        model=kept.model,
        passed=kept.passed,
        withheld=(*settings.withheld, settings.header_variable or ""),
    )
    return CliSettings(values, found.files if values.variables else ())


def _for_script(runtime: Runtime, request: SettingsRequest) -> CliSettings:
    """The scripted model needs the settings only for the protocol of a service that they define."""
    if not request.service or request.service in (each.name for each in runtime.services):
        return CliSettings()
    service = read_cli_settings(runtime, request, files=True).values.service
    return CliSettings(UserSettings(service=service if isinstance(service, Service) else None))


def _unambiguous_prefix(destination: Destination) -> str | None:
    """For a CLI with plain model names, a service in the prefix. A proxy gets the whole name."""
    runtime, (prefix, slash, _) = destination.runtime, (destination.model or "").partition("/")
    if not (slash and runtime.protocols) or destination.options.script:
        return None
    if any(map(destination.own_url, runtime.services)):
        return None
    from agentrun.loading.services import service_names

    return prefix if prefix in service_names() else None


def _checked_model(model: str) -> str:
    if not model.isprintable() or model.startswith("-"):
        cause = f"the model {model!r:.60} in the CLI's variables or settings is not a name"
        raise Rejected(cause, fix="change it, or pass --model", failure="incompatible")
    return model


def _find(runtime: Runtime, name: str, model: str | None, by: str, option: str | None) -> Service:
    """The runtime's own service of this name, or else a plugin's."""
    own = {service.name: service for service in runtime.services}
    if name not in own and runtime.login:
        own = {each.service.name: each.service for each in runtime.login.logins()} | own
    if name in own:
        return own[name]
    from agentrun.loading.services import load_service, service_names

    installed = service_names() if runtime.protocols else []
    if name not in installed:
        known = sorted({*own, *installed})
        cause = f"{by}: {runtime.name} has no model service {name!r}{nearest(name, known)}"
        form = "write SERVICE/MODEL with" if option == "model" else "pass --service with"
        fix = f"{form} one of: {', '.join(known)}"
        raise Rejected(cause, fix=fix, failure="incompatible", option=option)
    apis = load_service(name)
    if api := best_api(runtime, apis, model):
        return api
    cause = f"{by}: {name} speaks {' and '.join(each.protocol for each in apis)}"
    cause += f", but {runtime.name} speaks {' and '.join(runtime.protocols)}"
    fix = "choose another runtime or service"
    raise Rejected(cause, fix=fix, failure="incompatible", option=option)


def best_api(runtime: Runtime, apis: Sequence[Service], model: str | None) -> Service | None:
    """Of the APIs that the CLI speaks, the one for this model, or else a general one."""
    spoken = [api for protocol in runtime.protocols for api in apis if api.protocol == protocol]
    name = (model or "").lower()
    matching = [api for api in spoken if any(fnmatchcase(name, glob) for glob in api.models)]
    return next(iter(matching or [api for api in spoken if not api.models] or spoken), None)


def sibling_apis(runtime: Runtime, service: Service) -> tuple[Service, ...]:
    """The service's other APIs on the same host. A CLI may choose one for each model."""
    if len(runtime.protocols) < 2 or service.connect or service.needs_url:
        return ()
    from agentrun.loading.services import load_service, service_names

    apis = load_service(service.name) if service.name in service_names() else ()
    host = parse_base_url(service.base_url).authority
    return tuple(
        api
        for api in (apis if service in apis else ())
        if api.protocol in runtime.protocols and api.protocol != service.protocol
        if parse_base_url(api.base_url).authority == host and not api.connect
    )
