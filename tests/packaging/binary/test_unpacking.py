"""The launcher unpacks once, mends what is broken, and runs nothing that others could change."""

import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

from agentrun.version import __version__
from support.harness import wait_for

BINARY = Path(os.environ["TEST_BINARY"])
VERSION = f"agentrun {__version__}\n"
ROOT = "agentrun-unpacked"
IN_TEMP = f"{ROOT}-{os.geteuid()}"

mounts = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap arranges the mounts")


def unpacked(cli):
    (folder,) = cli.home.glob(f".cache/{ROOT}/*")
    return folder


def files(folder):
    return {path: (path.lstat().st_ino, path.lstat().st_size) for path in folder.rglob("*")}


def starts(cli, **options):
    done = cli.run("--version", **options).expect(0)
    assert (done.stdout, done.stderr) == (VERSION, "")


def test_many_first_starts_at_once_unpack_one_private_folder_for_good(cold):
    for process in [cold.start("--version", umask=0) for _ in range(8)]:
        assert cold.finish(process).expect(0).stdout == VERSION
    before = files(unpacked(cold).parent)
    assert [path for path in before if not path.is_symlink() and path.stat().st_mode & 0o077] == []
    starts(cold)
    assert files(unpacked(cold).parent) == before
    assert list(cold.tmp.iterdir()) == []


def test_the_callers_umask_is_kept(cold):
    assert cold.sh("umask", umask=0o027).expect(0).stdout == "0027\n"


def test_starts_that_are_killed_while_unpacking_do_no_harm(cold):
    for _ in range(3):
        count = len(files(cold.home))
        process = cold.start("--version")
        wait_for(lambda count=count: len(list(cold.home.rglob("*"))) > count, "a file")
        process.kill()
        if process.wait() != -signal.SIGKILL:
            break
    cold.run("runtimes").expect(0)


def test_what_a_cache_cleaner_or_a_crash_took_is_put_back(cold):
    starts(cold)
    folder = unpacked(cold)
    sizes = {path: path.stat().st_size for path in folder.rglob("*") if path.is_file()}
    for path in random.Random(0).sample(sorted(sizes), 50):
        path.unlink()
    (folder / "agentrun-frozen").write_bytes(b"")
    (folder / "agentrun").chmod(0o600)
    shutil.rmtree(folder / "_internal/agentrun")
    starts(cold)
    assert {path: path.stat().st_size for path in sizes} == sizes


def test_a_damaged_download_says_so(cold):
    if sys.platform == "darwin":
        pytest.skip("there the code signature notices first")
    data = bytearray(BINARY.read_bytes())
    data[len(data) // 2] ^= 0xFF
    damaged = cold.write("damaged", bytes(data))
    damaged.chmod(0o755)
    done = cold.run("--version", executable=damaged).expect(2)
    assert done.stderr == "agentrun: this file is damaged; download it again\n"
    starts(cold)


def test_an_old_version_is_cleared_away_unless_it_is_recent_or_running(cold):
    running = cold.start("exec", "--", "sh", "-c", "touch started; sleep 999")
    wait_for((cold.cwd / "started").exists, "the command")
    root = unpacked(cold).parent
    unpacked(cold).rename(root / "running")
    for name in ("recent", "old"):
        cold.write(root / name / "folder/file", "")
    (root / "old/link").symlink_to(cold.cwd)
    for name in ("running", "old"):
        os.utime(root / name, (time.time() - 2 * 24 * 3600,) * 2)
    starts(cold)
    assert {"running", "recent", "old"} & set(os.listdir(root)) == {"running", "recent"}
    assert (cold.cwd / "started").exists()
    assert running.poll() is None


@pytest.mark.parametrize("fault", ["open to others", "a link", "a file", "another's", "a colon"])
def test_a_cache_that_is_not_safe_is_passed_over(cold, fault):
    root = cold.folder("home/.cache") / ROOT
    if fault == "open to others":
        root.mkdir()
        root.chmod(0o777)
    elif fault == "a link":
        root.symlink_to(cold.folder("elsewhere"))
    elif fault == "a file":
        root.touch()
    elif fault == "another's":
        cold.env["HOME"] = "/usr"
        if os.geteuid() == 0:
            os.chown(root.parent, 65534, 65534)
            cold.env["HOME"] = str(cold.home)
    else:
        cold.env["XDG_CACHE_HOME"] = str(cold.folder("a:b"))
    starts(cold)
    assert [path.parent.parent for path in cold.root.rglob("agentrun-frozen")] == [
        cold.tmp / IN_TEMP
    ]


def test_a_home_with_any_other_name_serves(cold):
    home = cold.folder("Jörg's 家 #1")
    starts(cold, env={"HOME": home, "LANG": "C"})
    assert (home / ".cache" / ROOT).is_dir()


@mounts
@pytest.mark.sandbox
def test_with_no_room_anywhere_it_names_each_place_and_the_fix(cold):
    small = ["--size", str(1 << 20), "--tmpfs"]
    prefix = ["bwrap", "--ro-bind", "/", "/", *small, "/tmp", "--ro-bind", BINARY, "/tmp/agentrun"]
    env = {"HOME": "/tmp/home", "TMPDIR": "/nowhere"}
    done = cold.run("--version", prefix=prefix, executable="/tmp/agentrun", env=env).expect(2)
    (line,) = done.stderr.splitlines()
    assert f"/tmp/home/.cache/{ROOT}: No space left on device, /nowhere: No such file" in line
    assert "set XDG_CACHE_HOME" in line


@mounts
@pytest.mark.sandbox
def test_a_home_that_is_mounted_noexec_is_passed_over(cold):
    mount = 'mount -t tmpfs -o noexec none "$HOME" && exec "$@"'
    starts(cold, prefix=["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"])
    assert (cold.tmp / f"{ROOT}-0").is_dir()


@pytest.mark.sandbox
@pytest.mark.parametrize("by", [BINARY, Path(sys.executable).with_name("agentrun")])
def test_an_agent_that_may_write_to_the_cache_cannot_change_the_unpacked_code(cold, by):
    starts(cold)
    cache, before = cold.home / ".cache", files(unpacked(cold).parent)
    attempts = f"""cd {cache}; touch own
        echo > {unpacked(cold)}/agentrun; mkdir {ROOT}/planted; mv {ROOT} aside; true"""
    cold.sh(attempts, "--allow-write", cache, executable=by).expect(0)
    assert sorted(os.listdir(cache)) == [ROOT, "own"]
    assert files(cache / ROOT) == before
