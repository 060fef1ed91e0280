"""What the Landlock back end enforces without namespaces, and how a back end is chosen.

With TEST_MACHINE, all other tests run under it too: see support/machine.py.
"""

import ctypes
import json
import os
import select
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support import machine
from support.fakes import RUN, fake_claude
from support.harness import wait_for
from support.restricted import without

pytestmark = [pytest.mark.sandbox, pytest.mark.skipif(sys.platform != "linux", reason="Linux only")]

FORCED = ("--sandbox-backend", "landlock")
PYTHON = os.path.realpath(sys.executable)
each_abi = pytest.mark.parametrize("abi", [2, 4, 99], ids=["ABI 2", "ABI 4", "newest"])
with_bubblewrap = pytest.mark.skipif(machine.LANDLOCK, reason="bubblewrap cannot start")


def probe(cli, *args, options=FORCED, abi=99):
    shutil.copy(Path(__file__).with_name("landlock_probes.py"), cli.cwd)
    options = (*options, f"--landlock-abi={abi}", "--allow-read", cli.root, "--timeout=200")
    done = cli.run("exec", *options, "--", PYTHON, "-IS", "landlock_probes.py", *map(str, args))
    return json.loads(done.expect(0).stdout)


def passing(results):
    return {name for name, result in results.items() if result == "ok"}


def test_it_is_chosen_where_namespaces_are_forbidden_and_warns_once(cli):
    fake_claude(cli)
    for mode in ("on", "relax"):
        done = cli.run(*RUN, "--sandbox", mode, prefix=without("namespaces")).expect(0)
        start, (warning,) = done.events[0], done.of("warning")
        assert start["sandbox"] == "landlock" and start["network"]["enforced"]
        assert "under Landlock" in warning["message"]
    cli.expect_nothing_left()


@with_bubblewrap
def test_bubblewrap_is_tried_once_and_again_when_the_machine_changes(cli):
    cli.program("bwrap", f'echo >> {cli.root}/starts; exec {shutil.which("bwrap")} "$@"')
    for _ in range(2):
        assert cli.sh("echo $TMPDIR").expect(0).stdout == "/tmp\n"
    assert (cli.root / "starts").read_text() == "\n" * 3
    assert cli.sh("echo $TMPDIR", prefix=without("namespaces")).expect(0).stdout != "/tmp\n"


@pytest.mark.parametrize(
    ("backend", "missing", "cause"),
    [
        ("bubblewrap", "namespaces", "bubblewrap cannot start"),
        ("landlock", "landlock", "Linux 5.19 or later"),
        ("landlock", "reading-memory", "its supervisor cannot act for it"),
        ("seatbelt", "landlock", "does not exist on this system"),
    ],
)
def test_a_forced_back_end_that_cannot_start_runs_nothing(cli, backend, missing, cause):
    done = cli.sh("touch ran", "--sandbox-backend", backend, prefix=without(missing))
    assert cause in done.expect(2).stderr and not (cli.cwd / "ran").exists()


@each_abi
def test_metadata_changes_only_inside(cli, abi):
    outside, inside = cli.write("outside", "kept"), cli.write(cli.cwd / "inside", "kept")
    before = outside.stat()
    assert passing(probe(cli, "metadata", outside, abi=abi)) == set()
    assert outside.stat().st_ctime_ns == before.st_ctime_ns and outside.read_text() == "kept"
    results = probe(cli, "metadata", inside, abi=abi)
    assert passing(results) == set(results)
    assert (cli.cwd / "moved").stat().st_mode & 0o777 == 0o600


def test_it_reaches_its_own_servers_and_none_of_the_host(cli):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(f"\0test-{tcp.getsockname()[1]}", family=socket.AF_UNIX) as abstract,
    ):
        udp.bind(tcp.getsockname())
        name = abstract.getsockname()[1:].decode()
        results = probe(cli, "network", tcp.getsockname()[1], name, abi=2)
        assert readable(tcp, udp, abstract) == []
    allowed = {"a port that it has closed", "datagram pair", "interfaces", "proxy"}
    assert passing(results) == allowed | {name for name in results if name.startswith("own ")}


def test_both_tables_of_listeners_give_a_server_s_address_and_inode():
    from agentrun.sandbox.landlock import listening

    with socket.create_server(("127.0.0.2", 0)) as server:
        host = listening.IPV4 + socket.inet_aton("127.0.0.2")
        row = (host, server.getsockname()[1], os.fstat(server.fileno()).st_ino)
        assert row in listening.from_netlink() and row in listening.from_proc()


def readable(*sockets):
    return select.select(sockets, [], [], 0)[0]


def test_another_thread_cannot_change_an_address_or_a_path_after_the_check(cli):
    for name in ("public", "secret"):
        cli.write(cli.cwd / name, name)
    with socket.create_server(("127.0.0.1", 0)) as server:
        options = (*FORCED, "--deny-read", "secret")
        results = probe(cli, "races", server.getsockname()[1], options=options)
        assert passing(results) == {"connect", "open"} and readable(server) == []


