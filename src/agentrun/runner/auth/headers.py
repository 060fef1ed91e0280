"""Collects the headers that the gateway adds to each model call."""

import re
from collections.abc import Iterator, Mapping

from agentrun.errors import Rejected
from agentrun.options.declarations.model import split_header
from agentrun.plugin import Service
from agentrun.runner.auth.destination import Destination

_CREDENTIAL = "auth|key|token|secret|passw|cookie|signature|credential|jwt"


def added_headers(destination: Destination, service: Service) -> dict[str, str]:
    """By lower-case name. --header overrides the CLI's settings, and those the service's."""
    environ, settings = destination.environ, destination.settings
    source = settings.header_variable or settings.origin
    given = [(each, name, environ.get(each, "")) for each, name in service.header_variables]
    given = [header for header in given if header[2].strip()]
    given += ((source, name, value) for name, value in settings.headers.items())
    headers: dict[str, str] = {}
    for origin, name, value in given:
        try:
            headers.update([split_header(f"{name}: {value}")])
        except ValueError as expected:
            raise Rejected(f"{origin} takes {expected}", failure="incompatible") from None
    return headers | dict(map(split_header, destination.options.header))


def credentials_in(values: Mapping[str, str]) -> Iterator[str]:
    """The values whose names suggest a credential. Others, such as a team, may occur in code."""
    for name, value in values.items():
        if re.search(_CREDENTIAL, name, re.IGNORECASE):
            yield re.sub(r"(?i)^(bearer|basic|token) +", "", value)
