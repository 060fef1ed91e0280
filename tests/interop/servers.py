"""Starts a real server that scripts/interop.sh has installed."""

import os
import socket
import subprocess
from contextlib import contextmanager
from http.client import HTTPConnection

from support.harness import wait_for
from support.programs import TOOLS

INSTALLED = TOOLS / "interop"


@contextmanager
def real_server(folder, argv, health, env=None):
    """Yield the server's port once `health` answers. It gets `folder` as its HOME."""
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], "a real server may have only loopback; run scripts/interop.sh"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = folder / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*argv, "--host", "127.0.0.1", "--port", str(port)],
            cwd=folder,
            env={"HOME": str(folder), "PATH": os.defpath, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )

    def is_ready():
        assert process.poll() is None, log.read_text()[-3000:]
        try:
            return get(port, health)[0] == 200
        except ConnectionError:
            return False

    with process:
        try:
            wait_for(is_ready, argv[0], seconds=500)
            yield port
        finally:
            process.kill()


def get(port, path):
    """The status and the text of the answer."""
    connection = HTTPConnection("127.0.0.1", port)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()
