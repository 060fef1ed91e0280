"""A test that takes `vendor` runs again in a network namespace that has only loopback.

A refresh runs a real CLI outside the sandbox. There it shares that namespace with agentrun and the
mock, so it can reach nothing else.
"""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from logins.vendor import Vendor
from support.harness import loopback_only

_SEALED = "LOGIN_TESTS_ARE_SEALED"


def pytest_pyfunc_call(pyfuncitem):
    if "vendor" not in pyfuncitem.fixturenames or os.environ.get(_SEALED):
        return None
    if sys.platform != "linux":
        pytest.skip("only Linux can keep a refresh from the network")
    again = [sys.executable, "-m", "pytest", pyfuncitem.nodeid, "-q", "-o", "addopts="]
    again += ["--import-mode=importlib", "-p", "no:cacheprovider", "-p", "timeout"]
    again += ["--basetemp", pyfuncitem.funcargs["tmp_path"] / "sealed"]
    env = {
        "PATH": os.environ["PATH"],
        "CI": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        _SEALED: "1",
    }
    root = pyfuncitem.config.rootpath
    done = subprocess.run([*loopback_only(), *again], env=env, cwd=root, capture_output=True)
    if done.returncode or b"1 passed" not in done.stdout:
        pytest.fail((done.stdout + done.stderr).decode(errors="replace"), pytrace=False)
    return True


@pytest.fixture
def vendor(cli):
    """Starts the vendor for an account and a script, and leads the harness's traffic to it."""
    with ExitStack() as stack:

        def start(account, *steps):
            started = stack.enter_context(Vendor(cli.root, account, steps))
            cli.env |= started.env
            return started

        yield start
