"""The runtime image runs a real CLI in the sandbox, under podman, with nothing added.

The images are built from the binary in dist/, which is built first if there is none.
"""

import errno
import json
import os
import shutil
import subprocess

import pytest

from support.programs import PATH, ROOT
from support.stream import checked_events

pytestmark = [
    pytest.mark.install,
    pytest.mark.cli("claude"),
    pytest.mark.tool("podman", "runc"),
    pytest.mark.timeout(3600),
]

BASE, IMAGE = "localhost/debian-base", "localhost/agentrun-test-claude"
#: What Docker's default profile refuses to a container that has no added capability.
REFUSED = """
    unshare setns chroot mount umount umount2 pivot_root open_tree move_mount mount_setattr
    fsopen fsconfig fsmount fspick sethostname setdomainname
    pidfd_getfd kcmp process_madvise perf_event_open bpf userfaultfd fanotify_init open_by_handle_at
    io_uring_setup io_uring_enter io_uring_register add_key request_key keyctl
    mbind get_mempolicy set_mempolicy set_mempolicy_home_node migrate_pages move_pages
    lsm_get_self_attr lsm_set_self_attr lsm_list_modules
    init_module finit_module delete_module kexec_load kexec_file_load reboot acct swapon swapoff
    quotactl quotactl_fd syslog settimeofday clock_settime iopl ioperm vhangup lookup_dcookie
    uselib ustat sysfs _sysctl nfsservctl create_module query_module get_kernel_syms
"""
#: podman's own limits may be above the machine's, and crun does not work with every cgroup layout.
SETTINGS = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
"""
NAMESPACE_FLAGS = [1 << bit for bit in (17, 25, 26, 27, 28, 29, 30)]
AF_ALG, AF_VSOCK = 38, 40


def profile():
    def refuse(names, code=errno.EPERM, **first_argument):
        args = [{"index": 0, **first_argument}] if first_argument else []
        return {"names": names, "action": "SCMP_ACT_ERRNO", "errnoRet": code, "args": args}

    masked = "SCMP_CMP_MASKED_EQ"
    calls = [refuse(REFUSED.split()), refuse(["clone3"], errno.ENOSYS)]
    calls += [refuse(["clone"], value=bit, valueTwo=bit, op=masked) for bit in NAMESPACE_FLAGS]
    calls += [refuse(["socket"], value=each, op="SCMP_CMP_EQ") for each in (AF_ALG, AF_VSOCK)]
    return {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": calls}


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    (settings := tmp_path_factory.mktemp("podman") / "containers.conf").write_text(SETTINGS)
    return os.environ | {"ENGINE": "podman", "CONTAINERS_CONF": str(settings)}


@pytest.fixture(scope="module")
def image(tmp_path_factory, env):
    def run(*argv):
        subprocess.run(argv, cwd=ROOT, env=env, check=True)

    if not any(ROOT.glob("dist/agentrun-*-linux-*")):
        run("packaging/build.sh")
    if subprocess.run(["podman", "image", "exists", BASE]).returncode:
        run("docker/debian-base.sh")
    run("docker/build.sh", "runtime", "--base", BASE, "--network=host", "--layers")
    context = tmp_path_factory.mktemp("image")
    shutil.copy(shutil.which("claude", path=PATH), context / "claude")
    (context / "Dockerfile").write_text("FROM agentrun-runtime\nCOPY claude /usr/local/bin/\n")
    run("podman", "build", "--pull=never", "--tag", IMAGE, context)
    yield IMAGE
    run("podman", "rmi", IMAGE)


@pytest.fixture
def container(cli, image, env):
    seccomp = cli.write("seccomp.json", json.dumps(profile()))
    os.chown(cli.cwd, 1000, 1000)

    def run(*args):
        options = ["--rm", "--network=none", f"--security-opt=seccomp={seccomp}"]
        options += ["--volume", f"{cli.cwd}:/project", "--env", "CANARY=outside-only"]
        done = subprocess.run(
            ["podman", "run", *options, image, *args], env=env, capture_output=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.decode()

    return run


def test_a_real_cli_works_and_is_confined(cli, container):
    tries = "id -u; touch /home/agent/x || echo no write; cat .env || echo no read"
    tries += "; cat /proc/*/environ > variables"
    steps = [{"run": f"({tries}) > out.txt"}, {"write": "new.txt", "content": "new"}, {"say": "OK"}]
    cli.write(cli.cwd / "script.json", json.dumps({"steps": steps}))
    cli.write(cli.cwd / ".env", "secret")
    args = ("claude", "--script", "script.json", "--deny-read", ".env", "--prompt", "Go.")
    events = checked_events(container(*args))
    assert (events[0]["sandbox"], events[-1]["status"]) == ("landlock", "finished")
    assert (cli.cwd / "out.txt").read_text() == "1000\nno write\nno read\n"
    variables = (cli.cwd / "variables").read_text()
    assert "TMPDIR=" in variables and "outside-only" not in variables
    assert (cli.cwd / "new.txt").read_text() == "new"


def test_doctor_passes_and_says_why_bubblewrap_is_not_used(container):
    key = "--env=ANTHROPIC_API_KEY=sk-made-up-0123456789abcdef"
    rows = {row["check"]: row for row in json.loads(container("doctor", "claude", key, "--json"))}
    assert {rows[check]["status"] for check in ("sandbox", "network", "turn")} == {"ok"}
    assert "because bubblewrap cannot start" in rows["sandbox"]["detail"]
