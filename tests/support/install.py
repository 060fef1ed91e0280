"""Builds the wheel and installs it as a user would. For tests with the `install` marker."""

import fcntl
import os
import subprocess
import sys

from support.programs import ROOT


def call(*argv, **options):
    """Run a command in the caller's environment, which has the package index settings."""
    done = subprocess.run(list(map(os.fspath, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def built_wheel(tmp_path_factory):
    """Built once for all the workers of a test run."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "wheel"
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not list(folder.glob("*.whl")):
            call(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, ROOT)
    return next(folder.glob("*.whl"))


def pip_install(venv, *requirements):
    """Install into a new virtual environment. Return the path of its `agentrun`."""
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    call(*pip, "install", "--no-compile", *requirements)
    return str(venv / "bin/agentrun")


def pipx(folder, *args):
    """Run pipx with its home in that folder. Return the path of its `agentrun`."""
    places = {"PIPX_HOME": "home", "PIPX_BIN_DIR": "bin", "PIPX_MAN_DIR": "man"}
    env = os.environ | {name: str(folder / place) for name, place in places.items()}
    call(sys.executable, "-m", "pipx", *args, env=env)
    return str(folder / "bin/agentrun")
