"""Setup snapshots with real npm and pip, in each Linux sandbox, as root and as another user."""

import io
import json
import os
import shutil
import sys
import sysconfig
import tarfile

import pytest

from delegation.harness import DelegationHarness, receipt_of, text_of
from support import machine
from support.programs import TOOLS

pytestmark = [
    pytest.mark.interop,
    pytest.mark.sandbox,
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's sandboxes"),
    pytest.mark.parametrize("backend", ["landlock", *(() if machine.LANDLOCK else ["bubblewrap"])]),
    pytest.mark.parametrize("user", ["own", *(["nobody"] if os.geteuid() == 0 else [])]),
]
SOURCE = "def main():\n    print(1)\n"
PYPROJECT = """\
[project]
name = "shop"
version = "1"
scripts = { shop = "shop:main" }
"""


@pytest.fixture
def delegate(cli, backend, user):
    harness = DelegationHarness(cli)

    def run(script, *terms, code=0):
        """Whether the agent and the check got a snapshot, and the check's output."""
        args = harness.args(*harness.agent(script), "--no-proof", "--sandbox-backend", backend)
        prefix = machine.as_nobody(cli.root) if user == "nobody" else ()
        done = cli.run(*args, *terms, prefix=prefix).expect(code)
        (attempt,) = receipt_of(done)["attempts"]
        (check,) = attempt["checks"]
        assert not [each for each in attempt["warnings"] if "setup" in each]
        return attempt["setup"][0]["setup_reused"], check["setup_reused"], text_of(check["log"])

    return run


def package(version):
    files = {f"part{number}.js": "" for number in range(100)}
    files["package.json"] = json.dumps({"name": "dep", "version": version, "bin": "cli.js"})
    files["cli.js"] = f"#!/usr/bin/env node\nconsole.log('dep {version}')\n"
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            (entry := tarfile.TarInfo(f"package/{name}")).size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


@pytest.mark.tool("npm", "node")
def test_npm(cli, delegate):
    manifest = json.dumps({"name": "shop", "dependencies": {"dep": "file:1.tgz"}})
    files = {"package.json": manifest, "1.tgz": package("1.0.0"), "2.tgz": package("2.0.0")}
    cli.repo({**files, ".gitignore": "node_modules\n"})
    npm = "npm install --offline --no-audit --no-package-lock"
    terms = ["--path", os.path.dirname(shutil.which("node")), "--setup", npm]
    terms += ["--setup-key", "package.json", "--check", "node_modules/.bin/dep"]
    spoil = "echo 'console.log(0)' >> node_modules/dep/cli.js; touch new"
    assert delegate(spoil, *terms) == (False, True, "dep 1.0.0\n")
    assert delegate(spoil, *terms) == (True, True, "dep 1.0.0\n")
    upgrade = f"{npm} ./2.tgz; node_modules/.bin/dep | grep 2.0.0"
    assert delegate(upgrade, *terms) == (True, False, "dep 2.0.0\n")


def python_terms(cli, flags):
    cli.repo({"pyproject.toml": PYPROJECT, "shop/__init__.py": SOURCE, ".gitignore": "build\n"})
    python, libraries = sys.executable, sysconfig.get_path("purelib")
    pip = f"PYTHONPATH={libraries} .venv/bin/python -m pip install --no-index --no-build-isolation"
    setup = (
        f"{python} -m venv --without-pip .venv && git describe --always --dirty && {pip} {flags}"
    )
    terms = ["--allow-read", sys.prefix, "--allow-read", sys.base_prefix, "--setup", setup]
    return [*terms, "--setup-key", "pyproject.toml", "--check", "cd .git && ../.venv/bin/shop"]


def test_an_editable_install_imports_the_checkout_that_it_is_in(cli, delegate):
    terms = python_terms(cli, "-e .")
    for number in (22, 333):
        edit = f"sed -i s/1/{number}/ shop/__init__.py; .venv/bin/shop | grep {number}"
        assert delegate(f"{edit}; touch shop/new.py", *terms) == (number != 22, True, f"{number}\n")
    split = "mkdir shop/more; touch shop/more/__init__.py"
    assert delegate(split, *terms) == (True, False, "1\n")


@pytest.mark.skipif(not (TOOLS / "uv/bin/uv").exists(), reason="needs uv")
def test_uv(cli, delegate):
    backend = '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'
    cli.repo({"pyproject.toml": PYPROJECT + backend, "src/shop/__init__.py": SOURCE})
    uv = TOOLS.resolve() / "uv/bin/uv"
    terms = ["--allow-read", uv, "--allow-read", sys.base_prefix, "--setup-key", "pyproject.toml"]
    terms += ["--setup", f"{uv} sync --offline --python {os.path.realpath(sys.executable)}"]
    terms += ["--check", f"{uv} run --offline --quiet shop"]
    assert delegate("sed -i s/1/22/ src/shop/__init__.py", *terms) == (False, True, "22\n")


def test_an_installed_copy_of_the_sources_is_never_checked_in_place_of_the_change(cli, delegate):
    terms = python_terms(cli, ".")
    assert delegate("sed -i s/1/22/ shop/__init__.py", *terms) == (False, False, "22\n")
