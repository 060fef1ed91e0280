"""git with a real sshd. It is `git.test` to the parent proxy through which agentrun connects."""

import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from support.harness import loopback_only, wait_for
from support.programs import PATH
from support.servers import CorporateProxy, TcpServer

pytestmark = [pytest.mark.sandbox, pytest.mark.tool("ssh", "sshd")]

PUSH = "cd clone && git commit -qm More --allow-empty && git push -q origin HEAD:more"


class GitHost:
    def __init__(self, cli, back_end, cleanup):
        self.cli, self.back_end = cli, back_end
        self.repo = cli.repo(cwd=cli.folder("server/repo"))
        self.key = new_key(cli.folder("home/.ssh") / "id_ed25519")
        self.host_key = new_key(cli.root / "server/host")
        settings = {"HostKey": self.host_key, "AuthorizedKeysFile": f"{self.key}.pub"}
        settings |= {"StrictModes": "no", "PermitUserRC": "no", "PasswordAuthentication": "no"}
        config = cli.write("server/config", "".join(f"{k} {v}\n" for k, v in settings.items()))
        # Its only account is in a namespace of its own, so nobody can log in as the real user.
        accounts = cli.write("server/passwd", f"git:x:1000:1000::{cli.root}/server:/bin/sh\n")
        argv = [*loopback_only(), "--unshare-user", "--uid", "1000", "--gid", "1000"]
        argv += ["--ro-bind", accounts, "/etc/passwd"]
        argv += [os.path.realpath(shutil.which("sshd", path=PATH)), "-i", "-e", "-f", config]

        def serve(sock):
            sock.settimeout(None)
            subprocess.run(argv, stdin=sock, stdout=sock, env={})

        self.server = cleanup.enter_context(TcpServer(serve))
        self.proxy = cleanup.enter_context(CorporateProxy({"git.test:22": self.server.port}))
        self.clone = f"git clone -q git@git.test:{self.repo} clone"

    def sh(self, command, *options, host="git.test:22", env=None):
        env = {"HTTPS_PROXY": f"http://127.0.0.1:{self.proxy.port}", **(env or {})}
        options = ("--sandbox-backend", self.back_end, "--allow-host", host, *options)
        return self.cli.sh(command, *options, env=env)

    def know(self, key, *more):
        public = key.with_suffix(".pub").read_text()
        return self.cli.write("home/.ssh/known_hosts", "".join(f"{n} {public}" for n in more))


def new_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path


@pytest.fixture(params=["bubblewrap", "landlock"])
def host(cli, request):
    with ExitStack() as cleanup:
        yield GitHost(cli, request.param, cleanup)


def test_clone_and_push_with_a_key_that_is_allowed(host):
    host.sh(f"{host.clone} && {PUSH}", "--allow-read", host.key).expect(0)
    assert host.cli.git("log", "-1", "--format=%s", "more", cwd=host.repo) == "More\n"
    host.cli.expect_nothing_left()


def test_no_key_is_readable_by_default(host):
    assert "Permission denied (publickey" in host.sh(host.clone).expect(128).stderr


def test_an_ssh_agent_signs_and_the_key_stays_outside(host):
    socket = host.cli.folder("agent") / "s"
    agent = host.cli.start("-D", "-a", "s", executable="ssh-agent", cwd=socket.parent)
    wait_for(socket.exists, "the ssh agent")
    env = {"SSH_AUTH_SOCK": socket}
    host.cli.run(host.key, executable="ssh-add", env=env).expect(0)
    options = ("--env", "SSH_AUTH_SOCK", "--allow-read", socket)
    host.sh(f"{host.clone} && ! cat {host.key}", *options, env=env).expect(0)
    agent.terminate()


def test_the_user_s_own_ssh_command_and_config_apply(host):
    key = host.key.rename(host.key.with_name("deploy"))
    config = "Host work\n  HostName git.test\n  ControlMaster auto\n  ControlPath ~/.ssh/%C\n"
    host.cli.write("home/.ssh/config", config)
    options = ("--allow-read", key.parent, "--env", f"GIT_SSH_COMMAND=ssh -i {key}")
    host.sh(host.clone.replace("git.test", "work"), *options).expect(0)
    assert (host.cli.cwd / "clone/README").exists()


def test_a_port_that_is_not_allowed_is_refused_with_the_fix(host):
    done = host.sh(host.clone, "--allow-read", host.key, host="git.test").expect(128)
    assert "add --allow-host git.test:22" in done.stderr and not host.server.connections


@pytest.mark.parametrize("hashed", [False, True])
def test_the_user_s_known_host_keys_are_checked(host, hashed):
    def clone_knowing(key):
        known = host.know(key, "git.test", "private.test")
        if hashed:
            subprocess.run(["ssh-keygen", "-H", "-f", known], check=True, capture_output=True)
        return host.sh(f"{host.clone} && ! grep -r private.test ~", "--allow-read", host.key)

    assert "HOST IDENTIFICATION HAS CHANGED" in clone_knowing(host.key).expect(128).stderr
    assert clone_knowing(host.host_key).expect(0).stderr == ""


def test_a_server_on_this_machine(host):
    place = f"localhost:{host.server.port}"
    clone = f"git clone -q ssh://git@{place}{host.repo} clone"
    host.sh(f"{clone} && {PUSH}", "--allow-read", host.key, host=place).expect(0)
