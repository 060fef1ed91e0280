"""Markers for what a test needs. Where that is missing the test skips, and under CI it fails."""

import functools
import os
import shutil
import signal
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support")

from support.harness import CliHarness  # noqa: E402
from support.programs import PATH  # noqa: E402

# A background job ignores SIGINT, and the programs that the tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "fuzz", settings.get_profile("quick"), derandomize=False, max_examples=20_000
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@functools.cache
def sandbox_works():
    if sys.platform == "darwin":
        probe = ["/usr/bin/sandbox-exec", "-p", "(version 1)(allow default)", "true"]
    else:
        probe = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return shutil.which(probe[0]) and subprocess.run(probe, capture_output=True).returncode == 0


def pytest_runtest_setup(item):
    clis = [name for marker in item.iter_markers("cli") for name in marker.args]
    tools = [name for marker in item.iter_markers("tool") for name in marker.args]
    missing = [name for name in clis + tools if not shutil.which(name, path=PATH)]
    if (clis or item.get_closest_marker("sandbox")) and not sandbox_works():
        missing.append("a working sandbox")
    if item.get_closest_marker("install") and not os.environ.get("CI"):
        missing.append("CI=1, since it installs packages")
    if missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"needs {', '.join(missing)}; scripts/test.sh sets that up"
        )


@pytest.fixture
def cli(request, tmp_path):
    real_clis = bool(request.node.get_closest_marker("cli"))
    sandbox = real_clis or bool(request.node.get_closest_marker("sandbox"))
    cli = CliHarness(tmp_path, sandbox=sandbox, real_clis=real_clis)
    yield cli
    cli.close()
