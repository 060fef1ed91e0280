import contextlib

import pytest

from support.servers import TcpServer, WebServer


@pytest.fixture
def start():
    """Enters a server, proxy or socket until the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def web(start):
    return start(WebServer())


@pytest.fixture
def echo(start):
    return start(TcpServer())
