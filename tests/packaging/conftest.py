"""The tests in binary/ need a build. packaging/test.sh runs them, and names the file."""

import os
import subprocess

import pytest

from support.programs import ROOT

collect_ignore = [] if "TEST_BINARY" in os.environ else ["binary"]


@pytest.fixture
def script(cli):
    """Runs one of the scripts in packaging/, in the harness."""

    def run(name, *args, **options):
        return cli.run(*args, executable=str(ROOT / "packaging" / name), **options)

    return run


@pytest.fixture
def release(cli, script):
    """A release's files, gathered from four builds whose binaries are stand-ins."""
    version = script("check.sh", "version").expect(0).stdout.strip()
    for platform in ("linux-x86_64", "linux-arm64", "macos-x86_64", "macos-arm64"):
        build, name = cli.folder(f"builds/{platform}"), f"agentrun-{version}-{platform}"
        cli.write(build / name, f"#!/bin/sh\necho agentrun {version} for {platform}\n")
        for other in (f"{name}.cdx.json", "THIRD-PARTY-LICENSES.txt", "a.whl", "a.tar.gz"):
            cli.write(build / other, platform)
        subprocess.run([ROOT / "packaging/release.sh", "sums", build], check=True)
    script("release.sh", "gather", "../builds", "../release", "some-one/agentrun").expect(0)
    return cli.root / "release"
