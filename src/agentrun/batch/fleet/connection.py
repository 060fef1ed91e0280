"""Connects to Temporal. TLS and the API key come from Temporal's own variables and profile file."""

import asyncio
import os
import re
from datetime import timedelta
from typing import NamedTuple

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfigProfile
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter
from temporalio.service import RPCError, RPCStatusCode

from agentrun._base.locations import config_dir, user_home
from agentrun._base.sanitize import one_line
from agentrun.errors import Rejected
from agentrun.network.hosts import is_loopback
from agentrun.redact import Redactor

_CONNECT_TIMEOUT_S = 20.0
_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?")
_PORT = 7233


class TemporalServer(NamedTuple):
    address: str
    namespace: str | None
    task_queue: str

    @property
    def is_local(self) -> bool:
        return is_loopback(self.address.rpartition(":")[0].strip("[]"))


def checked_address(address: str) -> str:
    """Normalise to HOST:PORT. Errors omit the address, since it may contain a secret."""
    if not (found := _ADDRESS.fullmatch(address.strip())) or int(found[2] or 1) > 65535:
        raise Rejected("--temporal takes HOST or HOST:PORT, with no scheme", option="temporal")
    return f"{found[1]}:{found[2] or _PORT}"


async def connect(server: TemporalServer) -> Client:
    try:
        settings = ClientConfigProfile.load().to_client_connect_config()
    except (OSError, RuntimeError, ValueError) as error:
        # The rest of a parser's message quotes the line, which may contain the API key.
        cause = one_line(str(error).partition("\n")[0])
        raise Rejected(f"Temporal's settings cannot be read: {cause}") from None
    namespace = server.namespace or settings.get("namespace") or "default"
    settings |= {"target_host": server.address, "namespace": namespace}
    quiet = TelemetryConfig(logging=LoggingConfig(TelemetryFilter("ERROR", "ERROR")))
    try:
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            client = await Client.connect(**settings, runtime=Runtime(telemetry=quiet))
            await client.workflow_service.describe_namespace(
                DescribeNamespaceRequest(namespace=namespace),
                timeout=timedelta(seconds=_CONNECT_TIMEOUT_S),
            )
    except (RPCError, RuntimeError, ValueError, TimeoutError) as error:
        if isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND:
            raise Rejected(
                f"Temporal at {server.address} has no namespace {namespace!r}; "
                "create it, or name another with --namespace"
            ) from None
        cause = Redactor([settings.get("api_key") or ""]).text(_root_cause(str(error)))
        raise Rejected(
            f"cannot connect to Temporal at {server.address}: {cause}; check the address, "
            "TEMPORAL_TLS and TEMPORAL_API_KEY"
        ) from None
    return client


def secret_files() -> list[str]:
    """The files that may contain Temporal credentials. With those, an agent could submit tasks."""
    support = os.path.join(user_home(os.environ), "Library/Application Support")
    folders = (os.path.dirname(config_dir(os.environ)), support)
    paths = [os.path.join(folder, "temporalio") for folder in folders]
    paths.append(os.environ.get("TEMPORAL_CONFIG_FILE", ""))
    if (tls := ClientConfigProfile.load().tls) and isinstance(tls.client_private_key, os.PathLike):
        paths.append(os.fspath(tls.client_private_key))
    return [os.path.abspath(path) for path in paths if path and os.path.exists(path)]


def _root_cause(text: str) -> str:
    """Extract the innermost cause from a client error, which prints as nested Rust values."""
    found = re.findall(r'message: "([^"]+)"|(InvalidCertificate\(\w+|AlertReceived\(\w+)', text)
    return one_line("".join(found[-1]).replace("(", ": ") if found else text)[:200] or "no answer"
