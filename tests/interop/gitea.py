"""Starts a real, private Gitea over TLS, with a user `me`."""

import shutil
import socket
import subprocess
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import trustme

from support.harness import wait_for
from support.programs import PATH

NAMES = ("localhost", "git.test")
SETTINGS = """\
RUN_MODE = prod
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
PROTOCOL = https
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = https://{host}/
CERT_FILE = {folder}/server.pem
KEY_FILE = {folder}/server.pem
ENABLE_GZIP = true
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[service]
REQUIRE_SIGNIN_VIEW = true
[cron.update_checker]
ENABLED = false
"""


@dataclass
class Gitea:
    #: The name in its own links.
    host: str
    port: int
    token: str
    ca: Path
    #: Runs a command in its folder and environment; the start of its own commands.
    run: Callable
    program: list


@contextmanager
def real_gitea(folder, host="localhost:{}"):
    """`host` is the name in its own links, with a place for the port."""
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], "a real server may have only loopback; run scripts/interop.sh"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    host = host.format(port)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := folder / "ca.pem")
    authority.issue_cert(*NAMES).private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    (folder / "app.ini").write_text(SETTINGS.format(host=host, port=port, folder=folder))
    env = {"HOME": str(folder), "USER": "git", "PATH": PATH, "GITEA_WORK_DIR": str(folder)}
    program = [shutil.which("gitea", path=PATH), "--config", str(folder / "app.ini")]

    def run(*argv, **more):
        done = subprocess.run(argv, cwd=folder, env=env | more, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(*program, "migrate")
    user = ["--username", "me", "--email", "me@example.com", "--random-password"]
    run(*program, "admin", "user", "create", *user, "--must-change-password=false")
    new_token = ["generate-access-token", "--username", "me", "--scopes", "all", "--raw"]
    server = Gitea(
        host, port, run(*program, "admin", "user", *new_token).split()[-1], ca, run, program
    )
    with open(log := folder / "server.log", "wb") as output:
        process = subprocess.Popen(
            [*program, "web"], cwd=folder, env=env, stdout=output, stderr=output
        )

    def is_ready():
        assert process.poll() is None, log.read_text()[-3000:]
        with socket.socket() as sock:
            return sock.connect_ex(("127.0.0.1", port)) == 0

    with process:
        try:
            wait_for(is_ready, "Gitea")
            yield server
        finally:
            process.kill()
