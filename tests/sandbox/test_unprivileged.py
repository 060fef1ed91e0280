"""Where the tests run as root, this runs each real CLI as another user too."""

import os
import sys

import pytest

from agentrun.testing.model_server import ModelServer
from support.clis import each_cli, provider_args
from support.harness import KEY
from support.machine import NOBODY, as_nobody

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0, reason="all the other tests ran unprivileged"
)


@each_cli()
def test_a_command_and_an_edit_as_an_unprivileged_user(cli, runtime):
    cli.write(cli.home / ".ssh/id", "secret")
    command = f"(id -u; cat {cli.home}/.ssh/id; touch {cli.home}/x) > out.txt"
    steps = [{"run": command}, {"write": "edit.txt", "content": "edited\n"}, {"say": "Done."}]
    with ModelServer(steps, key=KEY) as server:
        args = [*provider_args(runtime, server), "--allow-read", cli.root, "--prompt", "Go."]
        done = cli.run(*args, prefix=as_nobody(cli.root)).expect(0)
    assert (cli.cwd / "out.txt").read_text() == f"{NOBODY}\n" and not (cli.home / "x").exists()
    assert (cli.cwd / "edit.txt").read_text() == "edited\n" and len(done.of("tool")) == 2
    assert done.end["usage"]["output_tokens"] == server.served.output_tokens
    cli.expect_nothing_left()
