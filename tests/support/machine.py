"""The kind of machine that agentrun runs on in the tests, as TEST_MACHINE describes it.

It lists any of `no-namespaces` (so Landlock is used) and `abi4` (as on Ubuntu 24.04's kernel).
"""

import os
import shutil
import sys
from pathlib import Path

from support.programs import ROOT
from support.restricted import without

NOBODY = 65534
TRAITS = set(filter(None, os.environ.get("TEST_MACHINE", "").split(",")))
assert {"no-namespaces", "abi4"} >= TRAITS, f"TEST_MACHINE has an unknown word: {TRAITS}"
LANDLOCK = "no-namespaces" in TRAITS
#: The back end that `--sandbox on` chooses.
BACKEND = "seatbelt" if sys.platform == "darwin" else "landlock" if LANDLOCK else "bubblewrap"
#: What goes right before the executable, and into its environment.
WRAPPER = without("namespaces") if LANDLOCK else []
VARIABLES = {"AGENTRUN_LANDLOCK_ABI": "4"} if "abi4" in TRAITS else {}


def as_nobody(*folders):
    """A prefix with which root runs a command as `nobody`, and gives it these folders.

    Root's private folders are replaced by only the parts that the command needs.
    """
    for folder in folders:
        for path in (folder, *folder.rglob("*")):
            os.lchown(path, NOBODY, NOBODY)
    shown = (sys.base_prefix, ROOT, ROOT / ".tools", *folders)
    needed = [Path(os.path.realpath(path)) for path in shown if os.path.exists(path)]
    closed = {up for path in needed for up in path.parents if not up.stat().st_mode & 0o001}
    mounts = [word for path in sorted(closed) for word in ("--tmpfs", path)]
    for path in needed:
        mounts += [word for up in reversed(path.parents) for word in ("--dir", up)]
        mounts += ["--bind", path, path]
    user = [shutil.which("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return [shutil.which("bwrap"), "--dev-bind", "/", "/", *map(str, mounts), *user]
