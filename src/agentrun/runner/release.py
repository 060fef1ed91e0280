"""Rejects a CLI that is older than its adapter supports, without starting it.

The version comes from the metadata of the npm or PyPI package that contains the executable. A CLI
that was installed in another way is asked for it only after a failure, in `compatibility.py`.
"""

import json
import os
import re
from contextlib import suppress

from agentrun.errors import Rejected
from agentrun.plugin import Runtime, text

#: The most folders between an npm package's root and its executable.
_MAX_DEPTH = 3


def reject_old_release(runtime: Runtime, program: str) -> None:
    if problem := too_old(runtime, packaged_version(runtime, program)):
        raise Rejected(problem, failure="incompatible")


def packaged_version(runtime: Runtime, program: str) -> str | None:
    if not runtime.package:
        return None
    real = os.path.realpath(program)
    return _npm_version(real, runtime.package) or _pypi_version(real, runtime.package)


def too_old(runtime: Runtime, version: str | None) -> str | None:
    """Say why this version cannot be used, and the fix. None if it can, or is unknown."""
    # A build from source often has the version 0.0.0.
    if any(found := _numbers(version)) and found < _numbers(runtime.oldest_version):
        return f"{runtime.executable} {version} is too old; {install_advice(runtime)}"
    return None


def install_advice(runtime: Runtime) -> str:
    oldest, tried = runtime.oldest_version, runtime.version_tried
    if oldest and tried and oldest != tried:
        release = f"a release from {oldest} to {tried}"
    else:
        release = f"release {tried or oldest}" if tried or oldest else "a current release"
    return f"install {release}" + (f" (`{runtime.install}`)" if runtime.install else "")


def _numbers(version: str | None) -> tuple[int, ...]:
    """The numbers of a release. A pre-release counts as the release itself."""
    found = re.match(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", version or "")
    return tuple(map(int, found.groups())) if found else ()


def _npm_version(path: str, package: str) -> str | None:
    for _ in range(_MAX_DEPTH):
        path = os.path.dirname(path)
        if path.endswith(f"/node_modules/{package}"):
            with suppress(OSError, ValueError), open(f"{path}/package.json", "rb") as file:
                return text(json.load(file), "version")
    return None


def _pypi_version(path: str, package: str) -> str | None:
    """Find the package in the virtual environment whose `bin` has the executable."""
    root, prefix = os.path.dirname(os.path.dirname(path)), f"{package.replace('-', '_')}-"
    with suppress(OSError):
        for python in os.listdir(f"{root}/lib") if os.path.exists(f"{root}/pyvenv.cfg") else ():
            for name in os.listdir(f"{root}/lib/{python}/site-packages"):
                if name.startswith(prefix) and name.endswith(".dist-info"):
                    return name.removeprefix(prefix).removesuffix(".dist-info")
    return None
