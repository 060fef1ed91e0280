"""Resource limits under cgroup v2, in a virtual machine with Debian's kernel and no network.

The machine sees this one's files, read-only. So the test needs no cgroup of its own.
"""

import json
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.programs import TOOLS

pytestmark = [
    pytest.mark.skipif(platform.machine() != "x86_64", reason="the virtual machine is an x86-64"),
    pytest.mark.tool("qemu-system-x86_64"),
    pytest.mark.timeout(1200),
]

KERNEL = TOOLS / "kernel"
MODULES = "virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci netfs fscache"
MODULES += " 9pnet 9pnet_virtio 9p"
INIT = """#!/busybox sh
for name in {modules}; do [ -e /$name.ko ] && /busybox insmod /$name.ko; done
/busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
for each in proc:proc sysfs:sys devtmpfs:dev tmpfs:run cgroup2:sys/fs/cgroup; do
    /busybox mount -t ${{each%:*}} none /host/${{each#*:}}
done
/busybox mkdir /host/run/home /host/run/tmp /host/run/project
export HOME=/run/home TMPDIR=/run/tmp PATH=/usr/bin:/bin
exec /busybox switch_root /host /bin/sh -c 'cd /run/project; "$@"; echo o >/proc/sysrq-trigger
    sleep 60' init '{python}' '{script}'
"""


def initial_disk(folder):
    (folder / "host").mkdir(parents=True)
    shutil.copy(next(KERNEL.rglob("bin/busybox")), folder)
    for name in MODULES.split():
        for module in KERNEL.rglob(f"{name}.ko*"):  # newer ones are compressed
            shutil.copy(module, folder / f"{name}.ko")
    script = Path(__file__).with_name("cgroup_v2_guest.py")
    (folder / "init").write_text(INIT.format(modules=MODULES, python=sys.executable, script=script))
    (folder / "init").chmod(0o755)
    command = "./busybox find . | ./busybox cpio -o -H newc >../disk"
    subprocess.run(command, shell=True, cwd=folder, check=True)
    return folder.parent / "disk"


def test_only_a_cgroup_that_is_ours_is_used_and_it_is_left_as_it_was(tmp_path):
    argv = ["qemu-system-x86_64", "-m", "700", "-cpu", "max", "-nographic", "-no-reboot"]
    argv += ["-nic", "none", "-kernel", next(KERNEL.glob("boot/vmlinuz*"))]
    argv += ["-initrd", initial_disk(tmp_path / "root"), "-append", "console=ttyS0 quiet panic=-1"]
    share = "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"
    argv += ["-virtfs", share]
    console = subprocess.run(argv, input=b"", capture_output=True).stdout.decode(errors="replace")
    found = re.search(r"seen: (.*)", console)
    assert found, console[-4000:]
    assert json.loads(found[1]) == {
        "in the root": "/agentrun-",
        "not delegated": "/service",
        "delegated": "/scope/agentrun-",
        "side by side": [["limit", "memory"], ["limit", "processes"], ["finished", None]],
        "left behind": [],
        "shared": "/scope",
    }
