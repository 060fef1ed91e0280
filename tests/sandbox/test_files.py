"""What a command can read and write. These tests apply under bubblewrap and under Seatbelt."""

import os
import socket
import sys
import tempfile

import pytest

from support.fakes import RUN, fake_claude
from support.machine import LANDLOCK
from support.restricted import without

pytestmark = pytest.mark.sandbox
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap only")


def can_read(cli, paths, *options, **more):
    """The test's folders are in the hidden temp dir, so they are first made readable."""
    loop = 'for path; do cat "$path" >/dev/null 2>&1 && echo "$path"; done; true'
    args = ["--allow-read", cli.root, *options, "--", "sh", "-c", loop, "sh", *paths]
    return cli.run("exec", *args, **more).expect(0).stdout.splitlines()


def test_stdio_and_the_exit_code_pass_through(cli):
    done = cli.sh("cat; echo err >&2; exit 42", input="in")
    assert (done.code, done.stdout, done.stderr) == (42, "in", "err\n")
    assert cli.run("exec", "--", "no-such-program").code == 127
    assert "--timeout" in cli.sh("sleep 999", "--timeout", "0.2").expect(3).stderr
    assert "needs a command" in cli.run("exec", "ls").expect(2).stderr


def test_only_cwd_home_temp_and_what_is_allowed_can_be_written(cli):
    allowed, other = cli.folder("allowed"), cli.folder("other")
    loop = f'for d in . ~ "$TMPDIR" {allowed} {other} {cli.home}; do touch "$d/x"; echo $?; done'
    done = cli.sh(loop, "--allow-write", allowed, "--allow-read", cli.root)
    assert done.stdout.split() == ["0", "0", "0", "0", "1", "1"]
    assert sorted(cli.root.rglob("x")) == [allowed / "x", cli.cwd / "x"]


def test_credentials_histories_and_agentrun_s_own_files_are_unreadable(cli):
    names = [".ssh/id", ".aws/credentials", ".netrc", ".docker/config.json", ".claude.json"]
    names += [".codex/auth.json", ".pi/agent/auth.json", ".local/state/agentrun/ledger"]
    files = [cli.write(cli.home / name, "") for name in [*names, ".config/agentrun/config.toml"]]
    files += [cli.write("moved/auth.json", ""), cli.write(cli.cwd / ".env", "A=1")]
    plain = cli.write(cli.home / ".docker/other", "")
    more = {"env": {"CODEX_HOME": cli.root / "moved"}}
    assert can_read(cli, [*files, plain], "--env-file", files[-1], **more) == [str(plain)]
    assert can_read(cli, files[:2], "--allow-read", cli.home / ".ssh") == [str(files[0])]
    lifted = can_read(cli, files[:9], "--no-default-deny-read")
    assert lifted == list(map(str, files[:7]))


def test_a_denied_path_in_cwd_cannot_be_read_changed_or_moved(cli):
    file, folder = cli.write(cli.cwd / "a/b/file", "secret"), cli.write(cli.cwd / "dir/x", "secret")
    tricks = "chmod -R 777 .; mv a c; mv a/b a/d; ln a/b/file l; echo > a/b/file; rm -rf a dir"
    done = cli.sh(f"{tricks}; grep -r secret .", "--deny-read", file, "--deny-read", folder.parent)
    assert done.stdout == "" and file.read_text() == folder.read_text() == "secret"


def test_odd_paths_work_and_the_real_target_is_protected(cli):
    odd = cli.folder("/".join(["sp ace 'q\" $x", "大小\nü", "l" * 200, "m" * 200]))
    for name in ("home", "cwd", "tmp", "keys"):
        (odd / name).mkdir()
        (cli.root / f"to-{name}").symlink_to(odd / name)
    (odd / "home/.ssh").symlink_to(odd / "keys")
    secret, other = cli.write(odd / "keys/id", ""), cli.write(odd / "other", "")
    (cli.root / "to-other").symlink_to(other)
    env = {"HOME": cli.root / "to-home", "TMPDIR": cli.root / "to-tmp"}
    args = ["--cwd", cli.root / "to-cwd", "--deny-read", cli.root / "to-other"]
    assert can_read(cli, [secret, other, "/etc/passwd"], *args, env=env) == ["/etc/passwd"]
    assert list((odd / "tmp").iterdir()) == []


@pytest.mark.parametrize("denied", [".", "..", "/"])
def test_denying_what_holds_cwd_is_rejected(cli, denied):
    assert "contains the working" in cli.sh("true", "--deny-read", denied).expect(2).stderr


def test_a_workspace_in_the_state_dir_opens_only_itself(cli):
    mine, other = (cli.write(f"state/{name}/file", "") for name in ("mine", "other"))
    env = {"AGENTRUN_STATE_DIR": cli.root / "state"}
    assert can_read(cli, [mine, other], "--cwd", mine.parent, env=env) == [str(mine)]


