"""The Linux binary needs nothing of the system that it runs on."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from agentrun.version import __version__

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="a Mac has one kind of root"),
    pytest.mark.sandbox,
]


@pytest.fixture
def inside(cli):
    """Runs the binary on a root that holds nothing else: no /proc, /dev, /etc or /tmp."""
    root = cli.folder("root")
    shutil.copy(os.environ["TEST_BINARY"], root / "agentrun")

    def run(*args, mounts=(), **env):
        prefix = ["bwrap", "--unshare-all", "--bind", root, "/", "--chdir", "/", *mounts]
        env = {"HOME": "/home/user", "TMPDIR": None, "LANG": None, **env}
        return cli.run(*args, prefix=prefix, executable="/agentrun", env=env).expect(0).stdout

    return run


def test_it_starts_on_an_empty_root(inside):
    assert inside("--version") == f"agentrun {__version__}\n"
    assert "claude-code" in inside("runtimes")
    work = inside("work", "create", "Grüße, 世界").strip()
    assert "Grüße, 世界" in inside("work", "show", work)


def test_it_starts_on_a_root_whose_c_library_is_musl(cli, inside):
    (musl,) = Path("/lib").glob("ld-musl-*.so.1")
    for name in (musl.name, "libc.so", "libc.so.6", "libm.so.6"):  # as Alpine's gcompat has them
        shutil.copy(musl, cli.folder("root/lib") / name)
    mounts = ["--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/tmp"]
    assert inside("--version", mounts=mounts, HOME=None) == f"agentrun {__version__}\n"


def test_on_an_empty_root_it_has_certificate_authorities_and_resolves_names(cli, inside, probe):
    source = """
import socket
from agentrun.network.certificates import tls_context
print(tls_context({}).cert_store_stats()["x509_ca"], socket.gethostbyname("model.test"))
"""
    probe(source, "root/plugins")
    cli.write("root/etc/hosts", "127.0.0.9 model.test\n")
    authorities, address = inside(
        "probing", "--prompt=Go.", AGENTRUN_PLUGIN_PATH="/plugins"
    ).split()
    assert int(authorities) > 50
    assert address == "127.0.0.9"
