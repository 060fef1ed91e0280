"""Where the tests run as root, this runs each real CLI as another user too."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from agentrun.testing.model_server import ModelServer
from support.clis import each_cli, provider_args
from support.harness import KEY
from support.programs import ROOT

NOBODY = 65534

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0, reason="all the other tests ran unprivileged"
)


def as_nobody(cli):
    """Run as `nobody`. Root's private folders are replaced by only the parts that it needs."""
    for path in (cli.root, *cli.root.rglob("*")):
        os.lchown(path, NOBODY, NOBODY)
    needed = [Path(os.path.realpath(path)) for path in (sys.base_prefix, ROOT, cli.root)]
    closed = {up for path in needed for up in path.parents if not up.stat().st_mode & 0o001}
    mounts = [word for path in sorted(closed) for word in ("--tmpfs", path)]
    for path in needed:
        mounts += [word for up in reversed(path.parents) for word in ("--dir", up)]
        mounts += ["--bind", path, path]
    user = [shutil.which("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return [shutil.which("bwrap"), "--dev-bind", "/", "/", *map(str, mounts), *user]


@each_cli()
def test_a_command_and_an_edit_as_an_unprivileged_user(cli, runtime):
    cli.write(cli.home / ".ssh/id", "secret")
    command = f"(id -u; cat {cli.home}/.ssh/id; touch {cli.home}/x) > out.txt"
    steps = [{"run": command}, {"write": "edit.txt", "content": "edited\n"}, {"say": "Done."}]
    with ModelServer(steps, key=KEY) as server:
        args = [*provider_args(runtime, server), "--allow-read", cli.root, "--prompt", "Go."]
        done = cli.run(*args, prefix=as_nobody(cli)).expect(0)
    assert (cli.cwd / "out.txt").read_text() == f"{NOBODY}\n" and not (cli.home / "x").exists()
    assert (cli.cwd / "edit.txt").read_text() == "edited\n" and len(done.of("tool")) == 2
    assert done.end["usage"]["output_tokens"] == server.served.output_tokens
    cli.expect_nothing_left()
