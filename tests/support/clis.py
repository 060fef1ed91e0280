"""The bundled runtimes that have a real CLI to be tested with."""

import json
import struct
import zlib

import pytest

from agentrun.install import discovery
from agentrun.loading.runtimes import load_entry
from agentrun.testing.model_server import ModelServer
from support.harness import KEY

RUNTIMES = {
    runtime.name: runtime for runtime in map(load_entry, discovery.entries(discovery.RUNTIMES))
}
REAL = {name: each for name, each in RUNTIMES.items() if each.version_tried and each.executable}
QUICK_TO_START = {"claude-code", "codex"}


def each_cli(option=None, always=False):
    """Runs a test for each real CLI, or each that supports the option, as `runtime`.

    Unless `always` is set, only the CLIs that start quickly are in the normal suite.
    """
    cases = []
    for name, runtime in REAL.items():
        marks = [pytest.mark.cli(runtime.executable)]
        if not always and name not in QUICK_TO_START:
            marks.append(pytest.mark.interop)
        if option is None or option in runtime.options:
            cases.append(pytest.param(runtime, id=name, marks=marks))
    return pytest.mark.parametrize("runtime", cases)


def in_interop(*values, **options):
    """A case of a parametrized test that only scripts/interop.sh runs."""
    return pytest.param(*values, marks=pytest.mark.interop, **options)


def provider_args(runtime, server):
    """The arguments that make a `ModelServer` the runtime's model service, with the key `KEY`."""
    service = runtime.services[0]
    path = service.base_url.partition("://")[2].partition("/")[2]
    args = ["--base-url", f"{server.url}/{path}", "--env", f"{service.keys[0].variable}={KEY}"]
    return [runtime.name, *args]


def ask(cli, name, steps, *flags, prompt="Go.", **options):
    """Runs a real CLI against a server that plays the steps. Returns the result and server."""
    with ModelServer(steps, key=KEY) as server:
        done = cli.run(*provider_args(RUNTIMES[name], server), *flags, input=prompt, **options)
    return done, server


def sent(server):
    return json.dumps([request.body for request in server.requests], ensure_ascii=False)


def png():
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 32, 32, 8, 2, 0, 0, 0))
    rows = chunk(b"IDAT", zlib.compress((b"\0" + b"\xff\0\0" * 32) * 32))
    return b"\x89PNG\r\n\x1a\n" + header + rows + chunk(b"IEND", b"")
