"""A test that takes `vendor` runs again in a network namespace that has only loopback.

Every test that loads a cloud's SDK takes it. The SDKs' metadata look-ups are off, or go to it.
"""

from contextlib import ExitStack

import pytest

from clouds.server import Cloud
from logins.conftest import pytest_pyfunc_call  # noqa: F401


@pytest.fixture
def vendor(cli, monkeypatch):
    """Starts the clouds with a script, and leads all traffic of agentrun and this process there."""
    with ExitStack() as stack:

        def start(*steps):
            cloud = stack.enter_context(Cloud(cli.folder("cloud"), steps))
            cli.env |= cloud.env
            for name, value in {**cloud.env, "HOME": str(cli.home)}.items():
                monkeypatch.setenv(name, value)
            return cloud

        yield start