@each_abi
def test_it_can_act_on_its_own_processes_and_on_no_other(cli, abi):
    libc, ends = ctypes.CDLL(None), os.openpty()
    segment = libc.shmget(0, 4096, 0o600)
    # With no capabilities, so that root's own rules do not protect it.
    sleep = ["setpriv", "--bounding-set=-all"] * (os.geteuid() == 0) + ["sleep", "999"]
    with (
        subprocess.Popen(sleep, start_new_session=True) as other,
        subprocess.Popen([*sleep[:-1], "0"], start_new_session=True) as zombie,
    ):
        try:
            os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
            targets = (other.pid, zombie.pid, segment, os.ttyname(ends[1]))
            results = probe(cli, "processes", *targets, abi=abi)
        finally:
            other.kill()
            removed = libc.shmctl(segment, 0, None)
            list(map(os.close, ends))
    assert passing(results) == {name for name in results if "host's" not in name}
    assert results["read the host's memory"] == "EPERM" and removed == 0
    cli.expect_nothing_left()


def test_a_key_in_agentrun_s_environment_or_command_line_is_not_in_proc(cli):
    search = "cat /proc/*/environ /proc/*/cmdline; grep Cap /proc/self/status"
    options = (*FORCED, "--env=NOTE=on-the-command-line", "--env=NOTE=passed")
    inside = cli.sh(search, *options, env={"OTHER": "in-the-environment"}).expect(0).stdout
    assert "NOTE=passed" in inside and "CapPrm:\t0000000000000000" in inside
    assert "on-the-command-line" not in inside and "in-the-environment" not in inside


@pytest.mark.parametrize("backend", [pytest.param("bubblewrap", marks=with_bubblewrap), "landlock"])
def test_calls_that_no_coding_tool_needs_are_refused(cli, backend):
    results = probe(cli, "filtered", options=("--sandbox-backend", backend))
    special = {"io_uring_setup": "ENOSYS", "packet socket": "EAFNOSUPPORT"}
    assert results == dict.fromkeys(results, "EPERM") | special


ORDINARY = r"""
set -e
umask 027; mkdir -p "$PWD/a/b/"; echo one > a/b/file; stat -c %a a/b a/b/file
ln -s b/new a/dangling; echo two > a/dangling; cat a/b/new; cp -a a copy; ls copy/b
(set -C; echo > a/b/new) 2>/dev/null || echo exists
touch -d @5 a/b/file; touch -h -d @6 a/dangling; stat -c %Y a/b/file a/dangling
mkfifo pipe; echo three > pipe & cat pipe
cp /bin/echo a/program; a/program four; echo five > /dev/stdout; cat /dev/stdin <<END
six
END
bash -c 'cat <(echo seven)'; grep -c ^Name:.grep /proc/self/status /proc/thread-self/status
mv a/b a/c; tar cf - a | tar xf - -C copy; rm -r a; ls -R copy/a; ls / /dev .. > /dev/null
for _ in 1 2 3 4 5 6 7 8; do sleep 99 & pids="$pids $!"; done; kill $pids; wait
"$0" -IS -c '
import multiprocessing, os, pty
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(abs, [-8]), flush=True)
pty.spawn(["sh", "-c", "echo nine > /dev/tty"])'
"""


def test_ordinary_work_gives_the_same_output_as_without_a_sandbox(cli):
    def work(name, *options):
        args = ("--cwd", cli.folder(name), *options, "--", "sh", "-c", ORDINARY, PYTHON)
        return cli.run("exec", *args).expect(0).stdout

    inside = work("inside", *FORCED, "--landlock-abi=4")
    assert inside == work("open", "--sandbox=off") and "nine" in inside


def test_denied_and_protected_paths_in_the_project_hold_beside_new_files(cli):
    cli.repo()
    secret, config = cli.write(cli.cwd / "a/.env", "secret"), (cli.cwd / ".git/config").read_text()
    script = """
        cat a/.env; ln a/.env hard; cat hard; ln -s a/.env soft; cat soft; mv a b; cat b/.env
        echo >> .git/config; echo > .git/hooks/pre-commit; mv .git old; git config a.b c
        mkdir a/new; cp /bin/echo a/new/echo; a/new/echo works; git commit -qm New --allow-empty
    """
    assert cli.sh(script, *FORCED, "--deny-read", secret).expect(0).stdout == "works\n"
    assert (cli.cwd / ".git/config").read_text() == config
    assert not (cli.cwd / ".git/hooks/pre-commit").exists()


def test_no_process_survives_when_agentrun_is_killed(cli):
    script = "(setsid sleep 999 &); touch started; sleep 999"
    process = cli.start("exec", *FORCED, "--", "sh", "-c", script)
    wait_for((cli.cwd / "started").exists, "the command")
    process.kill()
    wait_for(lambda: not cli.processes(), "every process to be gone", seconds=20)
