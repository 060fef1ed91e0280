import functools
import os
import shutil
import subprocess

import pytest

BINARY = os.environ.get("TEST_BINARY", "")
PROBE = "agentrun_probe-1.0.dist-info"


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    subprocess.run([BINARY, "--version"], env={"XDG_CACHE_HOME": str(folder)}, check=True)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def cold(cli):
    """The harness, with the binary as its agentrun, which has yet to unpack itself."""
    cli.start = functools.partial(cli.start, executable=BINARY)
    yield cli
    for program in list(cli.root.rglob("agentrun-frozen")):  # pytest would keep 70 MB a test
        shutil.rmtree(program.parent)


@pytest.fixture
def warm(cold, cache):
    """The same, already unpacked."""
    cold.env["XDG_CACHE_HOME"] = str(cache)
    return cold


@pytest.fixture
def probe(cli):
    """Makes a plugin of the source, so that a run of `probing` runs it in the binary's Python."""

    def make(source, folder="plugins"):
        cli.write(f"{folder}/{PROBE}/entry_points.txt", "[agentrun.runtimes]\nprobing = probing\n")
        # agentrun keeps what a plugin prints off its own stdout.
        program = f"import os, sys\nsys.stdout = sys.__stdout__\n{source}\n"
        return cli.write(f"{folder}/probing.py", f"{program}sys.stdout.flush()\nos._exit(0)").parent

    return make