def test_the_host_s_temp_files_and_other_runs_are_hidden(cli):
    file = cli.write(cli.tmp / "file", "")
    assert cli.sh(f"cat {file}").code == 1
    cli.sh("echo x > ~/note", "--debug")
    (note,) = cli.tmp.glob("*/*/home/note")
    assert can_read(cli, [file, note], "--allow-read", cli.tmp) == [str(file)]


def test_a_socket_of_the_host_is_out_of_reach_even_where_it_can_be_seen(cli):
    with socket.socket(socket.AF_UNIX) as server:
        path = cli.root / "s"
        if len(str(path)) > 100:
            pytest.skip("the temp dir's path is too long for a socket")
        server.bind(str(path))
        server.listen()
        connect = f"perl -MIO::Socket -e 'IO::Socket::UNIX->new(shift) or exit 9' {path}"
        assert cli.sh(connect, "--sandbox", "off").code == 0
        assert cli.sh(connect, "--allow-read", cli.root).code == 9


def test_a_descriptor_of_the_caller_does_not_reach_inside(cli):
    with open(cli.write("secret", "secret")) as file:
        done = cli.sh(f"cat /dev/fd/{file.fileno()}", pass_fds=[file.fileno()])
    assert (done.code, done.stdout) == (1, "")


@on_linux
@pytest.mark.skipif(LANDLOCK, reason="it has no namespaces; see test_landlock.py")
def test_it_has_its_own_namespaces_no_capabilities_and_no_terminal(cli):
    kinds = ("pid", "ipc", "net")
    links = " ".join(f"/proc/self/ns/{kind}" for kind in kinds)
    inside = cli.sh(f"readlink {links}; grep Cap /proc/self/status; cut -d' ' -f6,7 /proc/1/stat")
    lines = inside.stdout.splitlines()
    assert not set(lines) & {os.readlink(f"/proc/self/ns/{kind}") for kind in kinds}
    assert {line.split()[1] for line in lines[3:-1]} == {"0" * 16} and lines[-1] == "1 0"


@on_linux
def test_where_no_sandbox_starts_on_refuses_and_relax_says_so(cli):
    fake_claude(cli)
    cli.program("bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    for flags in ([], ["--dry-run"]):
        done = cli.run(*RUN, *flags, prefix=without("landlock"))
        assert "uid map" in done.rejection()
        assert done.end["failure"] == "sandbox"
    relaxed = cli.run(*RUN, "--sandbox", "relax", prefix=without("landlock")).expect(0)
    assert relaxed.events[0]["sandbox"] == "none" and not relaxed.events[0]["auth"]["shielded"]
    assert "without a sandbox" in relaxed.of("warning")[0]["message"]
    missing = cli.sh("true", env={"PATH": cli.cwd}, prefix=without("landlock"))
    assert "apt install bubblewrap" in missing.expect(2).stderr


@on_linux
def test_a_bwrap_that_an_agent_could_have_planted_is_not_run(cli):
    planted = cli.program(cli.cwd / "bin/bwrap", f"touch {cli.root}/escaped")
    cli.sh("true", env={"PATH": f"{planted.parent}:{cli.env['PATH']}"}).expect(0)
    assert not (cli.root / "escaped").exists()


@on_linux
@pytest.mark.parametrize(
    ("flag", "path", "cause"),
    [
        ("--allow-read", "/tmp", "a /tmp of its own"),
        ("--allow-write", "/run", "a /run of its own"),
        ("--allow-write", "/dev/null", "which has its own"),
        ("--allow-read", "/proc", "would lead out"),
    ],
)
def test_a_path_that_cannot_be_opened_is_rejected_and_not_ignored(cli, flag, path, cause):
    assert cause in cli.sh("true", flag, path).expect(2).stderr


@on_linux
def test_paths_in_shared_memory_are_shown_and_denied_like_any_other(cli):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        shown, secret = cli.write(f"{folder}/shown", ""), cli.write(f"{folder}/.env", "A=1")
        assert can_read(cli, [shown, secret]) == []
        for flag in ("--allow-read", "--cwd"):
            assert can_read(cli, [shown, secret], flag, folder, "--env-file", secret) == [
                str(shown)
            ]


def test_a_cli_in_a_denied_folder_is_rejected_with_the_fix(cli):
    fake_claude(cli)
    folder = cli.folder("private/tools")
    (cli.bin / "claude").rename(folder / "claude")
    options = ("--path", folder, "--deny-read", folder.parent)
    assert "--allow-read its folder" in cli.run(*RUN, *options).rejection()
    cli.run(*RUN, *options, "--allow-read", folder).expect(0)
