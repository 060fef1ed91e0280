"""The sandbox tests and the acceptance suite under Landlock, with namespaces forbidden."""

import os
import subprocess
import sys

import pytest

from support.clis import each_cli
from support.harness import loopback_only
from support.machine import as_nobody
from support.programs import AGENTRUN, PATH, ROOT
from support.restricted import without

SANDBOX_TESTS = ("tests/sandbox", "tests/network/test_in_the_sandbox.py")

pytestmark = [
    pytest.mark.timeout(3600),
    pytest.mark.parametrize("abi", ["newest", "abi4"]),
    pytest.mark.parametrize("user", ["root", "nobody"]),
]


def run(argv, user, folder, **variables):
    assert os.geteuid() == 0, "run this as root, which also runs it as another user"
    prefix = [*loopback_only(), *(as_nobody(folder) if user == "nobody" else [])]
    env = {"PATH": PATH, "HOME": str(folder), "LANG": "C.UTF-8", "CI": "1", **variables}
    done = subprocess.run([*prefix, *argv], cwd=ROOT, env=env, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    assert done.returncode == 0


def test_the_sandbox_tests(tmp_path, user, abi):
    machine = "no-namespaces,abi4" if abi == "abi4" else "no-namespaces"
    argv = [sys.executable, "-m", "pytest", "-q", "-n0", "-p", "no:cacheprovider", "-m", ""]
    argv += [f"--basetemp={tmp_path}/t", *SANDBOX_TESTS]
    run(argv, user, tmp_path, TEST_MACHINE=machine, TEST_AGENTRUN=AGENTRUN)


@each_cli()
def test_the_acceptance_suite(tmp_path, runtime, user, abi):
    argv = [*without("namespaces"), sys.executable, "scripts/accept", "--agentrun", AGENTRUN]
    argv += ["--runtimes", runtime.name, "--out", tmp_path / "out", "--sandbox-backend=landlock"]
    run([*argv, *["--landlock-abi", "4"] * (abi == "abi4")], user, tmp_path)
