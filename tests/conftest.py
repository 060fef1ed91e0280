"""Markers, the `--fast` option and the `cli` fixture.

A marker names what a test needs. If that is missing, the test is skipped, or fails under CI.
"""

import functools
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support")

from support.harness import CliHarness  # noqa: E402
from support.programs import PATH  # noqa: E402

# nohup and background jobs ignore some signals, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM):
    signal.signal(number, signal.SIG_DFL)
signal.pthread_sigmask(signal.SIG_SETMASK, ())

#: A test with one of these markers needs an installed program or is known to take long.
SLOW_MARKERS = {"cli", "install", "sandbox", "slow", "timeout", "tool"}
#: A test with one of these fixtures starts processes, which takes a good part of a second.
PROCESS_FIXTURES = {"cli", "project"}
SAMPLED_CASES_PER_TEST = 2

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


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="run only the quick tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes over a second, so --fast leaves it out")
    if config.getoption("fast"):
        settings.register_profile("fast", settings.get_profile("quick"), max_examples=10)
        settings.load_profile("fast")


def pytest_collection_modifyitems(config, items):
    """With --fast, keep the tests that run in this process, and a sample of the others.

    The sample is the first such test in each folder. Of a parametrized test, only the first few
    cases are kept.
    """
    if not config.getoption("fast"):
        return
    kept, dropped, sampled_folders, cases = [], [], set(), Counter()
    for item in items:
        slow = any(marker.name in SLOW_MARKERS for marker in item.iter_markers())
        if not slow:
            cases[item.path, item.originalname] += 1
            slow = cases[item.path, item.originalname] > SAMPLED_CASES_PER_TEST
        if not slow and PROCESS_FIXTURES.intersection(item.fixturenames):
            slow = item.path.parent in sampled_folders
            sampled_folders.add(item.path.parent)
        (dropped if slow else kept).append(item)
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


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
