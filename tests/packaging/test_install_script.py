"""install.sh picks the binary for the machine, and installs nothing that it has not checked."""

import functools
import http.server
import os
import subprocess
import threading

import pytest

from agentrun.version import __version__
from support.programs import ROOT

LINUX = f"agentrun-{__version__}-linux-x86_64"


@pytest.fixture
def install(cli, script):
    def run(*args, system="Linux", machine="x86_64", **options):
        cli.program("uname", f'if [ "$1" = -s ]; then echo {system}; else echo {machine}; fi')
        cli.program("sysctl", f"echo {int(system == 'Darwin' and machine != 'x86_64')}")
        return script("install.sh", *args, **options)

    return run


@pytest.fixture
def address(release):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=release)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def installed(folder):
    assert os.listdir(folder) == ["agentrun"]
    return subprocess.check_output([folder / "agentrun"], text=True).split()[-1]


@pytest.mark.parametrize(
    ("system", "machine", "platform"),
    [
        ("Linux", "x86_64", "linux-x86_64"),
        ("Linux", "aarch64", "linux-arm64"),
        ("Darwin", "x86_64", "macos-x86_64"),
        ("Darwin", "arm64", "macos-arm64"),
        ("Darwin", "amd64", "macos-arm64"),  # an Intel shell on Apple silicon
    ],
)
def test_each_machine_gets_its_binary(cli, install, release, system, machine, platform):
    done = install("--from", release, system=system, machine=machine).expect(0)
    assert installed(cli.home / ".local/bin") == platform
    assert f"Add {cli.home}/.local/bin to your PATH" in done.stdout


@pytest.mark.tool("curl")
def test_it_downloads_when_piped_to_a_shell(cli, install, address):
    install("--help").expect(0)
    source = (ROOT / "packaging/install.sh").read_text()
    args = ["-s", "--", "--from", address, "--to", "my tools"]
    cli.run(*args, executable="/bin/sh", input=source).expect(0)
    assert installed(cli.cwd / "my tools") == "linux-x86_64"


def test_sums_as_windows_writes_them_read_the_same(cli, install, release):
    sums = release / "SHA256SUMS"
    lines = [f"{line[:64].upper()} *{line[66:]}\r\n" for line in sums.read_text().splitlines()]
    wanted = [line for line in lines if line.endswith(f"{LINUX}\r\n")]
    sums.write_bytes("".join(wanted).encode("utf-8-sig"))
    install("--from", release, f"--to={cli.cwd}").expect(0)
    assert installed(cli.cwd) == "linux-x86_64"


def test_a_changed_byte_leaves_the_old_binary_and_is_never_run(cli, install, release):
    install("--from", release, "--to", cli.cwd).expect(0)
    with open(release / LINUX, "a") as binary:
        binary.write(f"touch {cli.home}/ran\n")
    done = install("--from", release, "--to", cli.cwd).expect(1)
    assert "does not have the sum" in done.stderr
    assert not (cli.home / "ran").exists()
    assert installed(cli.cwd) == "linux-x86_64"


@pytest.mark.tool("curl")
@pytest.mark.parametrize("missing", [LINUX, "SHA256SUMS"])
def test_a_missing_file_is_named(cli, install, release, address, missing):
    (release / missing).unlink()
    done = install("--from", address, "--to", cli.cwd).expect(1)
    assert f"cannot get {address}{missing}" in done.stderr
    assert os.listdir(cli.cwd) == []


@pytest.mark.parametrize(
    ("args", "options", "cause"),
    [
        ([], {}, "belongs to no release"),
        (["--to"], {}, "--to needs a value"),
        (["--prefix", "x"], {}, "unknown argument --prefix"),
        (["--from", "../release"], {"system": "MINGW64_NT"}, "no binary for MINGW64_NT"),
        (["--from", "../release"], {"machine": "riscv64"}, "no binary for riscv64"),
        (["--from", "../builds/macos-arm64"], {}, "must list one binary for linux-x86_64"),
        (["--from", "../release", "--to", "/dev/null/bin"], {}, "cannot write to /dev/null/bin"),
    ],
)
def test_what_cannot_be_done_gets_one_line(install, release, args, options, cause):
    (line,) = install(*args, **options).expect(1).stderr.splitlines()
    assert cause in line
