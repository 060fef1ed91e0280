"""The bundled runtimes that have a real CLI to be tested with."""

import pytest

from agentrun.plugin import discovery
from agentrun.runner.runtimes import load_entry
from support.lab import KEY

RUNTIMES = {
    runtime.name: runtime for runtime in map(load_entry, discovery.entries(discovery.RUNTIMES))
}
REAL = {name: each for name, each in RUNTIMES.items() if each.version_tried and each.executable}


def each_cli(option=None):
    """Runs a test for each real CLI, or each that supports the option, as `runtime`."""
    return pytest.mark.parametrize(
        "runtime",
        [
            pytest.param(runtime, id=name, marks=pytest.mark.cli(runtime.executable))
            for name, runtime in REAL.items()
            if option is None or option in runtime.options
        ],
    )


def provider_args(runtime, server):
    """The arguments that make a `ModelServer` the runtime's provider, with `KEY` for its key."""
    service = runtime.services[0]
    path = service.base_url.partition("://")[2].partition("/")[2]
    args = ["--base-url", f"{server.url}/{path}", "--env", f"{service.keys[0].variable}={KEY}"]
    return [runtime.name, *args]
